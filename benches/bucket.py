"""Runs the Criteo job on a disk and on SeaweedFS, and counts a small commit's requests as a dataset ages.

It needs `weed` on the PATH, and starts it on loopback.
"""

import argparse
import asyncio
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from criteo import ROWS_PER_FILE, generate
from pyarrow import fs
from timing import HERE, SHARDMILL, measure

PORTS = {"master": 19333, "volume": 18080, "filer": 18888, "s3": 18333}
RELAY_PORT = 18334
KEY = "benchmark"


@contextmanager
def seaweedfs(folder: Path) -> Iterator[tuple[fs.S3FileSystem, int]]:
    """Gives a client, and the server's process."""
    folder.mkdir()
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": KEY}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = ["-ip=127.0.0.1", "-master.telemetry=false", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-dir=."]
    flags += ["-volume.max=40", *(f"-{name}.port={port}" for name, port in PORTS.items())]
    endpoint = f"http://127.0.0.1:{PORTS['s3']}"
    os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=KEY)
    os.environ.update(AWS_REGION="us-east-1", AWS_EC2_METADATA_DISABLED="true")
    with subprocess.Popen(["weed", "server", *flags], cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for_port(PORTS["s3"])
            store = fs.S3FileSystem(
                endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True, request_timeout=60
            )
            store.create_dir("lake")
            yield store, server.pid
        finally:
            server.kill()


def wait_for_port(port: int) -> None:
    for _ in range(120):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.5)
    sys.exit("SeaweedFS has not started")


def processor_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def criteo(folder: Path, store: fs.S3FileSystem, server: int, rounds: int) -> None:
    generate(folder / "data", 5, ROWS_PER_FILE, 0, "parquet")
    fs.copy_files(str(folder / "data"), "lake/data", destination_filesystem=store)
    places = {
        "disk to disk": ("data/", "out"),
        "disk to bucket": ("data/", "s3://lake/out"),
        "bucket to bucket": ("s3://lake/data/", "s3://lake/both"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in places}
    served = dict.fromkeys(places, 0.0)
    for turn in range(rounds):
        for name, (source, output) in places.items():
            text = (HERE / "criteo.yaml").read_text().replace("data/", source)
            (folder / "criteo.yaml").write_text(text.replace("path: shardmill", f"path: {output}{turn}"))
            served[name] -= processor_seconds(server)
            seconds[name].append(measure([SHARDMILL, "run", "criteo.yaml", "--quiet"], folder).seconds)
            served[name] += processor_seconds(server)
            # SeaweedFS syncs nothing, so the next run would wait for its pages.
            os.sync()
        manifests = [store.open_input_stream(f"lake/{name}{turn}/manifest.json").read() for name in ("out", "both")]
        if set(manifests) != {(folder / f"out{turn}/manifest.json").read_bytes()}:
            sys.exit("the shards' checksums differ")
        shutil.rmtree(folder / f"out{turn}")
    local = statistics.median(seconds["disk to disk"])
    for name, own in seconds.items():
        print(
            f"{name:17} {statistics.median(own):6.2f} s, {statistics.median(own) / local:.2f} times as long", end="; "
        )
        print(f"the server took {served[name] / rounds:.1f} s of processor time")


class Relay:
    """Passes connections on to SeaweedFS, and counts their requests."""

    def __init__(self) -> None:
        self.requests = 0
        threading.Thread(target=asyncio.run, args=[self.serve()], daemon=True).start()
        wait_for_port(RELAY_PORT)

    async def serve(self) -> None:
        await (await asyncio.start_server(self.connect, "127.0.0.1", RELAY_PORT)).serve_forever()

    async def connect(self, asking: asyncio.StreamReader, answers: asyncio.StreamWriter) -> None:
        answering, requests = await asyncio.open_connection("127.0.0.1", PORTS["s3"])
        await asyncio.gather(self.copy(asking, requests), self.copy(answering, answers), return_exceptions=True)

    async def copy(self, source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        while data := await source.read(1 << 16):
            # Only a request's first line ends so.
            self.requests += data.count(b" HTTP/1.1\r\n")
            target.write(data)
        target.close()


def age(folder: Path, commits: int) -> None:
    relay = Relay()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{RELAY_PORT}"
    (folder / "days").mkdir()
    steps = [{"categorify": {"columns": "word"}}]
    pipeline = {"inputs": {"train": "days/"}, "steps": steps, "output": {"path": "s3://lake/aging"}}
    (folder / "aging.yaml").write_text(json.dumps(pipeline))
    requests = []
    seconds = []
    for day in range(commits):
        words = [f"word{100 * day + row}" for row in range(1000)]
        pq.write_table(pa.table({"word": words}), folder / f"days/{day:05}.parquet")
        relay.requests = 0
        seconds.append(measure([SHARDMILL, "run", "aging.yaml", "--quiet"], folder).seconds)
        requests.append(relay.requests)
    for start in (10, commits // 4, commits - 30):
        own = slice(start, start + 30)
        count = f"{statistics.mean(requests[own]):.0f} requests ({min(requests[own])} to {max(requests[own])})"
        print(f"commits {start + 1} to {start + 30}: {count}, {statistics.median(seconds[own]):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of the Criteo job")
    parser.add_argument("--commits", type=int, default=600)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, seaweedfs(Path(scratch, "store")) as (lake, pid):
        if arguments.rounds:
            criteo(Path(scratch), lake, pid, arguments.rounds)
        if arguments.commits:
            age(Path(scratch), arguments.commits)
