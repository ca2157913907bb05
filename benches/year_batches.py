"""Times one of two ranks on a dataset, with `interleave` and without it."""

import statistics
import sys
import time

import shardmill


def rows_a_second(lanes: int | None) -> float:
    started = time.perf_counter()
    rows = sum(len(batch["label"]) for batch in shardmill.batches(sys.argv[1], world_size=2, interleave=lanes))
    return rows / (time.perf_counter() - started)


turns = [(rows_a_second(None), rows_a_second(8)) for _ in range(3 * int(sys.argv[2]))]
plain, mixed = map(statistics.median, zip(*turns, strict=True))
print(
    f"in order: {plain / 1e6:.1f} million rows a second; interleave=8: {mixed / 1e6:.1f}, {mixed / plain:.2f} of that"
)
