"""GRIB 2 files that ecCodes writes, against cfgrib's reading."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from grids import grid, ground, opened

pytestmark = pytest.mark.filterwarnings("ignore")
REGULAR = {
    "Ni": 7,
    "Nj": 5,
    "latitudeOfFirstGridPointInDegrees": 52,
    "latitudeOfLastGridPointInDegrees": 50,
    "longitudeOfFirstGridPointInDegrees": 358.5,
    "longitudeOfLastGridPointInDegrees": 1.5,
    "iDirectionIncrementInDegrees": 0.5,
    "jDirectionIncrementInDegrees": 0.5,
}
LAMBERT = {
    "gridDefinitionTemplateNumber": 30,
    "shapeOfTheEarth": 1,
    "scaleFactorOfRadiusOfSphericalEarth": 1,
    "scaledValueOfRadiusOfSphericalEarth": 63674700,
    "Nx": 7,
    "Ny": 5,
    "latitudeOfFirstGridPointInDegrees": 50,
    "longitudeOfFirstGridPointInDegrees": 359,
    "LaDInDegrees": 56.7,
    "LoVInDegrees": 25,
    "Latin1InDegrees": 56.7,
    "Latin2InDegrees": 56.7,
    "DxInMetres": 25000,
    "DyInMetres": 25000,
    "jScansPositively": 1,
}
# ecCodes brings libraries that clash with those of other wheels, so it runs in a process of its own.
ECCODES = """
import json, pickle, sys, eccodes, numpy as np, xarray as xr
for seed, (path, keys) in enumerate(json.loads(sys.argv[1])):
    message = eccodes.codes_grib_new_from_samples(keys.pop("sample", "GRIB2"))
    packing, has_gaps = keys.pop("packingType", None), keys.pop("bitmapPresent", 0)
    for key, value in keys.items():
        eccodes.codes_set(message, key, value)
    if "Ni" in keys or "Nx" in keys:
        values = np.random.default_rng(seed).normal(280, keys.get("bitsPerValue", 5), 7 * keys.get("Nj", 5))
        values[700:] = values[0]
        eccodes.codes_set(message, "bitmapPresent", has_gaps)
        values[3] = 9999 if has_gaps else values[3]
        eccodes.codes_set_values(message, values)
    if packing:
        eccodes.codes_set(message, "packingType", packing)
    with open(path, "ab") as file:
        eccodes.codes_write(message, file)
for path in sys.argv[2:]:
    with open(f"{path}.pickle", "wb") as file:
        pickle.dump(xr.load_dataset(path, engine="cfgrib", indexpath="").to_dict(), file)
"""


def write(fields, *read):
    """Each field is a path and its keys. Returns cfgrib's reading of the paths in `read`."""
    subprocess.run([sys.executable, "-c", ECCODES, json.dumps(fields), *read], check=True)
    return [xr.Dataset.from_dict(np.load(f"{path}.pickle", allow_pickle=True)) for path in read]


def field(name="2t", hour=0, on=REGULAR, **keys):
    return {**on, "dataDate": 20200228, "dataTime": 100 * hour, "shortName": name, **keys}


def settings_for(path, variables, dims, time="time"):
    settings = ground(path, variables, dims)
    mapping = settings["inputs"]["ground"]["dim_mapping"]
    mapping |= {"time": {"method": "rename", "dim": time}, "grid_index": {"method": "stack", "dims": dims[-2:]}}
    if "isobaricInhPa" in dims:
        mapping["state_feature"] |= {"dims": ["isobaricInhPa"], "name_format": "{var_name}{isobaricInhPa:g}"}
    return settings


def state():
    return opened().state.transpose("state_feature", "time", ...)


def test_every_packing_gives_the_values_of_cfgrib(project):
    packings = ["simple", "complex", "complex_spatial_differencing", "jpeg", "png", "ccsds"]
    options = [
        {"bitsPerValue": 12, "decimalScaleFactor": 1},
        {"bitsPerValue": 24, "bitmapPresent": 1},
        {"bitsPerValue": 0},
    ]
    cases = [{"packingType": f"grid_{packing}", **own} for packing in packings for own in options]
    # ecCodes cannot write a PNG that is larger than its values, so most of these are alike.
    larger = REGULAR | {"Nj": 201, "latitudeOfFirstGridPointInDegrees": 80, "latitudeOfLastGridPointInDegrees": -20}
    [expected] = write(
        [("all.grib2", field(hour=hour, on=larger, **keys)) for hour, keys in enumerate(cases)], "all.grib2"
    )
    grid(settings_for("all.grib2", ["t2m"], ["time", "latitude", "longitude"]))
    np.testing.assert_array_equal(state()[0], expected.t2m.values.reshape(len(cases), -1).astype("f4"))
    np.testing.assert_array_equal(opened().longitude[:7], expected.longitude)
    np.testing.assert_array_equal(opened().latitude[::7], expected.latitude)
    np.testing.assert_array_equal(opened().time, expected.time)


