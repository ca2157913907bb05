"""Times one Criteo record through `Encoder.encode`, and `batches` beside reading the same shards with pyarrow."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq
from criteo import ROWS_PER_FILE, generate
from timing import HERE

import shardmill

BATCH = 4096


def encode(folder: Path) -> None:
    start = time.perf_counter()
    encoder = shardmill.Encoder(folder / "shardmill")
    values = sum(rows for rows, _ in encoder.embedding_sizes().values())
    print(f"loaded {values:,} ids in {time.perf_counter() - start:.2f} s")
    # Each record once, so that its rare values are not in the cache.
    records = pq.read_table(folder / "data/day_0.parquet").drop_columns("label").slice(0, 100_000).to_pylist()
    times = []
    for record in records:
        start = time.perf_counter()
        encoder.encode(record)
        times.append(1e6 * (time.perf_counter() - start))
    cuts = statistics.quantiles(times, n=100)
    print(f"one record of {len(records[0])} columns: median {cuts[49]:.1f} µs, 99th percentile {cuts[98]:.1f} µs")


def with_shardmill(out: Path) -> int:
    return sum(len(batch["label"]) for batch in shardmill.batches(out, "train", BATCH))


def with_pyarrow(out: Path) -> int:
    rows = 0
    for shard in sorted(out.glob("train/*.parquet")):
        table = pq.read_table(shard)
        columns = {name: table[name].to_numpy() for name in table.column_names}
        for start in range(0, len(table), BATCH):
            rows += len({name: column[start : start + BATCH] for name, column in columns.items()}["label"])
    return rows


def load(out: Path, rounds: int) -> None:
    def rate(read: Callable[[Path], int]) -> float:
        start = time.perf_counter()
        return read(out) / (time.perf_counter() - start)

    rates = [(rate(with_shardmill), rate(with_pyarrow)) for _ in range(rounds)]
    own, theirs = (statistics.median(side) / 1e6 for side in zip(*rates))
    print(f"million rows a second: batches {own:.1f}, pyarrow {theirs:.1f}; {own / theirs:.2f} times as many")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5, help="of a million rows each")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch)
        generate(place / "data", arguments.files, ROWS_PER_FILE, 0, "parquet")
        (place / "criteo.yaml").write_text((HERE / "criteo.yaml").read_text())
        shardmill.run(place / "criteo.yaml")
        encode(place)
        load(place / "shardmill", arguments.rounds)
