"""Shows that in `watch` a commit's cost follows the new file, and not what came before. Needs Linux."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq
from timing import SHARDMILL

ROWS = 10_000
Values = npt.NDArray[np.int64]


class Watch:
    def __init__(self, folder: Path, process: subprocess.Popen[str]) -> None:
        self.folder, self.process, self.files = folder, process, 0

    def add(self, values: Values) -> float:
        """Renames a file into place, and returns the seconds until its commit."""
        assert self.process.stdout
        self.files += 1
        pq.write_table(pa.table({"c": pa.array(values).cast(pa.string())}), self.folder / "next.tmp")
        start = time.perf_counter()
        (self.folder / "next.tmp").rename(self.folder / f"data/{self.files}.parquet")
        summary = json.loads(self.process.stdout.readline())
        assert summary["rows_read"] == len(values)
        self.commit_seconds = float(summary["seconds"])
        return time.perf_counter() - start

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def mebibytes(self) -> float:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def state_kibibytes(self) -> float:
        return sum(path.stat().st_size for path in (self.folder / "out/_state").rglob("*") if path.is_file()) / 1024

    def record_bytes(self) -> int:
        records = (self.folder / "out/_state").glob("commit-*")
        return max(records, key=lambda path: int(path.name.removeprefix("commit-"))).stat().st_size

    def idle_share(self, seconds: float) -> float:
        before = self.cpu_seconds()
        time.sleep(seconds)
        return (self.cpu_seconds() - before) / seconds


@contextmanager
def watching(window: str = "") -> Iterator[Watch]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "data").mkdir()
        (folder / "pipeline.yaml").write_text(
            f"inputs: {{train: {{path: data/, {window}}}}}\n"
            "steps: [categorify: {columns: c}]\n"
            "output: {path: out, retain: 0s}\n"
        )
        command = [str(SHARDMILL), "watch", "pipeline.yaml", "--json", "--quiet"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield Watch(folder, process)
            finally:
                process.terminate()


def known_values() -> None:
    """A tenth of each file's values are new."""
    rng, sizes = np.random.default_rng(0), [1_000_000, 10_000_000]
    with ExitStack() as stack:
        watches = {size: stack.enter_context(watching()) for size in sizes}
        times: dict[int, list[tuple[float, float]]] = {size: [] for size in sizes}
        for size, watch in watches.items():
            watch.add(np.arange(size))
        for _ in range(41):
            for size, watch in watches.items():
                times[size].append((watch.add(rng.integers(0, size * 10 // 9, ROWS)), watch.commit_seconds))
        (_, small), (_, large) = medians = [np.median(times[size], axis=0) for size in sizes]
        for size, (latency, commit) in zip(sizes, medians):
            print(f"{size:>10,} known values: commit {1e3 * commit:.1f} ms, rename to commit {1e3 * latency:.1f} ms")
        print(f"ten times the values cost {large / small:.2f} times as much")
        print(f"idle: {watches[sizes[-1]].idle_share(10):.2%} of a core")


def long_window(commits: int) -> None:
    """Old files stay in the folder. Each figure is the median over the last 50 commits."""
    rng, costs = np.random.default_rng(0), []
    with watching("window: {last: 20}") as watch:
        for _ in range(commits):
            watch.add(rng.integers(0, 100_000, ROWS))
            costs.append((1e3 * watch.commit_seconds, watch.mebibytes(), watch.state_kibibytes()))
        for index, name in enumerate(["time, ms", "memory, MiB", "state, KiB"]):
            early, late = (statistics.median(c[index] for c in costs[:end][-50:]) for end in (commits // 10, commits))
            print(f"{name:12} commit {commits // 10}: {early:.1f}, commit {commits}: {late:.1f}, {late / early:.2f}x")
        print(f"idle among {commits} files: {watch.idle_share(10):.2%} of a core")


def growing(commits: int) -> None:
    """No file leaves. A young dataset and an old one take turns, and each figure is the median of 51 commits."""
    rng, ages = np.random.default_rng(0), [100, commits]
    with ExitStack() as stack:
        watches = [stack.enter_context(watching()) for _ in ages]
        costs: list[list[tuple[float, int]]] = [[] for _ in ages]
        for age, watch in zip(ages, watches):
            while watch.files < age - 26:
                watch.add(rng.integers(0, 100_000 + 100 * watch.files, ROWS))
        for _ in range(51):
            for watch, own in zip(watches, costs):
                watch.add(rng.integers(0, 100_000 + 100 * watch.files, ROWS))
                own.append((1e3 * watch.commit_seconds, watch.record_bytes()))
        (young, _), (old, _) = medians = [np.median(own, axis=0) for own in costs]
        for age, (milliseconds, size) in zip(ages, medians):
            print(f"commit {age:,} of a growing dataset: {milliseconds:.1f} ms, with a record of {size / 1024:.1f} KiB")
        print(f"that is {old / young:.2f} times as long")


if __name__ == "__main__":
    parts = ["known", "window", "growing"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--commits", type=int, help="default: 2000 with a window, and 5000 without")
    arguments = parser.parse_args()
    if "known" in arguments.only:
        known_values()
    if "window" in arguments.only:
        long_window(arguments.commits or 2000)
    if "growing" in arguments.only:
        growing(arguments.commits or 5000)
