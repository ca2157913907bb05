"""Inputs of many files, and appends that follow them."""

import json
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from grids import (
    config,
    contents,
    expected_state,
    files,
    grid,
    ground,
    opened,
    overwrite_unnoticed,
    save,
    start,
    stored_field,
    weather,
)

pytestmark = pytest.mark.filterwarnings("ignore")
DATA = weather(40)


def write(name, steps, data=DATA, **options):
    path = Path(f"archive/{name}.nc")
    path.parent.mkdir(parents=True, exist_ok=True)
    data.isel(time=steps).to_netcdf(path, **({"engine": "scipy"} | options))
    return path


def write_cycles(count, length=2):
    return [write(cycle, slice(length * cycle, length * cycle + length)) for cycle in range(count)]


@pytest.mark.parametrize("path", ["archive", "archive/**/*.nc", ["archive/late", "archive/*.nc", "archive/1.nc"]])
def test_files_are_joined_by_their_times_and_not_by_their_names(project, path):
    write("late/a", slice(0, 3), engine="h5netcdf")
    write(10, [5, 3, 4])
    write(1, slice(5, 9))
    write(2, 9)
    for name in ["README", ".1.nc", "3.nc.part"]:
        Path("archive", name).write_text("no data")
    grid(config(path))
    save(DATA.isel(time=slice(10)))
    grid(config(), "-o", "once.zarr")
    assert opened().identical(opened("once.zarr"))


def test_variables_may_be_in_files_and_stores_of_their_own_with_their_own_packing(project):
    data = DATA.assign(w=DATA.t * 2).assign_coords(expver=("time", ["0001"] * 4 + ["0005"] * 36))
    for part, scale in enumerate([0.01, 0.02]):
        packed = {"dtype": "i2", "scale_factor": scale, "add_offset": 280.0, "_FillValue": -32767}
        write(f"t{part}", slice(4 * part, 4 * part + 4), data[["t"]], encoding={"t": packed})
    save(data[["w"]].isel(time=slice(7)), "archive/w.zarr")
    assert "left out 1 step" in grid(ground("archive", ["t", "w"]))["said"]
    expected = xr.concat([xr.load_dataset(f"archive/t{part}.nc").t for part in range(2)], "time")
    np.testing.assert_array_equal(stored_field(), expected[:7])
    np.testing.assert_array_equal(stored_field(feature=1), data.w[:7])
    assert opened().expver.values.tolist() == ["0001"] * 4 + ["0005"] * 3


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (DATA + 1, "different values"),
        (DATA.assign_coords(x=DATA.x + 1), "coordinate `x`"),
        (DATA.assign_coords(lat=DATA.lat + 20), "coordinate `lat`"),
        (DATA.isel(y=slice(3)), "differ in"),
    ],
)
def test_files_that_disagree_are_both_named(project, other, words):
    write("a", slice(4))
    grid(ground("archive"))
    before = files()
    write("b", slice(3, 6), other)
    said = grid(ground("archive"), "--append", status=1)
    assert words in said and "a.nc" in said and "b.nc" in said and files() == before


def test_an_append_reads_only_the_files_that_have_changed(project):
    settings = ground("archive", chunking={"time": 1})
    paths = write_cycles(12)
    grid(settings)
    revised = DATA.copy(deep=True)
    revised.t[7] += 9
    # The first file has the coordinates.
    [overwrite_unnoticed(path) for path in paths[1:]]
    write(3, slice(6, 8), revised)
    write(12, slice(24, 26))
    result = grid(settings, "--append")
    assert (result["steps_added"], result["steps_revised"], result["chunks_written"]) == (2, 1, 3)
    save(revised.isel(time=slice(26)))
    grid(ground("w.zarr", chunking={"time": 1}), "-o", "once.zarr")
    assert opened().identical(opened("once.zarr"))


