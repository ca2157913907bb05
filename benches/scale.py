"""Runs the Criteo job under memory limits and on two processes, and checks that neither changes the shards."""

import argparse
import filecmp
import os
import secrets
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from criteo import ROWS_PER_FILE, generate
from criteo_data import CARDINALITIES
from timing import HERE, SHARDMILL, Command, Cost, measure, measure_together

LARGE = [f"C{i + 1}" for i, size in enumerate(CARDINALITIES) if size > 100_000]
SMALL = [f"C{i + 1}" for i, size in enumerate(CARDINALITIES) if size <= 100_000]
HOSTS = "127.0.0.1:27401,127.0.0.1:27402"


def job(folder: Path, files: int, hashed: bool, out: str = "shardmill", fresh: bool = True) -> Command:
    """Writes the pipeline file for the last so many files."""
    text = (HERE / "criteo.yaml").read_text().replace("path: shardmill", f"path: {out}")
    text = text.replace("data/", f"{{path: data/, window: {{last: {files}}}}}")
    if hashed:
        steps = f"{SMALL}, dtype: int32}}\n  - hash_bucket: {{columns: {LARGE}, num_buckets: 10000000}}"
        text = text.replace('"C*", dtype: int32}', steps)
    (folder / "criteo.yaml").write_text(text)
    if fresh:
        shutil.rmtree(folder / out, ignore_errors=True)
    return [SHARDMILL, "run", "criteo.yaml", "--quiet"]


def check_alike(folder: Path) -> None:
    names = [path.name for path in (folder / "free/train").glob("*.parquet")]
    if filecmp.cmpfiles(folder / "free/train", folder / "shardmill/train", names, shallow=False)[0] != names:
        sys.exit("the shards differ")


def values(folder: Path) -> int:
    return sum(pq.read_metadata(path).num_rows for path in (folder / "shardmill/categories").glob("unique.*"))


def rows(folder: Path, files: int) -> None:
    measure(job(folder, 5, True, "free"), folder)
    each = []
    for own in (5, files):
        cost = measure([*job(folder, own, True), "--memory-limit", "512MiB"], folder)
        each.append(cost.seconds / own)
        print(
            f"{own} million rows: {cost.seconds:.1f} s, {cost.mebibytes:.0f} MiB, {cost.mebibytes / 512:.0%} of 512 MiB"
        )
        if own == 5:
            check_alike(folder)
    print(f"the time per row grows by a factor of {each[1] / each[0]:.2f}")


def vocabularies(folder: Path, files: int) -> None:
    free = measure(job(folder, files, False, "free"), folder)
    print(f"{files} million rows with no limit: {free.seconds:.1f} s, {free.mebibytes:.0f} MiB")
    cost = measure([*job(folder, files, False), "--memory-limit", "512MiB"], folder)
    check_alike(folder)
    print(f"their {values(folder):,} values under 512 MiB: {cost.seconds:.1f} s, {cost.mebibytes:.0f} MiB")
    print(f"the limit makes it take {cost.seconds / free.seconds:.2f} times as long")


def cluster(folder: Path, _: int) -> None:
    os.environ["SHARDMILL_CLUSTER_KEY"] = secrets.token_hex()

    def pair(command: Command) -> list[Cost]:
        return measure_together([[*command, "--workers=1", "--hosts", HOSTS, f"--process={i}"] for i in (0, 1)], folder)

    rounds = [
        (measure([*job(folder, 5, False, "free"), "--workers=2"], folder), pair(job(folder, 5, False)))
        for _ in range(5)
    ]
    check_alike(folder)
    one = statistics.median(alone.seconds for alone, _ in rounds)
    two = statistics.median(max(cost.seconds for cost in both) for _, both in rounds)
    print(f"1 process of 2 workers: {one:.2f} s; 2 processes of 1: {two:.2f} s, {two / one:.2f} times as long")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rows, vocabularies, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--files", type=int, default=50, help="of a million rows each; 50 need about 30 GB of disk")
    parser.add_argument("--folder", type=Path, help="keeps the data for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        place = arguments.folder or Path(scratch)
        if not (place / f"data/day_{arguments.files - 1}.parquet").exists():
            generate(place / "data", arguments.files, ROWS_PER_FILE, 0, "parquet")
        for name in arguments.only:
            parts[name](place, arguments.files)
