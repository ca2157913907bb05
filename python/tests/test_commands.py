import json
import math
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import shardmill


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "shardmill", *arguments], capture_output=True, text=True)


def test_run_and_fit_take_a_dict_or_a_path_and_print_nothing(project, capfd):
    name = 'c "😀"\n'
    project.write("data/0", {name: ["a", "b"], "x": [1.0, 2.0]})
    project.pipeline["inputs"]["train"] = Path("data")
    project.pipeline["steps"] = [
        {"categorify": {"columns": (name,)}},
        {"clip": {"columns": "x", "min": -math.inf, "max": 1}},
    ]
    assert shardmill.fit(project.pipeline, workers=2, memory_limit="1GiB")["shards_written"] == 0
    assert project.run(dry_run=True, rebuild=False)["dry_run"]
    assert project.run()["version"] == 2 and project.rows().to_pydict() == {name: [3, 4], "x": [1, 1]}
    Path("-p.yaml").write_text("inputs: {train: data}\noutput: {path: other}")
    assert shardmill.run("-p.yaml")["rows_read"] == 2
    assert capfd.readouterr() == ("", "")


def test_errors_are_specific_and_say_what_the_command_says(project):
    Path("p.yaml").write_text(json.dumps(project.pipeline))
    Path("data").mkdir()
    Path("data/0.parquet").write_text("not Parquet")
    for path, kind, status in [("p.yaml", shardmill.InputError, 1), ("none.yaml", shardmill.UsageError, 2)]:
        with pytest.raises(kind) as refusal:
            shardmill.run(path)
        said = command("run", path)
        assert (said.returncode, said.stderr) == (status, f"error: {refusal.value}\n")
    with pytest.raises(shardmill.UsageError, match="--workers"):
        project.run(worker=2)


def test_an_error_has_its_fields(project):
    project.write("data/0", {"c": ["a"]})
    project.pipeline["steps"] = [{"log": {"columns": "c"}}]
    with pytest.raises(shardmill.UsageError) as refusal:
        project.run()
    assert (refusal.value.step, refusal.value.column) == ("log", "c")
    assert refusal.value.line and refusal.value.remedy in str(refusal.value)


@pytest.mark.parametrize(
    "flags",
    [
        {"workers": 0},
        {"workers": True},
        {"memory_limit": 2},
        {"device": "tpu"},
        {"dry_run": "no"},
        {"refit": True, "rebuild": True},
        {"process": 0},
    ],
)
def test_a_wrong_keyword_is_named(project, flags):
    with pytest.raises(shardmill.UsageError, match=next(iter(flags))):
        project.run(**flags)
    with pytest.raises(shardmill.UsageError, match="rebuild"):
        shardmill.fit(project.pipeline, rebuild=True)


def test_warnings_are_those_of_python(project):
    project.write("data/0", {"c": ["a"]})
    project.run()
    project.write("data/1", {"c": ["a"], "extra": [1]})
    with pytest.warns(shardmill.ShardmillWarning, match="extra") as heard:
        shardmill.run(project.pipeline)
    assert heard[0].filename == __file__


@pytest.fixture
def ctrl_c_is_heard():
    """A shell starts a job in the background with SIGINT ignored, and Python then installs no handler for it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_long_call_lets_threads_run_and_stops_on_ctrl_c(project, monkeypatch, ctrl_c_is_heard):
    project.write("data/0", {"c": ["a"]})
    monkeypatch.setenv("SHARDMILL_CLUSTER_KEY", "a key for this test")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        hosts = [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    # It waits for a peer that never comes.
    with pytest.raises(KeyboardInterrupt):
        project.run(hosts=hosts, process=0)
    assert project.run()["version"] == 1


def test_the_stubs_describe_the_module(project):
    checked = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "shardmill._native"], capture_output=True, text=True
    )
    assert "Success" in checked.stdout, checked.stdout


def test_a_profile_names_the_phases(project):
    project.write("data/0", {"x": range(1000)})
    Path("pipeline.json").write_text(json.dumps({**project.pipeline, "steps": [{"categorify": {"columns": "x"}}]}))
    command = [sys.executable, "-m", "shardmill", "run", "pipeline.json", "--profile", "--workers=2"]
    done = subprocess.run([*command, "--json"], capture_output=True, check=True)
    profile = json.loads(done.stderr)
    assert json.loads(done.stdout)["rows_read"] == 1000
    assert {"open and plan", "read and count", "rank ids", "write shards", "publish"} <= {
        phase["name"] for phase in profile["phases"]
    }
    assert all(0 < phase["busiest_cpu_seconds"] <= phase["cpu_seconds"] for phase in profile["phases"])
    assert 0 <= profile["serial_share"] <= 1
    assert "busiest thread" in subprocess.run(command, capture_output=True, check=True, text=True).stderr
