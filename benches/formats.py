"""Times the TFDS and DLRM formats beside TFDS's own writer and pandas, and checks that the outputs agree."""

import argparse
import filecmp
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import HERE, SHARDMILL, Command, race

PEERS: Command = [sys.executable, HERE / "format_peers.py"]
SPLITS = ["train", "test", "validation"]


def tfds(folder: Path, rows: int, rounds: int) -> None:
    subprocess.run([*PEERS, "make", folder / "rows", "1", str(rows)], check=True)
    output = {"path": "shardmill", "format": "tfrecord", "key": "id"}
    (folder / "tfds.yaml").write_text(json.dumps({"inputs": {"train": "rows"}, "output": output}))
    commands: dict[str, Command] = {
        "shardmill": [SHARDMILL, "run", "tfds.yaml", "--quiet"],
        "tfds": [*PEERS, "tfds", "rows", "tfds"],
    }
    costs = race(commands, folder, rounds)
    subprocess.run([*PEERS, "compare", folder / "shardmill", folder / "tfds"], check=True)
    writing = float((folder / "tfds/seconds").read_text())
    print(f"{writing / costs['shardmill'].seconds:.0f} times as fast as TFDS's Writer, which took {writing:.1f} s")


def dlrm(folder: Path, rounds: int) -> None:
    for split, files in zip(SPLITS, [8, 1, 1]):
        subprocess.run([*PEERS, "make", folder / "days" / split, str(files), "500000"], check=True)
    commands: dict[str, Command] = {
        "shardmill": [SHARDMILL, "parquet-to-binary", "--src_dir", "days", "--dst_dir", "shardmill", "--quiet"],
        "pandas": [*PEERS, "pandas", "days", "pandas"],
    }
    costs = race(commands, folder, rounds)
    names = [f"{split}_data.bin" for split in SPLITS]
    if filecmp.cmpfiles(folder / "shardmill", folder / "pandas", names, shallow=False)[0] != names:
        sys.exit("shardmill's records differ from pandas's")
    print(f"{costs['pandas'].seconds / costs['shardmill'].seconds:.2f} times as fast as pandas")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["tfds", "dlrm"])
    parser.add_argument("--rows", type=int, default=200_000, help="for TFDS")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "tfds":
            dlrm(Path(scratch), rounds=3)
        if arguments.only != "dlrm":
            tfds(Path(scratch), arguments.rows, rounds=1)
