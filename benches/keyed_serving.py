"""Opens a dataset of keyed.py from Python, and encodes records: python keyed_serving.py FOLDER SECONDS_OF_ITS_RUN."""

import statistics
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq

import shardmill

RECORDS = 200_000


def own_mebibytes() -> float:
    """Leaves out mapped files, which all processes share. Needs Linux."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def serve(folder: Path, run_seconds: float) -> None:
    records = pq.read_table(folder / "data/0.parquet", columns=["key"]).slice(0, RECORDS).to_pylist()
    times = [0.0] * RECORDS
    before, start = own_mebibytes(), time.perf_counter()
    encoder = shardmill.Encoder(folder / "out")
    opening = time.perf_counter() - start
    for index, record in enumerate(records):
        start = time.perf_counter()
        encoder.encode(record)
        times[index] = 1e6 * (time.perf_counter() - start)
    print(f"an encoder opens in {1e3 * opening:.0f} ms, {opening / run_seconds:.2%} of that run's time")
    print(f"after {RECORDS:,} records it has {own_mebibytes() - before:.0f} MiB of its own")
    cuts = statistics.quantiles(times, n=100)
    print(f"a record takes {cuts[49]:.1f} µs at the median, and {cuts[98]:.1f} µs at the 99th percentile")
    for turn in ("first", "second"):
        before, start = own_mebibytes(), time.perf_counter()
        encoder.decode("key", range(1000, 1100))
        seconds = time.perf_counter() - start
        print(f"the {turn} call to decode 100 ids takes {1e3 * seconds:.1f} ms, and {own_mebibytes() - before:.0f} MiB")


if __name__ == "__main__":
    serve(Path(sys.argv[1]), float(sys.argv[2]))
