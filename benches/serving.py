"""Times one Criteo record through `Encoder.encode`, with and without expressions, and `batches` beside pyarrow."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq
from criteo import ROWS_PER_FILE, generate, pipeline_of

import shardmill

BATCH = 4096
RECORDS = 100_000
RECORDS_A_TURN = 1_000


def prepare(folder: Path, shape: str, files: int) -> None:
    generate(folder / "data", files, ROWS_PER_FILE, 0, "parquet", shape)
    (folder / "pipeline.yaml").write_text(pipeline_of(shape))
    shardmill.run(folder / "pipeline.yaml")


def encode(folders: list[Path]) -> None:
    """The datasets take turns, so that a slow minute of the machine weighs on all alike."""
    encoders, records = [], []
    for folder in folders:
        start = time.perf_counter()
        encoders.append(shardmill.Encoder(folder / "shardmill"))
        values = sum(rows for rows, _ in encoders[-1].embedding_sizes().values())
        print(f"{folder.name}: loaded {values:,} ids in {time.perf_counter() - start:.2f} s")
        # Each record once, so that its rare values are not in the cache.
        table = pq.read_table(folder / "data/day_0.parquet").slice(0, RECORDS)
        records.append(table.select([name for name in table.column_names if name != "label"]).to_pylist())
    times: list[list[float]] = [[] for _ in folders]
    for first in range(0, RECORDS, RECORDS_A_TURN):
        for encoder, own_records, own_times in zip(encoders, records, times):
            for record in own_records[first : first + RECORDS_A_TURN]:
                start = time.perf_counter()
                encoder.encode(record)
                own_times.append(1e6 * (time.perf_counter() - start))
    for folder, own_records, own_times in zip(folders, records, times):
        cuts = statistics.quantiles(own_times, n=100)
        figures = f"median {cuts[49]:.1f} µs, 99th percentile {cuts[98]:.1f} µs"
        print(f"{folder.name}: one record of {len(own_records[0])} columns: {figures}")
    print(f"the expressions and their columns add {statistics.median(times[1]) - statistics.median(times[0]):.1f} µs")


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
        places = [Path(scratch, shape) for shape in ("criteo", "expressions")]
        for place in places:
            prepare(place, place.name, arguments.files)
        encode(places)
        load(places[0] / "shardmill", arguments.rounds)
