"""Runs vocabularies, groups and a joined table that are far larger than the memory limit, and checks the shards."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import HERE, SHARDMILL, Cost, measure

# In MiB. Under the default limit, a large table would stay on disk too.
NO_LIMIT = 2**20
IDS = "categorify: {columns: key}"
GROUPS = "join_groupby: {columns: key, cont_cols: x, stats: [count, mean]}, fill_median: {columns: x}"


def prepare(folder: Path, millions: int, steps: str) -> Path:
    place = folder / f"{millions}"
    if not place.exists():
        subprocess.run([sys.executable, HERE / "keyed_data.py", place / "data", str(millions)], check=True)
    columns = ", columns: [key]" if steps == IDS else ""
    (place / "pipeline.yaml").write_text(
        f"inputs: {{train: data/}}\nsteps: [{steps}]\noutput: {{path: out{columns}}}\n"
    )
    return place


def run(place: Path, name: str, mebibytes: int, flag: str | None = None) -> Cost:
    """Without a flag, it starts from nothing."""
    if flag is None:
        shutil.rmtree(place / "out", ignore_errors=True)
    flags = [f"--memory-limit={mebibytes}MiB", *([flag] if flag else [])]
    cost = measure([SHARDMILL, "run", "pipeline.yaml", "--quiet", *flags], place)
    share = f"{cost.mebibytes / mebibytes:.0%} of the limit"
    print(f"{name}, {' '.join(flags)}: {cost.seconds:.1f} s, {cost.mebibytes:.0f} MiB, {share}")
    if cost.mebibytes > mebibytes:
        sys.exit("the run has gone over its limit")
    return cost


def checksums(place: Path) -> list[str]:
    return [
        shard["checksum"]
        for shard in json.loads((place / "out/manifest.json").read_text())["splits"]["train"]["shards"]
    ]


def compare(place: Path, name: str, mebibytes: int) -> Cost:
    free = run(place, name, NO_LIMIT)
    expected = checksums(place)
    limited = run(place, name, mebibytes)
    if checksums(place) != expected:
        sys.exit("the shards differ")
    print(f"the limit makes it take {limited.seconds / free.seconds:.2f} times as long")
    return limited


def values(folder: Path, most: bool) -> None:
    place = prepare(folder, 35, IDS)
    limited = compare(place, "35 million values", 512)
    subprocess.run([sys.executable, HERE / "keyed_serving.py", place, str(limited.seconds)], check=True)
    for flag in ("--reshuffle", "--rebuild"):
        run(place, "35 million values", 512, flag)
    shutil.rmtree(place / "out")
    if most:
        larger = run(prepare(folder, 200, IDS), "200 million values", 2048)
        print(f"a value takes {larger.seconds / 200 / (limited.seconds / 35):.2f} times as long as among 35 million")


def groups(folder: Path, _: bool) -> None:
    compare(prepare(folder, 10, GROUPS), "10 million groups and a median", 1024)


def join(folder: Path, _: bool) -> None:
    place = prepare(folder, 10, "join_external: {path: table/, on: key, columns_ext: [vector]}")
    if not (place / "table").exists():
        subprocess.run([sys.executable, HERE / "keyed_data.py", place / "table", "10", "table"], check=True)
    compare(place, "a table of 10 million rows", 512)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (values, groups, join)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--most", action="store_true", help="also run 200 million values, which need 35 GB of disk")
    parser.add_argument("--folder", type=Path, help="keeps the data for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.only:
            parts[part](arguments.folder or Path(scratch), arguments.most)
