"""`shardmill grid`, judged by xarray."""

import functools
import http.server
import json
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import numcodecs
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from grids import (
    OPS,
    config,
    contents,
    expected_state,
    files,
    grid,
    opened,
    overwrite_unnoticed,
    save,
    source,
    start,
    weather,
)

pytestmark = pytest.mark.filterwarnings("ignore")
DERIVE = "mllam_data_prep.ops.derive_variable."


@pytest.mark.parametrize(
    "dims", [["grid_index", "time"], ["time"], ["grid_index"], ["time", "grid_index", "state_feature"]]
)
@pytest.mark.parametrize(
    ("flags", "chunking"), [([], {"time": 3}), (["--zarr-format=3"], {"grid_index": 8, "state_feature": 3})]
)
def test_values_and_statistics_are_those_of_xarray(project, dims, flags, chunking):
    save(weather(40), encoding={"u": {"chunks": (5, 2, 3, 4)}})
    ops = [*OPS, "median", "diff_median", "diff_prod"]
    said = grid(config(chunking=chunking, ops=ops, dims=dims), *flags)["said"]
    assert "NaN in `t`" in said and "`diff_std`" in said
    found, state = opened(), expected_state(weather(40))
    assert found.identical(xr.open_zarr("c.zarr", consolidated=False, chunks=None).drop_attrs(deep=False))
    assert (found.state.dims, found.state.dtype, found.static.dtype) == (state.dims, "f4", "i2")
    np.testing.assert_array_equal(found.state, state)
    for name in ["x", "y", "lat", "lon", "time"]:
        np.testing.assert_array_equal(found[name], state[name])
    assert found.state_feature.values.tolist() == ["u100", "u010", "v050", "t"]
    assert found.state_feature_long_name.values.tolist() == ["vent d'été"] * 2 + [""] * 2
    train = state.sel(time=slice("2020-02-28T03:00", "2020-03-01")).astype("f8")
    for op in ops:
        statistic = getattr(train.diff("time") if "diff" in op else train, op.removeprefix("diff_"))(dims)
        statistic = statistic if "time" in dims else statistic.reindex(time=state.time)
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(
                found[f"state__train__{op}"], statistic.astype("f4"), rtol=1e-5, atol=1e-6, err_msg=op
            )
    assert "static__train__diff_mean" not in found


