"""Times `shardmill grid` and mllam-data-prep on 1.9 GB of fields, then an append of 1% more steps."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import HERE, SHARDMILL, Command, measure, race

# In a process of its own, so that this one holds little.
AGREE = """
import numpy as np, xarray as xr
ours, theirs = (xr.open_zarr(name, chunks=None) for name in ("shardmill", "mllam"))
np.testing.assert_array_equal(ours.state[:, ::37], theirs.state[:, ::37])
np.testing.assert_allclose(ours.state__train__std, theirs.state__train__std, rtol=1e-4)
"""


def main(steps: int, rounds: int, folder: Path) -> None:
    def grow(first: int, end: int) -> None:
        subprocess.run(
            [sys.executable, HERE / "grid_data.py", folder / "source.zarr", str(first), str(end)], check=True
        )

    shutil.copy(HERE / "grid.yaml", folder)
    ours: Command = [SHARDMILL, "grid", "grid.yaml", "-o", "shardmill", "--quiet"]
    grow(0, steps // 2)
    half = measure(ours, folder)
    grow(steps // 2, steps)
    theirs: Command = [sys.executable, "-m", "mllam_data_prep", "grid.yaml", "-o", "mllam"]
    own, peer = race({"shardmill": ours, "mllam": theirs}, folder, rounds).values()
    subprocess.run([sys.executable, "-c", AGREE], cwd=folder, check=True)
    print(f"{peer.seconds / own.seconds:.2f} times as fast, in {own.mebibytes / peer.mebibytes:.0%} of the memory")
    print(f"with half the steps: {half.mebibytes:.0f} MiB")
    grow(steps, steps + steps // 100)
    later = measure([*ours, "--append"], folder).seconds
    print(f"appending 1% more steps: {later:.2f} s, {later / own.seconds:.0%} of a build")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        main(**vars(parser.parse_args()), folder=Path(scratch))
