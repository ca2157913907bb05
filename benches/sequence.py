"""Times `sequence` against DuckDB and Polars, and one more day against the first run. `--most` adds 200M events."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import HERE, SHARDMILL, Command, built, measure, race

RUN: Command = [SHARDMILL, "run", "sequence.yaml", "--quiet"]
PEERS: Command = [sys.executable, HERE / "sequence_peers.py"]
DAYS = 100
# Runs are merged in some commits and not in others.
MORE_DAYS = 6


def add_days(place: Path, first: int, end: int, scale: int = 1, hot_share: float = 0.0) -> None:
    arguments = map(str, [first, end, scale, hot_share])
    subprocess.run([sys.executable, HERE / "sequence_data.py", place / "data", *arguments], check=True)
    shutil.copy(HERE / "sequence.yaml", place)


def limited(place: Path, what: str, limit: str, scale: int, hot_share: float) -> None:
    add_days(place, 0, DAYS, scale, hot_share)
    cost = measure([*RUN, f"--memory-limit={limit}"], place)
    print(f"{what} under {limit}: {cost.seconds:.1f} s, {cost.mebibytes:.0f} MiB")
    add_days(place, DAYS, DAYS + 1, scale, hot_share)
    cost = measure([*RUN, f"--memory-limit={limit}"], place)
    print(f"  one more day: {cost.seconds:.1f} s, {cost.mebibytes:.0f} MiB")
    shutil.rmtree(place)


def against_iterate(place: Path) -> None:
    """`fit` stores the events and finds their core, and writes no shard."""
    pipeline = (place / "sequence.yaml").read_text().replace("shardmill", "fitted")
    (place / "fitted.yaml").write_text(pipeline)
    own = measure([SHARDMILL, "fit", "fitted.yaml", "--quiet"], place)
    status = json.loads(subprocess.check_output([SHARDMILL, "status", "fitted", "--json"], cwd=place))
    seconds, left = subprocess.check_output([built("iterate"), "data"], cwd=place).split()
    if int(left) != status["sequence"]["events_in_core"]:
        sys.exit("the cores differ")
    print(f"reading, storing and the core: {own.seconds:.2f} s; the core alone by `iterate`: {float(seconds):.2f} s")


def main(folder: Path, rounds: int, most: bool, iterate: bool) -> None:
    place = folder / "race"
    add_days(place, 0, DAYS)
    costs = race({"shardmill": RUN, "duckdb": [*PEERS, "duckdb"], "polars": [*PEERS, "polars"]}, place, rounds)
    subprocess.run([*PEERS, "compare"], cwd=place, check=True)
    first_run = costs.pop("shardmill").seconds
    print(f"the same rows, {min(cost.seconds for cost in costs.values()) / first_run:.2f} times as fast as the faster")
    if iterate:
        against_iterate(place)

    seconds = []
    for day in range(DAYS, DAYS + MORE_DAYS):
        add_days(place, day, day + 1)
        seconds.append(measure(RUN, place).seconds)
    mean = statistics.mean(seconds)
    print(f"one more day: {mean:.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), {mean / first_run:.1%}")

    limited(folder / "hot", "20 million events, half of them one user's,", "512MiB", 1, 0.5)
    if most:
        limited(folder / "most", "200 million events", "2GiB", 10, 0.0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--most", action="store_true", help="also run 200 million events, which need 25 GB of disk")
    parser.add_argument("--iterate", action="store_true", help="also find the core with differential's `iterate`")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), given.rounds, given.most, given.iterate)
