"""Writes or extends a weather-like source: five fields on the 589 by 789 grid of the DANRA reanalysis."""

import argparse
from pathlib import Path

import numpy as np
import xarray as xr

FIELDS = ["t2m", "u10m", "v10m", "pres0m", "r2m"]
SHAPE = (589, 789)
CHUNK_STEPS = 10


def steps(first: int, end: int, shape: tuple[int, int] = SHAPE) -> xr.Dataset:
    y, x = (np.linspace(0, 20, size, dtype="f4") for size in shape)
    numbers = np.arange(first, end, dtype="f4")[:, None, None]

    def field(seed: int) -> tuple[list[str], "np.typing.NDArray[np.float32]"]:
        noise = np.random.default_rng([seed, first]).standard_normal((end - first, *shape), "f4")
        return ["time", "y", "x"], 280 + 10 * np.sin(x + numbers / 8 + seed) * np.cos(y)[:, None] + noise

    times = np.datetime64("2000-01-01", "ns") + np.arange(first, end) * np.timedelta64(3, "h")
    return xr.Dataset({name: field(seed) for seed, name in enumerate(FIELDS)}, {"time": times, "y": y, "x": x})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    arguments = parser.parse_args()
    for start in range(arguments.first, arguments.end, CHUNK_STEPS):
        part = steps(start, min(start + CHUNK_STEPS, arguments.end))
        if start > 0:
            part.to_zarr(arguments.store, append_dim="time")
        else:
            encoding = {name: {"chunks": (CHUNK_STEPS, *SHAPE)} for name in FIELDS}
            part.to_zarr(arguments.store, zarr_format=2, encoding=encoding)
