"""Times `history` against DuckDB, and one more day against the first run. With `--most`, also 100 million events."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import HERE, SHARDMILL, Command, measure, race

RUN: Command = [SHARDMILL, "run", "history.yaml", "--quiet"]
PEER: Command = [sys.executable, HERE / "history_peer.py"]
LIMIT = "--memory-limit=1GiB"
# Runs are merged in some commits and not in others.
MORE_DAYS = 6


def add_days(place: Path, first: int, end: int, hot_share: float = 0.0) -> None:
    arguments = [str(first), str(end), str(hot_share)]
    subprocess.run([sys.executable, HERE / "history_data.py", place / "data", *arguments], check=True)
    shutil.copy(HERE / "history.yaml", place)


def limited(place: Path, days: int, hot_share: float) -> None:
    add_days(place, 0, days, hot_share)
    cost = measure([*RUN, LIMIT], place)
    print(f"{days} days, {hot_share:.0%} of them one user's, {LIMIT}: {cost.seconds:.1f} s, {cost.mebibytes:.0f} MiB")


def more_days(places: dict[int, Path], first_run: float) -> None:
    """`places` are by the days that they have. They take turns."""
    seconds: dict[int, list[float]] = {days: [] for days in places}
    for more in range(MORE_DAYS):
        for days, place in places.items():
            add_days(place, days + more, days + more + 1)
            seconds[days].append(measure(RUN, place).seconds)
    for days, own in seconds.items():
        mean = statistics.mean(own)
        print(f"one more day after {days}: {mean:.2f} s ({min(own):.2f} to {max(own):.2f}), {mean / first_run:.1%}")


def main(folder: Path, rounds: int, most: bool) -> None:
    places = {20: folder / "20"}
    add_days(places[20], 0, 20)
    costs = race({"shardmill": RUN, "duckdb": PEER}, places[20], rounds)
    subprocess.run([*PEER, "compare"], cwd=places[20], check=True)
    print(f"the same rows, {costs['duckdb'].seconds / costs['shardmill'].seconds:.2f} times as fast as DuckDB")
    if most:
        limited(folder / "hot", 200, 0.9)
        shutil.rmtree(folder / "hot")
        places[200] = folder / "200"
        limited(places[200], 200, 0.0)
    more_days(places, costs["shardmill"].seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--most", action="store_true", help="also run 200 days, which need 30 GB of disk")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), given.rounds, given.most)
