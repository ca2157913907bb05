"""Writes a NetCDF-4 file for each step, or builds from them with `xarray.open_mfdataset` and mllam-data-prep."""

import importlib
import sys
from pathlib import Path
from unittest.mock import patch

import xarray as xr
from grid_data import steps

# That of the MEPS example of neural-lam.
SHAPE = (268, 238)


def write(first: int, end: int) -> None:
    Path("archive").mkdir(exist_ok=True)
    for step in range(first, end):
        steps(step, step + 1, SHAPE).to_netcdf(f"archive/{step:05}.nc", engine="netcdf4")


def build() -> None:
    # The options with which xarray's manual says that it opens many files fastest.
    archive = xr.open_mfdataset(
        "archive/*.nc", combine="nested", concat_dim="time", data_vars="minimal", coords="minimal", compat="override"
    )
    # mllam-data-prep opens only one store or file itself.
    creation = importlib.import_module("mllam_data_prep.create_dataset")
    with patch.object(creation, "load_input_dataset", return_value=archive):
        creation.create_dataset_zarr(Path("grid.yaml"), Path("mllam"))


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(int(sys.argv[2]), int(sys.argv[3]))
    else:
        build()
