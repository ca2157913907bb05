"""What the tests of `shardmill grid` share: sources, configs, and the command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

OPS = ["mean", "std", "diff_mean", "diff_std", "min", "max", "var", "sum", "count"]


def weather(steps=23):
    draw, (y, x) = np.random.default_rng(0), np.meshgrid(np.arange(5.0), np.arange(7.0), indexing="ij")
    u, t = draw.normal(size=(40, 3, 5, 7)).astype("f4"), draw.normal(280, 5, size=(40, 5, 7)).astype("f4")
    t[3, 1, 1] = np.nan
    return xr.Dataset(
        {
            "u": (("time", "z", "y", "x"), u, {"units": "m/s", "long_name": "vent d'été"}),
            "v": (("time", "z", "y", "x"), -2 * u),
            "t": (("time", "y", "x"), t),
            "land": (("y", "x"), (x > y).astype("i2")),
        },
        {
            "time": pd.date_range("2020-02-28", periods=40, freq="3h"),
            "z": ("z", [10, 50, 100], {"units": "m"}),
            "y": 10 - y[:, 0],
            "x": x[0],
            "lat": (("y", "x"), 52 + y),
            "lon": (("y", "x"), 4 + x),
        },
    ).isel(time=slice(steps))


def source(target, variables, dims, path="w.zarr", **more):
    mapping = {"time": {"method": "rename", "dim": "time"}} if "time" in dims else {}
    mapping["grid_index"] = {"method": "stack", "dims": ["x", "y"]}
    level = {"name_format": "{var_name}{z:03d}", "dims": ["z"]} if "z" in dims else {"name_format": "{var_name}"}
    mapping[f"{target}_feature"] = {"method": "stack_variables_by_var_name", **level}
    return {
        "path": path,
        "dims": dims,
        "variables": variables,
        "dim_mapping": mapping,
        "target_output_variable": target,
    } | more


def config(path="w.zarr", chunking=None, ops=OPS, dims=("grid_index", "time")):
    train = {"start": "2020-02-28T03:00", "end": "2020-03-01", "compute_statistics": {"ops": ops, "dims": dims}}
    return {
        "schema_version": "v0.6.0",
        "dataset_version": "1",
        "output": {
            "variables": {"state": ["time", "grid_index", "state_feature"], "static": ["grid_index", "static_feature"]},
            "chunking": {"time": 3} if chunking is None else chunking,
            "splitting": {"dim": "time", "splits": {"train": train}},
        },
        "inputs": {
            "wind": source(
                "state",
                {"u": {"z": {"values": [100, 10]}}, "v": {"z": {"values": [50]}}},
                ["time", "z", "y", "x"],
                path,
            ),
            "ground": source("state", ["t"], ["time", "y", "x"], path),
            "mask": source("static", ["land"], ["y", "x"], path),
        },
    }


def start(*flags, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "shardmill", "grid", "c.yml", "--json", *flags], text=True, **options
    )


def grid(settings, *flags, status=0):
    """The result, or with another status the message."""
    Path("c.yml").write_text(json.dumps(settings, indent=1))
    process = start(*flags, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    result, said = process.communicate()
    assert process.returncode == status and "panicked" not in said and "internal error" not in said, said
    return said if status else json.loads(result) | {"said": said}


def opened(path="c.zarr"):
    return xr.open_zarr(path, consolidated=True, chunks=None).load().drop_attrs(deep=False)


def expected_state(data):
    features = [data.u.sel(z=100, drop=True), data.u.sel(z=10, drop=True), data.v.sel(z=50, drop=True), data.t]
    stacked = xr.concat(features, "state_feature").stack(grid_index=["x", "y"]).reset_index("grid_index")
    return stacked.transpose("time", "state_feature", "grid_index")


def save(data, path="w.zarr", **options):
    data.to_zarr(path, mode="w", **({"zarr_format": 2} | options))


def files(folder="c.zarr"):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def contents(folder="c.zarr"):
    """Every file but those that say when it was made."""
    return {
        name: content for name, content in files(folder).items() if name not in (".zattrs", ".zmetadata", "zarr.json")
    }


def ground(path, variables=("t",), dims=("time", "y", "x"), **options):
    """A config with one input."""
    settings = config(**options) | {"inputs": {"ground": source("state", variables, dims, path)}}
    del settings["output"]["variables"]["static"]
    return settings


def stored_field(path="c.zarr", feature=0):
    """One feature as `weather` has it."""
    values = opened(path).state.isel(state_feature=feature).transpose("time", "grid_index").values
    return values.reshape(-1, 7, 5).transpose(0, 2, 1)


def overwrite_unnoticed(path, content=None):
    """With its size and its time as they were."""
    before = path.stat()
    path.write_bytes(content or bytes(before.st_size))
    assert path.stat().st_size == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
