import glob
import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import boto3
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
        while process.poll() is None and not glob.glob("out/_state/stage/*/*/*-events-*"):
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


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    """The address of moto's S3 on loopback."""
    log = tmp_path_factory.mktemp("moto") / "log"
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "0"]
    with log.open("w") as file:
        server = subprocess.Popen(command, stderr=file, env={**os.environ, "AWS_EC2_METADATA_DISABLED": "true"})
    while "Running on " not in log.read_text():
        assert server.poll() is None
        time.sleep(0.05)
    yield log.read_text().split("Running on ")[1].split()[0]
    server.kill()
    server.wait()


class Bucket:
    def __init__(self):
        self.name = f"bucket-{uuid.uuid4().hex}"
        self.url = f"s3://{self.name}"
        self.client = boto3.client("s3")
        self.client.create_bucket(Bucket=self.name)

    def keys(self, prefix=""):
        return [own["Key"] for own in self.client.list_objects_v2(Bucket=self.name, Prefix=prefix).get("Contents", [])]

    def tree(self, prefix):
        """The objects below a prefix, by their paths from it."""
        bodies = {key: self.client.get_object(Bucket=self.name, Key=key)["Body"] for key in self.keys(prefix)}
        return {key.removeprefix(prefix): body.read() for key, body in bodies.items()}

    def upload(self, folder, prefix):
        for path in filter(Path.is_file, Path(folder).rglob("*")):
            self.client.put_object(Bucket=self.name, Key=f"{prefix}{path.relative_to(folder)}", Body=path.read_bytes())

    def unfinished_uploads(self):
        return [own["Key"] for own in self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])]


@pytest.fixture
def bucket(moto, monkeypatch):
    """An empty one, with the environment that leads to it."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": moto, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "open-sesame-1234"}
    for name, value in {**settings, "REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return Bucket()