PACKED = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32767}
FORMS = {
    "v2, not consolidated": lambda data: save(data, consolidated=False, encoding={"t": PACKED, "u": {"dtype": ">f4"}}),
    "v3 in shards": lambda data: save(
        data,
        zarr_format=3,
        encoding={"t": {"_FillValue": -999.0}, "u": {"chunks": (2, 1, 5, 7), "shards": (8, 3, 5, 7)}},
    ),
    "times as fractions of days": lambda data: save(
        data, encoding={"time": {"units": "days since 1900-1-1", "dtype": "f8"}}
    ),
    "NetCDF-3": lambda data: data.to_netcdf("w.zarr", engine="scipy", encoding={"t": PACKED}, unlimited_dims=["time"]),
    "NetCDF-4": lambda data: data.to_netcdf(
        "w.zarr",
        engine="h5netcdf",
        encoding={
            "t": PACKED | {"scale_factor": np.float32(0.01), "add_offset": np.float32(280)},
            "u": {"zlib": True, "shuffle": True, "chunksizes": (4, 2, 5, 3)},
        },
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_sources_decode_as_xarray_decodes_them(project, form):
    FORMS[form](weather().assign_coords(run="first", height=2.0))
    engine = {"NetCDF-3": "scipy", "NetCDF-4": "h5netcdf"}.get(form, "zarr")
    grid(config())
    found, state = opened(), expected_state(xr.open_dataset("w.zarr", engine=engine))
    assert (found.state.dtype, found.run.item(), found.height.item()) == (state.dtype, "first", 2.0)
    np.testing.assert_array_equal(found.state, state)
    np.testing.assert_array_equal(found.time, weather().time)


@pytest.mark.parametrize("form", ["v2, not consolidated", "v3 in shards"])
def test_a_source_at_a_url(project, form):
    FORMS[form](weather())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path.cwd())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        grid(config(f"http://127.0.0.1:{server.server_port}/w.zarr?token=hush"), "-o", "far.zarr")
        server.shutdown()
    grid(config())
    assert opened("far.zarr").identical(opened()) and "hush" not in Path("far.zarr/.zmetadata").read_text()


def test_derived_variables_ranges_and_a_calendar(project):
    times = xr.date_range("2020-02-28", periods=23, freq="3h", calendar="noleap", use_cftime=True)
    save(weather().assign_coords(time=times))
    arguments = {name: f"ds_input.{name}" for name in ["time", "lat", "lon"]}
    derived = {
        "toa": {"function": DERIVE + "physical_field.calculate_toa_radiation", "kwargs": arguments},
        "day": {
            "function": DERIVE + "time_components.calculate_day_of_year",
            "kwargs": {"time": "ds_input.time", "component": "cos"},
        },
    }
    settings = config()
    settings["inputs"] = {"sun": source("state", [], ["time", "x", "y"], derived_variables=derived)}
    settings["inputs"]["sun"]["coord-ranges"] = {"y": {"start": 9.5, "end": 7}}
    settings["output"]["coord_ranges"] = {"time": {"start": "2020-02-28T06:00", "end": "2020-03-02", "step": "3h"}}
    assert "`static`" in grid(settings)["said"]
    found = opened()
    assert found.time.values.tolist() == times[2:17].tolist() and set(found.y.values) == {9, 8, 7}
    day, hour, north = found.time.dt.dayofyear, found.time.dt.hour, np.radians(found.lat)
    tilt, angle = (
        np.radians(23.45 * np.sin(2 * np.pi * (284 + day) / 365)),
        np.radians(15 * (hour + found.lon / 15 - 12)),
    )
    toa = (1366 * (np.sin(tilt) * np.sin(north) + np.cos(tilt) * np.cos(north) * np.cos(angle))).clip(min=0)
    np.testing.assert_allclose(found.state[0], toa, atol=1e-9)
    np.testing.assert_allclose(found.state[1, :, 0], np.cos(2 * np.pi * day / 366))


def test_cropping_measures_along_the_sphere_and_comes_before_the_statistics(project):
    save(weather())
    save(
        weather().isel(x=[3, 4], y=[2, 3]).pipe(lambda own: own.assign_coords(lat=own.lat - [[0.1], [0]])), "inner.zarr"
    )
    Path("inner.yaml").write_text(json.dumps(config("inner.zarr")))
    settings = config()
    settings["output"]["domain_cropping"] = {"margin_width_degrees": 0.7, "interior_dataset_config_path": "inner.yaml"}
    grid(settings)
    found = opened()
    # A degree of longitude is 0.6 of arc here, and one of latitude is a whole one.
    assert list(zip(found.lon.values, found.lat.values)) == [(6, 54), (6, 55), (9, 54), (9, 55)]
    assert found.grid_index.values.tolist() == [12, 13, 27, 28]
    np.testing.assert_allclose(found.state__train__max, found.state[1:].max(["time", "grid_index"]))


def test_flags_without_an_effect_are_named(project):
    save(weather())
    said = grid(config(), "--device", "cuda", "--scratch", "spill")["said"]
    assert "`--device` has no effect" in said and "`--scratch` has no effect" in said


@pytest.mark.parametrize(
    "settings",
    [
        config(),
        config(chunking={"time": 1}, dims=["time"]),
        config(chunking={"time": 9}, dims=["grid_index"]),
        config(ops=["median"]),
    ],
)
def test_three_appends_on_any_workers_give_the_bytes_of_one_build(project, settings):
    for steps, workers in [(7, 1), (13, 3), (14, 2), (40, 2)]:
        save(weather(steps))
        result = grid(settings, "--append", f"--workers={workers}")
    assert (result["steps_added"], result["chunks_written"]) == (
        26,
        len(range(14 - 14 % (size := settings["output"]["chunking"]["time"]), 40, size)),
    )
    assert not grid(settings, "--append")["committed"]
    grid(settings, "-o", "once.zarr", "--workers=5")
    assert contents() == contents("once.zarr")


def test_an_append_reads_only_the_last_steps_and_waits_for_unfinished_ones(project):
    encoding = {name: {"chunks": (1, *weather()[name].shape[1:])} for name in "uvt"}
    save(weather(16), encoding=encoding)
    grid(config(chunking={"time": 1}))
    Path("c.zarr/notes.txt").write_text("mine")
    weather(20)[["u", "v", "t"]].isel(time=slice(16, None)).to_zarr("w.zarr", append_dim="time")
    [overwrite_unnoticed(Path(f"w.zarr/t/{step}.0.0")) for step in range(15)]
    Path("w.zarr/t/19.0.0").unlink()
    result = grid(config(chunking={"time": 1}), "--append")
    assert result["steps"] == 19 and "`t` is all NaN" in result["said"] and Path("c.zarr/notes.txt").exists()
    np.testing.assert_array_equal(opened().state, expected_state(weather(19)))


@pytest.mark.parametrize("steps", [6, 8])
def test_an_append_mends_revised_steps(project, steps):
    save(weather(steps))
    grid(config())
    revised = weather(11)
    revised.t[4] += 100
    save(revised)
    assert grid(config(), "--append")["chunks_written"] == 3
    grid(config(), "-o", "once.zarr")
    assert contents() == contents("once.zarr")
    save(revised)
    assert not grid(config(), "--append")["committed"]


def test_lead_times_pass_through_and_a_static_field_may_keep_its_time(project):
    leads = pd.to_timedelta([0, 3, 6], "h")
    rounded = {"t": {"filters": [numcodecs.BitRound(23)]}}
    save(weather(8).expand_dims(lead=leads, axis=1).assign_coords(crs=b"x"), encoding=rounded)
    save(weather().isel(time=0), "one.zarr")
    ground = source("state", ["t"], ["time", "lead", "y", "x"], coord_ranges={"lead": {"start": "PT0H", "end": "3h"}})
    settings = config() | {"inputs": {"mask": source("static", ["land"], ["y", "x"], "one.zarr"), "ground": ground}}
    assert "`crs`" in grid(settings)["said"]
    found = opened()
    assert found.state.dims == ("state_feature", "time", "lead", "grid_index") and found.time.size == 8
    np.testing.assert_array_equal(found.lead, leads[:2])
    np.testing.assert_array_equal(found.state[0, :, 1], expected_state(weather(8))[:, 3])


def test_a_killed_or_failed_run_leaves_the_old_store(project):
    data = (
        weather().isel(time=np.arange(400) % 23).assign_coords(time=pd.date_range("2020-02-28", periods=400, freq="h"))
    )
    save(data.isel(time=slice(9)))
    grid(config(), "--append")
    before = files()
    save(data)
    process = start("--append")
    while len(list(Path(".c.zarr.shardmill").glob("new/state/*"))) < 6 and process.poll() is None:
        time.sleep(0.001)
    process.kill()
    process.wait()
    assert files() == before or opened().sizes["time"] == 400
    before, chunk = files(), next(Path("w.zarr/v").glob("0*"))
    chunk.write_bytes((whole := chunk.read_bytes())[:40])
    assert "variable `v`" in grid(config(), status=1) and files() == before
    chunk.write_bytes(whole)
    grid(config(), "--append")
    grid(config(), "-o", "once.zarr")
    assert contents() == contents("once.zarr") and not Path(".c.zarr.shardmill").exists()


def test_watch_appends_holds_the_lock_and_ends_cleanly(project):
    save(weather(6))
    Path("c.yml").write_text(json.dumps(config(), indent=1))
    with start("--watch", "--interval=50ms", stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["steps"] == 6
            assert "lock" in grid(config(), status=1)
            weather(9)[["u", "v", "t"]].isel(time=slice(6, None)).to_zarr("w.zarr", append_dim="time")
            assert json.loads(process.stdout.readline())["steps_added"] == 3
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    np.testing.assert_array_equal(opened().state, expected_state(weather(9)))


def test_overwrite_and_what_is_never_replaced(project):
    save(weather(6))
    on_change = "--overwrite=on_config_change"
    assert [grid(config(), flag)["committed"] for flag in [on_change, on_change, "--overwrite=never"]] == [
        True,
        False,
        False,
    ]
    save(weather(8))
    assert grid(config(), on_change)["committed"] and grid(config(ops=["mean"]), on_change)["committed"]
    save(weather(12).isel(x=slice(1, None)))
    assert "cannot append" in grid(config(), "--append", status=1)
    shutil.copytree("w.zarr/u", "mine")
    for place, words in [("w.zarr", "input"), ("w.zarr/new", "input"), ("mine", "no Zarr store"), (".", "name")]:
        assert words in grid(config(), "-o", place, status=2)


def test_a_link_to_a_store_stays_a_link(project):
    save(weather(6))
    grid(config())
    Path("link.zarr").symlink_to("c.zarr")
    save(weather(8))
    grid(config(), "-o", "link.zarr/")
    assert Path("link.zarr").is_symlink() and opened().sizes["time"] == 8


def edited(path, value):
    settings = inner = config()
    *outer, last = path.split()
    for key in outer:
        inner = inner[key]
    inner[last] = value
    return settings


@pytest.mark.parametrize(
    ("path", "value", "status", "words"),
    [
        ("schema_version", "v0.9.0", 2, "v0.6.0"),
        ("output chunkng", {}, 2, "`chunking`"),
        ("output chunking", {"tiem": 1}, 2, "`time`"),
        ("output coord_ranges", {"x": {"start": 0, "end": 1}}, 2, "`x`"),
        ("output coord_ranges", {"time": {"start": "2020-02-28", "end": "2021-01-01"}}, 1, "no value 2021-01-01"),
        ("output coord_ranges", {"time": {"start": "2020-02-28", "end": "2020-02-29", "step": "PT1H"}}, 1, "`step`"),
        ("output splitting splits", {"../a": config()["output"]["splitting"]["splits"]["train"]}, 2, "cannot name"),
        ("inputs ground path", "none.zarr", 1, "none.zarr"),
        ("inputs ground variables", ["T"], 1, "`t`"),
        ("inputs ground variables", ["u"], 1, "`z`"),
        ("inputs ground attributes", {"centre": "x"}, 1, "`centre`"),
        ("inputs ground coord_ranges", {"y": {"start": 7, "end": 9}}, 1, "from 10.0 to 6.0"),
        ("inputs ground coord_ranges", {"x": {"start": 1, "end": 9}}, 1, "differ in coordinate"),
        ("inputs ground dim_mapping grid_index dims", ["y", "x"], 1, "differ in coordinate"),
        ("inputs ground derived_variables", {"d": {"function": "my.f", "kwargs": {}}}, 2, "calculate_toa_radiation"),
        ("inputs wind variables u z", {"values": [11]}, 1, "no value 11"),
        ("inputs wind variables u z", {"values": [10], "units": "km"}, 1, "`km`"),
        ("inputs wind dim_mapping state_feature name_format", "{var_name}", 2, "{z}"),
        ("inputs again", config()["inputs"]["ground"], 2, "two features named `t`"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(project, path, value, status, words):
    save(weather(12))
    assert words in grid(edited(path, value), status=status)
    assert {path.name for path in Path().iterdir()} == {"c.yml", "w.zarr"}
