"""Times `shardmill grid` and mllam-data-prep on an archive of NetCDF files, then an append of one more file."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import HERE, SHARDMILL, Command, measure, race

from grid import AGREE


def main(files: int, rounds: int, folder: Path) -> None:
    peer: Command = [sys.executable, HERE / "archive_peer.py"]

    def grow(first: int, end: int) -> None:
        subprocess.run([*peer, "write", str(first), str(end)], cwd=folder, check=True)

    (folder / "grid.yaml").write_text((HERE / "grid.yaml").read_text().replace("source.zarr", "archive/*.nc"))
    grow(0, files)
    ours: Command = [SHARDMILL, "grid", "grid.yaml", "-o", "shardmill", "--quiet"]
    own, theirs = race({"shardmill": ours, "mllam": [*peer, "build"]}, folder, rounds).values()
    subprocess.run([sys.executable, "-c", AGREE], cwd=folder, check=True)
    print(f"{theirs.seconds / own.seconds:.2f} times as fast, in {own.mebibytes / theirs.mebibytes:.0%} of the memory")
    appends = []
    for number in range(files, files + 5):
        grow(number, number + 1)
        appends.append(measure([*ours, "--append"], folder).seconds)
    later = statistics.median(appends)
    print(f"one more file: {later:.3f} s, {later / own.seconds:.1%} of a build")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        main(**vars(parser.parse_args()), folder=Path(scratch))
