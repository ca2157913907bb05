"""Times shardmill, its peers and the floor on the job of criteo.yaml, in turn, and checks that the results agree."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from shapes import DENSE, SHAPES, SPARSE
from timing import HERE, SHARDMILL, Command, built, measure, race

ROWS_PER_FILE = 1_000_000


def generate(folder: Path, files: int, rows: int, seed: int, form: str, shape: str = "criteo") -> None:
    flags = [f"--form={form}", f"--files={files}", f"--rows={rows}", f"--seed={seed}", f"--shape={shape}"]
    subprocess.run([sys.executable, HERE / "criteo_data.py", folder, *flags], check=True)


def pipeline_of(shape: str) -> str:
    own = SHAPES[shape]
    pipeline = (HERE / "criteo.yaml").read_text().replace('"C*",', f'"C*", freq_threshold: {own.freq_threshold},')
    if own.derive:
        pipeline = pipeline.replace("steps:\n", f"steps:\n  - derive: {json.dumps(own.derive)}\n")
        pipeline += '  columns: [label, "I*", "C*"]\n'
    return pipeline


def digest(shards: Path, shape: str) -> bytes:
    """In a process of its own, so that this one holds little."""
    return subprocess.check_output([sys.executable, HERE / "digest.py", shards, shape])


def mebibytes(shards: Path) -> float:
    return sum(path.stat().st_size for path in shards.glob("*.parquet")) / 2**20


def floor(folder: Path, rounds: int) -> float:
    program = built("floor")
    times = [subprocess.check_output([program, "data", "shardmill", "floor"], cwd=folder) for _ in range(rounds)]
    return statistics.median(map(float, times))


def compare(shape: str, peers: list[str], millions: int, rounds: int, form: str, folder: Path) -> None:
    files = SHAPES[shape].files or millions
    generate(folder / "data", files, millions * ROWS_PER_FILE // files, 0, form, shape)
    pipeline = pipeline_of(shape)
    # The expressions are DuckDB's own, and Polars has other ones.
    peers = [peer for peer in peers if peer == "duckdb" or not SHAPES[shape].derive]
    if form != "parquet":
        names = ", ".join(["label", *DENSE, *SPARSE])
        pipeline = pipeline.replace("data/", f"{{path: data/, csv: {{header: false, names: [{names}]}}}}")
    (folder / "criteo.yaml").write_text(pipeline)
    (folder / "alone.yaml").write_text(pipeline.replace("path: shardmill", "path: one-worker"))
    is_main = (shape, form) == ("criteo", "parquet")
    turns: list[tuple[str, Command]] = [("shardmill", [SHARDMILL, "run", "criteo.yaml", "--quiet"])]
    turns += [(peer, [sys.executable, HERE / "peers.py", peer, shape, "data", peer]) for peer in peers]
    if is_main:
        # After a peer, as the run on all workers is: memory that shardmill has just freed is quicker to get again.
        turns.insert(2, ("one-worker", [SHARDMILL, "run", "alone.yaml", "--quiet", "--workers=1"]))
    commands = dict(turns)
    costs = race(commands, folder, rounds)
    own, ours = costs["shardmill"].seconds, folder / "shardmill/train"
    for peer in peers:
        if digest(ours, shape) != digest(folder / peer / "parts", shape):
            sys.exit(f"shardmill's rows differ from {peer}'s")
        sizes = f"{mebibytes(ours):.0f} MiB of shards against {mebibytes(folder / peer / 'parts'):.0f}"
        print(f"{costs[peer].seconds / own:.2f} times as fast as {peer}, with {sizes}")
    if is_main:
        least = floor(folder, rounds)
        print(f"all workers are {costs['one-worker'].seconds / own:.2f} times as fast as one")
        print(f"the floor is {least:.2f} s, and shardmill takes {own / least:.2f} times that")
        generate(folder / "data/late", 1, millions * ROWS_PER_FILE // 100, 1, form)
        later = measure(commands["shardmill"], folder).seconds
        print(f"a run after 1% more rows: {later:.2f} s, {later / own:.0%} of the first")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=list(SHAPES), default=list(SHAPES))
    parser.add_argument("--peers", nargs="*", choices=["duckdb", "polars"], default=["duckdb", "polars"])
    parser.add_argument("--millions", type=int, default=5, help="of rows")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--form", choices=["parquet", "tsv", "tsv.gz"], default="parquet", help="text is Criteo's alone"
    )
    settings = vars(parser.parse_args())
    shapes = settings.pop("shapes")
    for name in shapes if settings["form"] == "parquet" else ["criteo"]:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, **settings, folder=Path(scratch))