def test_redo_from_finds_what_has_changed_with_no_sign_and_drops_what_is_lost(project):
    paths = write_cycles(5)
    grid(ground("archive"))
    overwrite_unnoticed(paths[2], write("../other", slice(4, 6), DATA + 1).read_bytes())
    paths[3].unlink()
    result = grid(ground("archive"), "--append")
    assert (result["steps"], result["steps_kept"]) == (10, 2) and "have lost 2 steps" in result["said"]
    assert "--redo-from" in grid(ground("archive"), "--redo-from=soon", status=2)
    assert grid(ground("archive"), "--redo-from=2020-02-28T15")["steps"] == 8
    np.testing.assert_array_equal(stored_field(), xr.concat([DATA.t[:5], DATA.t[5:6] + 1, DATA.t[8:10]], "time"))


def test_steps_that_only_the_store_has_are_not_dropped_by_mistake(project):
    paths = write_cycles(4)
    grid(ground("archive"))
    paths[0].unlink()
    assert grid(ground("archive"), "--append")["steps_kept"] == 2
    before = files()
    assert "--overwrite always" in grid(ground("archive"), status=1)
    Path("c.zarr/state").rename("c.zarr/renamed")
    assert "--overwrite always" in grid(ground("archive"), status=1)
    Path("c.zarr/renamed").rename("c.zarr/state")
    later = ground("archive")
    later["output"]["coord_ranges"] = {"time": {"start": "2020-02-28T03", "end": "2021"}}
    assert "now leaves out" in grid(later, "--append", status=1)
    Path("archive").rename("moved")
    assert "another `path`" in grid(ground("moved"), "--append", status=1) and files() == before
    assert grid(ground("moved"), "--redo-from=2020-02-28")["steps"] == 8
    assert grid(ground("moved"), "--overwrite=always")["steps"] == 6


