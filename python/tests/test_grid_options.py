"""Selections, borrowed statistics, warnings, odd sources, and what an append keeps of a user's."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from grids import config, grid, ground, opened, save, source, stored_field, weather
from zarr.codecs import numcodecs

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("first", "start", "end", "expected"),
    [
        (0, -100, 60, [300, 0, 60]),
        (0, 240, 0, [240, 300, 0]),
        (-180, 100, 250, [120, 180, -120]),
        (-180, 120, -120, [120, 180, -120]),
        (0, 60, 130, [60, 120]),
    ],
)
def test_a_range_of_longitudes_goes_around_the_globe(project, first, start, end, expected):
    data = weather(4).assign_coords(x=("x", first + 60.0 * np.arange(7), {"units": "degrees_east"}))
    save(data)
    settings = ground("w.zarr")
    settings["inputs"]["ground"]["coord_ranges"] = {"x": {"start": start, "end": end}}
    grid(settings)
    found = opened().isel(grid_index=slice(None, None, 5))
    assert (found.x.values % 360).tolist() == [own % 360 for own in expected]
    np.testing.assert_array_equal(found.state.isel(state_feature=0), data.t.isel(y=0).sel(x=found.x.values))


def test_every_counts_from_the_start_of_its_range(project):
    settings = ground("w.zarr")
    settings["output"]["coord_ranges"] = {"time": {"start": "2020-02-28T03", "end": "2020-03-01", "every": "PT9H"}}
    for steps in [slice(6), slice(2, 23)]:
        save(weather().isel(time=steps))
        grid(settings, "--append")
    np.testing.assert_array_equal(stored_field(), weather().t[1:17:3])
    settings["output"]["coord_ranges"]["time"] |= {"start": "2020-02-29", "every": "4h"}
    assert "no multiple" in grid(settings, "-o", "other.zarr", status=1)


@pytest.mark.parametrize("dims", [["y", "x"], ["time", "y", "x"]])
def test_a_static_field_may_have_one_time_and_the_projection_is_carried(project, dims):
    data = weather(6).assign(crs=((), 0, {"grid_mapping_name": "lambert_conformal_conic", "false_easting": 4.5}))
    data.t.attrs["grid_mapping"] = "crs"
    save(data)
    save(data[["land"]].expand_dims(time=[np.datetime64("1999-01-01", "ns")]), "one.zarr")
    settings = config()
    settings["inputs"]["mask"] = source("static", ["land"], dims, "one.zarr")
    grid(settings)
    found = opened()
    assert found.static.dims == ("static_feature", "grid_index") and found.time.size == 6
    assert found.state.attrs["grid_mapping"] == "crs" and found.crs.attrs == data.crs.attrs


def test_borrowed_statistics_go_by_feature_and_outlast_appends(project):
    data = weather(12).assign(w=lambda own: own.t.astype("f8") * 2)
    save(data + 5, "old.zarr")
    grid(ground("old.zarr", ["t", "w"]), "-o", "trained.zarr")
    save(data.isel(time=slice(6)))
    grid(ground("w.zarr", ["w", "t"]), "--statistics-from=trained.zarr", "--dtype=float32")
    save(data)
    grid(ground("w.zarr", ["w", "t"]), "--append")
    assert not grid(ground("w.zarr", ["w", "t"]), "--overwrite=on_config_change")["committed"]
    found, trained = opened(), opened("trained.zarr")
    assert (found.state.dtype, found.time.size) == ("f4", 12)
    np.testing.assert_array_equal(stored_field(), data.w.astype("f4"))
    for name in ["state__train__mean", "state__train__diff_std"]:
        np.testing.assert_array_equal(found[name], trained[name][::-1])
    assert "no `u100`" in grid(config(), "--statistics-from=trained.zarr", status=1)


def test_warnings_name_their_features(project):
    plain = weather(12).t.fillna(280).drop_isel(time=5)
    data = xr.Dataset({name: plain.copy() for name in ["fine", "endless", "invalid", "flat", "unwritten"]})
    data.endless[2, 0, 0] = np.inf
    data.fine.attrs["valid_range"] = [0.0, 400.0]
    data.invalid.attrs["valid_max"] = 285.0
    data.flat[:] = 0.1
    data["unwritten"] = plain.astype("i2").where(plain.x > 0, -32767)
    data.to_netcdf("w.nc", engine="scipy")
    said = grid(ground("w.nc", list(data)))["said"]
    for words in ["values in `endless`,", "_range` in `invalid`,", "0 in `flat`,", "value in `unwritten`,", "a gap"]:
        assert words in said


def test_the_default_fill_of_a_float_is_missing_and_latin_1_is_no_obstacle(project):
    data = weather(8)[["t"]]
    data.t[3, 1, 1] = 9.969209968386869e36
    data.to_netcdf("w.nc", engine="h5netcdf", encoding={"t": {"_FillValue": None}})
    with h5py.File("w.nc", "a") as file:
        file["t"].attrs["comment"] = np.bytes_("°C".encode("latin-1"))
    assert "NaN in `t`" in grid(ground("w.nc"))["said"]
    np.testing.assert_array_equal(stored_field(), weather(8).t)


@pytest.mark.parametrize(
    "encoding",
    [
        {"compressors": [numcodecs.Blosc(cname="lz4")]},
        {"compressors": [numcodecs.Zstd()]},
        {"compressors": [numcodecs.GZip()]},
        {"compressors": [numcodecs.Zlib()], "filters": [numcodecs.BitRound(keepbits=9)], "shards": (4, 5, 7)},
    ],
)
def test_codecs_by_their_other_names_and_numpy_times(project, encoding):
    group, data = zarr.open_group("w.zarr", mode="w", zarr_format=3), weather(8)
    group.create_array("t", data=data.t.values, dimension_names=data.t.dims, chunks=(1, 5, 7), **encoding)
    group.create_array("time", data=data.time.values.astype("datetime64[s]"), dimension_names=["time"])
    grid(ground(f"simplecache::file://{Path('w.zarr').resolve()}"))
    np.testing.assert_array_equal(stored_field(), group["t"][:])
    np.testing.assert_array_equal(opened().time, data.time)


def test_unwritten_steps_of_a_packed_field_wait(project):
    packed = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32767, "chunks": (1, 5, 7)}
    save(weather(8)[["t"]], zarr_format=3, encoding={"t": packed})
    Path("w.zarr/t/c/7/0/0").unlink()
    assert grid(ground("w.zarr"), "--append")["steps"] == 7


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_an_append_keeps_attributes_arrays_and_permissions(project, zarr_format):
    save(weather(4))
    grid(config(), f"--zarr-format={zarr_format}")
    group = zarr.open_group("c.zarr", mode="a", use_consolidated=False)
    group.attrs["license"] = "CC-BY-4.0"
    group["state"].attrs["comment"] = "mine"
    added = xr.Dataset({"weight": ("grid_index", np.ones(35)), "flag": ("time", np.ones(4))})
    added.assign_attrs(group.attrs).to_zarr("c.zarr", mode="a")
    for path in [Path("c.zarr"), *Path("c.zarr").rglob("*")]:
        path.chmod(0o2770 if path.is_dir() else 0o660)
    save(weather(9))
    grid(config(), "--append")
    found = xr.open_zarr("c.zarr", chunks=None)
    assert (found.license, found.state.comment, found.weight.sum(), found.time.size) == ("CC-BY-4.0", "mine", 35, 9)
    assert {path.stat().st_mode & 0o7777 for path in [Path("c.zarr"), *Path("c.zarr").rglob("*")]} == {0o2770, 0o660}


def test_a_store_of_the_original_is_left_alone_until_its_config_changes(project):
    save(weather(4))
    recorded = json.dumps(ground("w.zarr") | {"extra": {}}, sort_keys=True).replace("dim_mapping", "dim-mapping")
    save(weather(2).assign_attrs(creation_config=recorded.replace("T03:00", " 03:00:00")), "c.zarr")
    assert not grid(ground("w.zarr"), "--overwrite=on_config_change")["committed"]
    assert grid(ground("w.zarr", ops=["mean"]), "--overwrite=on_config_change")["committed"]