def test_levels_on_a_lambert_grid_in_a_file_for_each_field(project):
    Path("archive").mkdir()
    cells = [(name, hour, level) for name in "tu" for hour in (0, 6) for level in (500, 850)]
    fields = [field(name, hour, LAMBERT, typeOfLevel="isobaricInhPa", level=level) for name, hour, level in cells]
    [expected] = write([("all.grib2", own) for own in fields], "all.grib2")
    write([(f"archive/fc{number}", own) for number, own in enumerate(fields)])
    grid(settings_for("archive", ["t", "u"], ["time", "isobaricInhPa", "y", "x"]))
    found = opened()
    assert found.state_feature.values.tolist() == ["t850", "t500", "u850", "u500"]
    values = expected.to_dataarray().transpose("variable", "isobaricInhPa", ...).values
    np.testing.assert_array_equal(state(), values.reshape(4, 2, 35).astype("f4"))
    for name in ["latitude", "longitude"]:
        np.testing.assert_allclose(found[name], expected[name].values.ravel(), atol=1e-6)
    assert found.crs.standard_parallel == [56.7, 56.7] and found.crs.semi_major_axis == 6367470


def test_forecast_steps_need_a_dimension_or_the_valid_time(project):
    Path("archive").mkdir()
    write([(f"archive/{step}.grib2", field(name, step=step)) for step in (0, 3) for name in ["2t", "10u"]])
    dims = ["latitude", "longitude"]
    assert "`valid_time`" in grid(settings_for("archive", ["t2m"], ["time", *dims]), status=1)
    assert "`t2m`" in grid(settings_for("archive", ["T2M"], ["time", *dims]), status=1)
    settings = settings_for("archive", ["t2m", "u10"], ["valid_time", *dims], "valid_time")
    grid(settings)
    write([("archive/6.grib2", field(step=6))])
    assert not grid(settings, "--append")["committed"]
    write([("archive/6.grib2", field("10u", step=6))])
    assert grid(settings, "--append")["steps_added"] == 1
    assert opened().time.dt.hour.values.tolist() == [0, 3, 6] and state().state_feature_units[1] == "m s**-1"
    write([("archive/again.grib2", field(hour=6, bitsPerValue=9))])
    said = grid(settings, "--append", status=1)
    assert "6.grib2" in said and "again.grib2" in said


def test_what_is_not_read_is_named_with_a_command(project):
    cases = {
        "edition 1": (field(sample="GRIB1"), "grib_set -s edition=2"),
        "reduced Gaussian": (field(on={}, sample="reduced_gg_pl_32_grib2"), "cdo "),
        "IEEE": (field(packingType="grid_ieee"), "packingType=grid_simple"),
        "cut short": (field(), "fetch it again"),
    }
    write([(f"{number}.grib", keys) for number, (keys, _) in enumerate(cases.values())])
    Path("3.grib").write_bytes(Path("3.grib").read_bytes()[:-9])
    for number, (words, (_, remedy)) in enumerate(cases.items()):
        said = grid(settings_for(f"{number}.grib", ["t2m"], ["time", "latitude", "longitude"]), status=1)
        assert words in said and remedy in said and f"{number}.grib" in said


def test_a_step_is_kept_whole_while_its_files_expire_one_by_one(project):
    Path("archive").mkdir()
    cells = [(hour, level) for hour in (0, 6) for level in (500, 850)]
    write(
        [
            (f"archive/{hour}-{level}", field("t", hour, typeOfLevel="isobaricInhPa", level=level))
            for hour, level in cells
        ]
    )
    settings = settings_for("archive", ["t"], ["time", "isobaricInhPa", "latitude", "longitude"])
    grid(settings)
    before = opened()
    for level in (500, 850):
        Path(f"archive/0-{level}").unlink()
        assert grid(settings, "--append")["steps_kept"] == 1 and opened().identical(before)
