"""An output in moto's S3, and its readers."""

import json
import os
import pickle
import random
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardmill

STEPS = [{"categorify": {"columns": "word"}}, {"normalize": {"columns": "x"}}]
COMMAND = [sys.executable, "-m", "shardmill"]


def write_day(project, day, rows=300):
    numbers = range(day * rows, (day + 1) * rows)
    words = [f"w{number * number % (50 + 9 * day)}" for number in numbers]
    project.write(f"data/{day}", {"row": numbers, "word": words, "x": [float(number % 7) for number in numbers]})


def run_both(project, url, **flags):
    for path in ["out", url]:
        project.run(STEPS, output={"path": path, "shuffle": True}, **flags)


def published(tree):
    return {name: content for name, content in tree.items() if not name.startswith("_state/")}


def local_tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def command(*arguments):
    done = subprocess.run([*COMMAND, *arguments, "--json"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def rows_of(out, **options):
    return np.concatenate([batch["row"] for batch in shardmill.batches(out, "train", 64, **options)]).tolist()


def test_the_objects_are_the_files_and_every_reader_takes_the_url(project, bucket):
    url = f"{bucket.url}/a folder/out"
    write_day(project, 0)
    run_both(project, url)
    encoder = shardmill.Encoder(url)
    write_day(project, 1)
    run_both(project, url)
    assert published(bucket.tree("a folder/out/")) == published(local_tree("out"))
    assert command("verify", url)["damaged"] == []
    assert command("status", url)["splits"] == command("status", "out")["splits"]
    assert rows_of(url) == rows_of("out")
    assert rows_of(url, since=1, columns=["row"]) == rows_of("out", since=1)

    records = [{"row": 0, "word": f"w{number}", "x": 1.0} for number in range(60)]
    expected = [shardmill.Encoder("out").encode(record) for record in records]
    assert encoder.refresh()
    shardmill.export(url, f"{bucket.url}/export")
    shardmill.export(url, f"{bucket.url}/export")
    assert len(bucket.keys("export/")) == 2
    for served in [encoder, pickle.loads(pickle.dumps(encoder)), shardmill.Encoder(f"{bucket.url}/export")]:
        assert [served.encode(record) for record in records] == expected
    with pytest.raises(shardmill.ShardmillError, match="lies in a dataset"):
        shardmill.export(url, f"{url}/export")

    command("transform", "out", "data/1.parquet", "-o", "encoded")
    command("transform", url, "data/1.parquet", "-o", f"{bucket.url}/encoded")
    assert bucket.tree("encoded/") == local_tree("encoded")


def test_a_reader_goes_on_in_shards_that_are_retired(project, bucket):
    url = f"{bucket.url}/out"
    write_day(project, 0)
    project.run(STEPS, output={"path": url, "shards": 6})
    batches = iter(shardmill.batches(url, "train", 50, prefetch=1))
    rows = next(batches)["row"].tolist()
    project.run(reshuffle=True)
    assert rows + [row for batch in batches for row in batch["row"].tolist()] == list(range(300))


def test_large_files_go_in_parts_and_no_upload_is_left(project, bucket):
    url = f"{bucket.url}/out"
    draws = random.Random(1)
    project.write("data/0", {"row": range(20_000), "blob": [draws.randbytes(1000) for _ in range(20_000)]})
    unfinished = ["out/_state/stage/1/draft-0/shard", "out/someone-elses", "other/_state/stage/1/draft-0/shard"]
    for key in unfinished:
        bucket.client.create_multipart_upload(Bucket=bucket.name, Key=key)
    for path in ["out", url]:
        project.run(output={"path": path, "shards": 1}, scratch="scratch")
    assert published(bucket.tree("out/")) == published(local_tree("out"))
    assert sorted(bucket.unfinished_uploads()) == sorted(unfinished[1:])
    assert list(Path("scratch").iterdir()) == []

    # One of the next commit may have a writer yet, so it goes only once a commit has taken that number.
    bucket.client.create_multipart_upload(Bucket=bucket.name, Key="out/_state/stage/2/draft-0/shard")
    assert project.run()["version"] == 1
    assert sorted(bucket.unfinished_uploads()) == sorted(unfinished[1:])


def test_an_output_within_its_input_is_not_read(project, bucket):
    write_day(project, 0)
    bucket.upload("data", "")
    project.pipeline["inputs"]["train"] = f"{bucket.url}/"
    assert [project.run(output={"path": f"{bucket.url}/out"})["rows_read"] for _ in range(2)] == [300, 0]
    project.pipeline["inputs"]["train"] = f"{bucket.url}/out/train"
    with pytest.raises(shardmill.ShardmillError, match="lies in the output"):
        project.run()


def test_a_cluster_needs_only_the_bucket(project, bucket):
    history = {"history": {"key": "word", "time": "row", "features": {"seen": {"stat": "count"}}}}
    pq.write_table(pa.table({"row": range(0, 900, 2), "size": range(450)}), "sizes.parquet")
    bucket.client.upload_file("sizes.parquet", bucket.name, "sizes.parquet")
    join = {"join_external": {"path": f"{bucket.url}/sizes.parquet", "on": "row"}}
    project.pipeline |= {"inputs": {"train": f"{bucket.url}/raw/"}, "steps": [history, join, *STEPS]}
    project.pipeline["output"] |= {"shuffle": True, "shards": 3}
    shared = {**project.pipeline, "output": {**project.pipeline["output"], "path": f"{bucket.url}/out"}}
    for machine in "01":
        Path(machine).mkdir()
        Path(machine, "pipeline.json").write_text(json.dumps(shared))
    for day in range(3):
        write_day(project, day)
        bucket.upload("data", "raw/")
        if day == 2:
            bucket.client.delete_object(Bucket=bucket.name, Key="raw/0.parquet")
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            hosts = ",".join(f"127.0.0.1:{own.getsockname()[1]}" for own in (first, second))
        run = [*COMMAND, "run", "pipeline.json", "--scratch", "scratch", "--hosts", hosts, "--process"]
        environment = {**os.environ, "SHARDMILL_CLUSTER_KEY": "a secret"}
        processes = [subprocess.Popen([*run, machine], cwd=machine, env=environment) for machine in "01"]
        assert [process.wait() for process in processes] == [0, 0]
        project.run()
        assert published(bucket.tree("out/")) == published(local_tree("out"))
    assert [list(local_tree(machine)) for machine in "01"] == [["pipeline.json"]] * 2
