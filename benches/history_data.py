"""Writes days of clicks: `history_data.py FOLDER FIRST_DAY END_DAY [HOT_SHARE]`."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS_PER_DAY = 500_000
USERS = 300_000
ITEMS = 100_000
MICROSECONDS_PER_DAY = 86_400_000_000
FIRST_DAY = 20_000


def write_day(folder: Path, day: int, hot_share: float) -> None:
    """No two events have the same time, so SQL's frames of rows mean what `last` does."""
    random = np.random.default_rng(day)
    step = MICROSECONDS_PER_DAY // ROWS_PER_DAY
    times = (FIRST_DAY + day) * MICROSECONDS_PER_DAY + np.arange(ROWS_PER_DAY) * step
    users = random.integers(0, USERS, ROWS_PER_DAY)
    columns = {
        "user": np.where(random.random(ROWS_PER_DAY) < hot_share, 0, users),
        "time": pa.array(times + random.integers(0, step, ROWS_PER_DAY), pa.timestamp("us")),
        "item": (ITEMS * random.random(ROWS_PER_DAY) ** 3).astype(np.int64),
        "price": random.integers(1, 20_000, ROWS_PER_DAY) / 100,
    }
    pq.write_table(pa.table(columns), folder / f"day-{day:03}.parquet", row_group_size=125_000)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    for number in range(int(sys.argv[2]), int(sys.argv[3])):
        write_day(target, number, float(sys.argv[4]) if len(sys.argv) > 4 else 0.0)
