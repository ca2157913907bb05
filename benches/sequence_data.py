"""Writes days of ratings: `sequence_data.py FOLDER FIRST_DAY END_DAY [SCALE [HOT_SHARE]]`."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS_PER_DAY = 200_000
USERS = 1_000_000
ITEMS = 500_000
ACTIVE_SHARE = 0.01
MICROSECONDS_PER_DAY = 86_400_000_000
FIRST_DAY = 20_000


def write_day(folder: Path, day: int, scale: int, hot_share: float) -> None:
    """A day has 1% of the users. Both they and the items are skewed, so that a 5-core drops some of each."""
    random = np.random.default_rng(day)
    rows = ROWS_PER_DAY * scale
    active = random.integers(1, USERS * scale, int(USERS * scale * ACTIVE_SHARE))
    weights = random.lognormal(0, 1.2, len(active))
    users = random.choice(active, rows, p=weights / weights.sum())
    # No two events have the same time, so every tool puts them in the same order.
    step = MICROSECONDS_PER_DAY // rows
    times = (FIRST_DAY + day) * MICROSECONDS_PER_DAY + np.arange(rows) * step + random.integers(0, step, rows)
    columns = {
        "user": np.where(random.random(rows) < hot_share, 0, users),
        "time": pa.array(times, pa.timestamp("us")),
        "item": (ITEMS * random.random(rows) ** 8).astype(np.int64),
        "rating": (random.integers(1, 11, rows) / 2).astype(np.float32),
    }
    pq.write_table(pa.table(columns), folder / f"day-{day:03}.parquet", row_group_size=200_000)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    times_as_many = int(sys.argv[4]) if len(sys.argv) > 4 else 1
    for number in range(int(sys.argv[2]), int(sys.argv[3])):
        write_day(target, number, times_as_many, float(sys.argv[5]) if len(sys.argv) > 5 else 0.0)
