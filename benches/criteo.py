"""Times shardmill, DuckDB and Polars on the job of criteo.yaml, in turn, and checks that their ids agree."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from peers import DENSE, SPARSE
from timing import HERE, SHARDMILL, Command, measure, race

ROWS_PER_FILE = 1_000_000


def generate(folder: Path, files: int, rows: int, seed: int, form: str) -> None:
    flags = [f"--form={form}", f"--files={files}", f"--rows={rows}", f"--seed={seed}"]
    subprocess.run([sys.executable, HERE / "criteo_data.py", folder, *flags], check=True)


def id_sums(shards: Path) -> list[int]:
    return [int(pq.read_table(shards, columns=[name])[0].to_numpy().sum()) for name in SPARSE]


def main(peers: list[str], files: int, rounds: int, form: str, folder: Path) -> None:
    generate(folder / "data", files, ROWS_PER_FILE, 0, form)
    pipeline = (HERE / "criteo.yaml").read_text()
    if form != "parquet":
        names = ", ".join(["label", *DENSE, *SPARSE])
        pipeline = pipeline.replace("data/", f"{{path: data/, csv: {{header: false, names: [{names}]}}}}")
    (folder / "criteo.yaml").write_text(pipeline)
    commands: dict[str, Command] = {"shardmill": [SHARDMILL, "run", "criteo.yaml", "--quiet"]}
    commands |= {peer: [sys.executable, HERE / "peers.py", peer, "data", peer] for peer in peers}
    costs = race(commands, folder, rounds)
    for peer in peers:
        if id_sums(folder / "shardmill/train") != id_sums(folder / peer / "parts"):
            sys.exit(f"shardmill's ids differ from {peer}'s")
        print(f"{costs[peer].seconds / costs['shardmill'].seconds:.2f} times as fast as {peer}")

    generate(folder / "data/late", 1, files * ROWS_PER_FILE // 100, 1, form)
    later = measure(commands["shardmill"], folder).seconds
    print(f"a run after 1% more rows: {later:.2f} s, {later / costs['shardmill'].seconds:.0%} of the first")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=["duckdb", "polars"], default=["duckdb", "polars"])
    parser.add_argument("--files", type=int, default=5, help="of a million rows each")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--form", choices=["parquet", "tsv", "tsv.gz"], default="parquet", help="of the input")
    with tempfile.TemporaryDirectory() as scratch:
        main(**vars(parser.parse_args()), folder=Path(scratch))