@pytest.mark.parametrize(
    ("seed", "options"),
    list(
        enumerate(
            [
                {"chunking": {"time": 1}},
                {"chunking": {"time": 3, "grid_index": 20}, "dims": ["time"]},
                {"chunking": {"time": 5}, "dims": ["grid_index"]},
                {"chunking": {}, "ops": ["median", "diff_std"]},
            ]
        )
    ),
)
def test_a_random_history_gives_the_store_of_one_build(project, seed, options):
    draws, data = random.Random(seed), DATA.copy(deep=True)
    settings = config("archive", **options)
    present, stored, newest = set(), set(), 0
    for _ in range(12):
        action = draws.choice(["add", "add", "skip", "revise", "revise", "expire"])
        if action == "expire" and len(present) > 1:
            Path(f"archive/{min(present)}.nc").unlink()
            present.remove(min(present))
        else:
            newest = min(newest + (action == "add") + 2 * (action == "skip"), 19)
            # One that was skipped comes late.
            cycle = draws.randrange(newest + 1) if action == "revise" else newest
            data.t[2 * cycle + 1] += draws.random()
            write(cycle, slice(2 * cycle, 2 * cycle + 2), data)
            present.add(cycle)
        stored |= present
        Path("c.yml").write_text(json.dumps(settings))
        if draws.random() < 0.4:
            with start("--append", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                while process.poll() is None and not Path(".c.zarr.shardmill/new").exists():
                    time.sleep(0.001)
                time.sleep(draws.random() * 0.03)
                process.kill()
        grid(settings, "--append", f"--workers={draws.randint(1, 3)}")
    save(data.isel(time=[2 * cycle + step for cycle in sorted(stored) for step in range(2)]))
    grid(config(**options), "-o", "once.zarr")
    # The two were read from other files, which only the ledger tells.
    assert contents() | {"state/.shardmill": b""} == contents("once.zarr") | {"state/.shardmill": b""}


def test_statistics_for_each_point_are_mended_from_the_store(project):
    """So many that only their total is remembered."""
    wide = DATA[["t"]].isel(time=slice(14), y=np.arange(600) % 5, x=np.arange(300) % 7).drop_vars(["lat", "lon"])
    wide = wide.assign_coords(y=np.arange(600), x=np.arange(300))
    settings = ground("archive", chunking={"time": 1}, ops=["std", "diff_mean"])
    settings["output"]["splitting"]["splits"]["train"]["compute_statistics"]["dims"] = ["time"]
    for cycles in [range(5), [5], [1, 6]]:
        wide.t[3] += len(cycles) == 2
        [write(cycle, slice(2 * cycle, 2 * cycle + 2), wide) for cycle in cycles]
        grid(settings, "--append")
    grid(settings, "-o", "once.zarr")
    assert contents() == contents("once.zarr")


def test_watch_passes_over_a_file_until_it_is_whole(project):
    write_cycles(2)
    whole = write("../next", slice(4, 6), engine="h5netcdf").read_bytes()
    Path("archive/2.nc").write_bytes(whole[:900])
    Path("c.yml").write_text(json.dumps(config("archive")))
    with start("--watch", "--interval=50ms", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert json.loads(process.stdout.readline())["steps"] == 4
            Path("archive/2.nc").write_bytes(whole)
            assert json.loads(process.stdout.readline())["steps_added"] == 2
        finally:
            process.send_signal(signal.SIGTERM)
    np.testing.assert_array_equal(opened().state, expected_state(weather(6)))


def test_a_glob_never_takes_the_output_for_an_input(project):
    save(weather(4), "cycles/a.zarr")
    assert "input" in grid(config("cycles/*.zarr"), "-o", "cycles/b.zarr", status=2)


def download(bucket):
    return {path: content for path, content in bucket.tree("c.zarr/").items() if not path.startswith(".shardmill/")}


def as_folder(tree):
    for path, content in tree.items():
        Path("copy.zarr", path).parent.mkdir(parents=True, exist_ok=True)
        Path("copy.zarr", path).write_bytes(content)
    return "copy.zarr"


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_an_archive_and_a_store_in_a_bucket(project, bucket, zarr_format):
    write(0, slice(4), engine="h5netcdf")
    save(DATA.isel(time=slice(4, 7)), "archive/1.zarr")
    bucket.upload("archive", "archive/")
    settings, out = config(f"{bucket.url}/archive/*"), f"--output={bucket.url}/c.zarr"
    grid(settings, out, f"--zarr-format={zarr_format}")
    bucket.client.put_object(Bucket=bucket.name, Key="c.zarr/notes.txt", Body=b"mine")
    bucket.client.delete_object(Bucket=bucket.name, Key="archive/0.nc")
    bucket.client.put_object(Bucket=bucket.name, Key="archive/2.nc", Body=write(2, slice(7, 11)).read_bytes())
    assert grid(settings, out, "--append")["chunks_written"] == 2
    assert not grid(settings, out, "--append")["committed"]
    grid(config("archive"), f"--zarr-format={zarr_format}")
    assert download(bucket).keys() == files().keys() | {"notes.txt"}
    assert opened(as_folder(download(bucket))).identical(opened())
    assert bucket.keys("c.zarr/.shardmill/") == ["c.zarr/.shardmill/commit-2"]
    assert "input" in grid(settings, f"--output={bucket.url}/archive/c.zarr", status=2)
    assert "no Zarr store" in grid(config("archive"), f"--output={bucket.url}/archive", status=2)


@pytest.mark.parametrize("awaited", ["c.zarr/.shardmill/2-", "c.zarr/.shardmill/commit-2"])
def test_the_next_run_mends_a_kill_in_a_bucket(project, bucket, awaited):
    settings, out = ground("archive", chunking={"time": 1}), f"--output={bucket.url}/c.zarr"
    write_cycles(2)
    grid(settings, out)
    write_cycles(12)
    with start("--append", out, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not bucket.keys(awaited):
            pass
        process.kill()
    assert grid(settings, out, "--append")["steps"] == 24
    grid(settings)
    assert download(bucket).keys() == files().keys() and opened(as_folder(download(bucket))).identical(opened())
    assert bucket.keys("c.zarr/.shardmill/") == ["c.zarr/.shardmill/commit-2"]
