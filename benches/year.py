"""A year of daily commits with recycled ids, an erasure from the Criteo job, and interleaved batches."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from criteo import ROWS_PER_FILE, generate
from timing import HERE, SHARDMILL, Command, measure

ITEMS = 100_000
ROWS_A_DAY = 500_000
WINDOW = 7
YEAR = f"""
inputs:
  train: {{path: events/, window: {{partition: dt, last: {WINDOW}d}}}}
steps:
  - categorify: {{columns: item, recycle_after: 3}}
output: {{path: year, retain: 0s}}
"""


def write_day(folder: Path, day: int, items: np.ndarray, draws: np.random.Generator) -> None:
    """A tenth of the items are replaced first."""
    items[draws.choice(ITEMS, ITEMS // 10, replace=False)] = ITEMS * (day + 1) + np.arange(ITEMS // 10)
    rows = {"item": draws.choice(items, ROWS_A_DAY), "label": draws.integers(2, size=ROWS_A_DAY)}
    path = folder / f"events/dt={date(2026, 1, 1) + timedelta(day)}/part.parquet"
    path.parent.mkdir(parents=True)
    pq.write_table(pa.table(rows), path)


def year(folder: Path, rounds: int) -> None:
    (folder / "year.yaml").write_text(YEAR)
    draws = np.random.default_rng(0)
    items = np.arange(ITEMS)
    seconds = []
    ratios = []
    for day in range(365):
        write_day(folder, day, items, draws)
        seconds.append(measure([SHARDMILL, "run", "year.yaml", "--quiet"], folder).seconds)
        counts = pq.read_table(folder / "year/categories/unique.item.parquet")["item_size"].to_numpy()
        ratios.append(len(counts) / np.count_nonzero(counts))
    generation = json.loads((folder / "year/manifest.json").read_text())["generation"]
    print(f"generation {generation}: {len(counts):,} ids for {np.count_nonzero(counts):,} items in the window")
    print(f"the table has at most {max(ratios):.2f} ids for each of those")
    young, old = statistics.median(seconds[25:36]), statistics.median(seconds[-11:])
    print(f"commits 26 to 36: {young:.3f} s; the last 11: {old:.3f} s, {old / young:.2f} times as long")


def erasure(folder: Path, rounds: int) -> None:
    generate(folder / "data", 5, ROWS_PER_FILE, 0, "parquet")
    text = (HERE / "criteo.yaml").read_text()
    (folder / "criteo.yaml").write_text(text.replace("data/", "{path: data/, exclude: {column: C1, path: erased/}}"))
    users = pq.read_table(folder / "data/day_0.parquet", columns=["C1"])["C1"].drop_null().unique()
    command: Command = [SHARDMILL, "run", "criteo.yaml", "--quiet"]
    firsts = []
    erasures = []
    for _ in range(rounds):
        for name in ["shardmill", "erased"]:
            shutil.rmtree(folder / name, ignore_errors=True)
        (folder / "erased").mkdir()
        firsts.append(measure(command, folder).seconds)
        pq.write_table(pa.table({"C1": users[-100:]}), folder / "erased/users.parquet")
        erasures.append(measure(command, folder).seconds)
    first, later = statistics.median(firsts), statistics.median(erasures)
    print(f"the first run: {first:.2f} s; erasing 100 users: {later:.2f} s, {later / first:.2f} times as long")


def interleave(folder: Path, rounds: int) -> None:
    generate(folder / "days", 8, ROWS_PER_FILE // 2, 0, "parquet")
    text = (HERE / "criteo.yaml").read_text().replace("data/", "arrived/").replace("shards: 8", "shards: 1")
    (folder / "days.yaml").write_text(text.replace("path: shardmill", "path: by-day"))
    (folder / "arrived").mkdir()
    for path in sorted((folder / "days").iterdir()):
        path.rename(folder / "arrived" / path.name)
        measure([SHARDMILL, "run", "days.yaml", "--quiet"], folder)
    subprocess.run([sys.executable, HERE / "year_batches.py", folder / "by-day", str(rounds)], check=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (year, erasure, interleave)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch), arguments.rounds)
