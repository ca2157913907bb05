import glob
import json
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardmill


class Project:
    """A working folder with `data/` and `out/`."""

    def __init__(self):
        self.pipeline = {"inputs": {"train": "data/"}, "steps": [], "output": {"path": "out", "shuffle": False}}

    def write(self, name, columns):
        path = Path(f"{name}.parquet")
        path.parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), path)

    def run(self, steps=None, output=(), **flags):
        if steps is not None:
            self.pipeline["steps"] = steps
        self.pipeline["output"].update(output)
        return shardmill.run(self.pipeline, **flags)

    def run_and_kill(self, seconds):
        """The clock starts once the run has begun to store events."""
        Path("pipeline.json").write_text(json.dumps(self.pipeline))
        command = [sys.executable, "-m", "shardmill", "run", "pipeline.json"]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        while process.poll() is None and not glob.glob("out/_state/stage/*/*-events-*"):
            time.sleep(0.001)
        time.sleep(seconds)
        process.kill()
        process.wait()

    def status(self):
        command = [sys.executable, "-m", "shardmill", "status", "out", "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    def manifest(self):
        return json.loads(Path("out/manifest.json").read_text())

    def rows(self, split="train"):
        shards = self.manifest()["splits"][split]["shards"]
        return pa.concat_tables(pq.ParquetFile(Path("out", shard["path"])).read() for shard in shards)

    def records(self, split="train"):
        """The same as dicts, also for a split with no shard."""
        return self.rows(split).to_pylist() if self.manifest()["splits"][split]["shards"] else []


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project()


@pytest.fixture
def numbered(project):
    project.write("data/0", {"row": range(601)})
    project.write("data/1", {"row": range(601, 1001)})
    project.run(output={"shuffle": True, "shards": 7})
    return project
