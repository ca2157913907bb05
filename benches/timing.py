"""What the benchmarks share: the binary, and timing whole processes in turn."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
SHARDMILL = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target")).resolve() / "release" / "shardmill"
Command = list[str | Path]


@dataclass
class Cost:
    seconds: float
    mebibytes: float


def built(bench: str) -> str:
    """The program of one of the benchmarks in Rust."""
    build = ["cargo", "bench", "--locked", "--quiet", "--no-run", f"--bench={bench}", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=HERE.parent).splitlines())
    return str(next(message["executable"] for message in messages if message.get("target", {}).get("name") == bench))


def measure(command: Command, folder: Path) -> Cost:
    return measure_together([command], folder)[0]


def measure_together(commands: list[Command], folder: Path) -> list[Cost]:
    """A child's peak memory starts from its parent's, so the caller should hold little."""
    start, costs = time.perf_counter(), []
    for process in [subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) for command in commands]:
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {process.args!r}")
        costs.append(Cost(time.perf_counter() - start, usage.ru_maxrss / 1024))
    return costs


def race(commands: dict[str, Command], folder: Path, rounds: int) -> dict[str, Cost]:
    """The median time and the greatest peak of each command. Each writes to the folder that has its name."""
    runs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            shutil.rmtree(folder / name, ignore_errors=True)
            runs[name].append(measure(command, folder))
    costs = {
        name: Cost(statistics.median(run.seconds for run in own), max(run.mebibytes for run in own))
        for name, own in runs.items()
    }
    for name, cost in costs.items():
        print(f"{name:10} {cost.seconds:7.2f} s {cost.mebibytes:7.0f} MiB")
    return costs
