"""Functions as steps."""

import pickle
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import shardmill


def shout(batch, end=""):
    words = batch["word"].to_pylist()
    return {"loud": [word.upper() + end for word in words], "length": [len(word) for word in words]}


def run(project, pipeline_steps, command=shardmill.run, **keywords):
    project.pipeline["steps"] = pipeline_steps
    return command(project.pipeline, **keywords)


@pytest.fixture
def words(project):
    project.write("data/0", {"word": ["a", "bb", "a"], "n": [1, 2, 3]})
    return project


def test_a_function_adds_columns_that_later_steps_use_and_that_are_served_alike(words):
    steps = {"shout": shout}
    pipeline = [{"shout": {"columns": "word", "end": "!"}}, {"categorify": {"columns": "loud"}}]
    run(words, pipeline, shardmill.fit, steps=steps)
    run(words, pipeline, steps=steps)
    words.write("data/1", {"word": ["ccc", "a"], "n": [4, 5]})
    assert run(words, pipeline, steps=steps, workers=3)["rows_read"] == 2
    rows = words.rows()
    assert rows.select(["loud", "length"]).to_pydict() == {"loud": [3, 4, 3, 5, 3], "length": [1, 2, 1, 3, 1]}

    shardmill.export("out", "exported", steps=steps)
    for folder in ("out", "exported"):
        encoder = pickle.loads(pickle.dumps(shardmill.Encoder(folder, steps=steps)))
        assert encoder.decode("loud", [5]) == ["CCC!"]
        assert encoder.encode({"word": "ccc", "n": 4}) == rows.to_pylist()[3]
        assert encoder.transform(rows.select(["word", "n"])) == rows


@pytest.mark.parametrize(
    "function",
    [
        lambda batch: {"twice": pc.multiply(batch["n"], 2)},
        lambda batch: {"twice": batch["n"].to_numpy() * 2},
        lambda batch: pc.multiply(batch["n"], 2),
        lambda batch: batch.append_column("twice", pc.multiply(batch["n"], 2)),
        lambda batch: pa.table(
            {"twice": pa.chunked_array([[2], [2 * n for n in batch["n"].to_pylist()[1:]]], pa.int64())}
        ),
        lambda batch: pd.DataFrame({"twice": batch.to_pandas()["n"] * 2}).set_axis(batch["word"].to_pylist()),
        lambda batch: batch.to_pandas()["n"] * 2,
        lambda batch: pl.from_arrow(batch).select(twice=pl.col("n") * 2),
    ],
)
def test_a_function_may_return_any_kind_of_table_or_column(words, function):
    run(words, ["twice"], steps={"twice": function})
    assert words.rows().to_pydict() == {"word": ["a", "bb", "a"], "n": [1, 2, 3], "twice": [2, 4, 6]}


def test_a_function_sees_only_rows_and_values_such_as_the_steps_before_it_give(project):
    project.write("data/0", {"word": [None], "n": [0.0]})
    project.write("data/1", {"word": ["a", "b", "bad"], "n": [1.0, 3.0, -1.0]})
    project.pipeline["inputs"]["train"] = {"path": "data/", "filters": "n >= 0"}
    before = [{"dropna": {"columns": "word"}}, {"categorify": {"columns": "word"}}, {"normalize": {"columns": "n"}}]
    before.append({"join_groupby": {"columns": "word", "stats": "count"}})

    def total(batch):
        assert 0 < batch.num_rows <= 2
        return {"n": [sum(row.values()) for row in batch.to_pylist()]}

    run(project, [*before, {"total": {}}], steps={"total": total})
    assert project.rows()["n"].to_pylist() == pytest.approx([4 - 0.5**0.5, 5 + 0.5**0.5])


@pytest.mark.parametrize("commits", [1, 2])
def test_a_column_that_starts_with_nulls_takes_its_type_from_later_rows(project, commits):
    steps = {"half": lambda batch: [n / 2 if n else None for n in batch["n"].to_pylist()]}
    pipeline = ["half", {"copy": {"columns": "half", "name": "id"}}, {"categorify": {"columns": "id"}}]
    project.write("data/0", {"n": [0]})
    if commits == 2:
        run(project, pipeline, steps=steps)
    project.write("data/1", {"n": [2]})
    run(project, pipeline, steps=steps)
    assert project.rows()["id"].to_pylist() == [1, 3]
    assert project.rows()["half"].to_pylist() == [None, 1.0]


def test_a_version_is_an_edit(words):
    def adding(amount, version):
        return {"add": shardmill.step(version=version)(lambda batch: {"m": pc.add(batch["n"], amount)})}

    run(words, [{"add": {}}], steps=adding(1, version=1))
    assert not run(words, [{"add": {}}], steps=adding(1, version=1))["committed"]
    run(words, [{"add": {}}], steps=adding(0.5, version=2))
    assert words.rows()["m"].to_pylist() == [1.5, 2.5, 3.5]
    with pytest.raises(shardmill.UsageError, match="version 2 of the step `add`, and this program has version 1"):
        shardmill.Encoder("out", steps=adding(1, version=1))
    run(words, [{"add": {"version": 3}}, {"categorify": {"columns": "m"}}], steps=adding(7, version=2))
    assert words.rows()["m"].to_pylist() == [3, 4, 5]
    with pytest.raises(shardmill.UsageError, match="--rebuild"):
        run(words, [{"add": {"version": 4}}, {"categorify": {"columns": "m"}}], steps=adding(8, version=2))


def fussy(batch):
    return {"inverse": [1 / n for n in batch["n"].to_pylist()]}


@pytest.mark.parametrize("is_first_commit", [True, False])
def test_an_exception_names_the_step_and_the_file_keeps_its_traceback_and_commits_nothing(project, is_first_commit):
    project.pipeline["inputs"]["train"] = {"path": "data/", "on_bad_file": "skip"}
    if not is_first_commit:
        project.write("data/0", {"n": [1]})
        run(project, [{"fussy": {}}], steps={"fussy": fussy})
    before = {path: path.read_bytes() for path in Path("out").glob("manifest.json")}
    project.write("data/1", {"n": [2, 0]})
    with pytest.raises(shardmill.ShardmillError, match=r"data/1.parquet.*`fussy`.*ZeroDivisionError") as caught:
        run(project, [{"fussy": {}}], steps={"fussy": fussy})
    assert (caught.value.step, caught.value.file) == ("fussy", "data/1.parquet")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert "1 / n for n in" in "".join(traceback.format_exception(caught.value))
    assert {path: path.read_bytes() for path in Path("out").glob("manifest.json")} == before


def test_an_exception_while_serving_is_the_cause_and_ctrl_c_stays_itself(words):
    run(words, [{"fussy": {}}], steps={"fussy": fussy})
    with pytest.raises(shardmill.ShardmillError, match="`fussy`") as caught:
        shardmill.Encoder("out", steps={"fussy": fussy}).encode({"n": 0})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)

    def interrupted(batch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shardmill.Encoder("out", steps={"fussy": interrupted}).encode({"n": 0})


def test_an_input_error_makes_the_file_bad(project):
    def checked(batch):
        if pc.min(batch["n"]).as_py() < 0:
            raise shardmill.InputError("it has a negative n")
        return batch["n"]

    project.pipeline["inputs"]["train"] = {"path": "data/", "on_bad_file": "skip"}
    for name, n in enumerate([-1, 1, -2]):
        project.write(f"data/{name}", {"n": [n]})
    with pytest.warns(shardmill.ShardmillWarning, match="negative n"):
        run(project, [{"checked": {}}], steps={"checked": checked})
    assert project.rows()["checked"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda batch: None, "returned nothing"),
        (lambda batch: {}, "gave no column"),
        (lambda batch: {"m": [1] * 5}, "gave 5 values for 1 rows"),
        (lambda batch: {f"m{batch['n'][0]}": [1]}, "gave `m2`, where it first gave `m1`"),
        (lambda batch: {"m": [1 if batch["n"][0].as_py() == 1 else 0.5]}, "`m` as float64, where it first gave int64"),
    ],
)
def test_a_result_that_cannot_be_used_is_an_error(project, function, words):
    project.write("data/1", {"n": [1]})
    project.write("data/2", {"n": [2]})
    with pytest.raises(shardmill.UsageError, match=words):
        run(project, [{"own": {}}], steps={"own": function})


def test_a_step_that_is_not_registered_is_an_error_that_names_it(words):
    with pytest.raises(shardmill.UsageError, match="unknown step `shout`"):
        run(words, [{"shout": {}}])
    with pytest.raises(shardmill.UsageError, match="unknown step `shout`"):
        run(words, ["shout"])
    run(words, [{"shout": None}], steps={"shout": shout})
    run(words, ["shout"], steps={"shout": shout})
    with pytest.raises(shardmill.UsageError, match="`shout` is not registered"):
        shardmill.Encoder("out")
    assert sum(len(batch["n"]) for batch in shardmill.batches("out", "train", 2)) == 3
    with pytest.raises(shardmill.UsageError, match="maps 'shout' to a str"):
        run(words, [], steps={"shout": "module.shout"})


def test_a_watch_runs_the_function_on_files_as_they_arrive(words):
    stop = threading.Event()
    rows = []

    def on_commit(summary):
        rows.append(summary["rows_read"])
        if len(rows) == 1:
            words.write("staged/1", {"word": ["ccc"], "n": [4]})
            Path("staged/1.parquet").rename("data/1.parquet")
        else:
            stop.set()

    run(words, [{"shout": {}}], shardmill.watch, steps={"shout": shout}, on_commit=on_commit, stop=stop, interval=0.01)
    assert rows == [3, 1]
    assert words.rows()["loud"].to_pylist() == ["A", "BB", "A", "CCC"]

    words.write("data/2", {"word": pa.array([None], pa.string()), "n": [5]})
    with pytest.raises(shardmill.UsageError, match=r"data/2.parquet.*AttributeError"):
        run(words, [{"shout": {}}], shardmill.watch, steps={"shout": shout})


def test_the_interpreter_ends_cleanly_while_a_daemon_thread_is_in_a_step(words):
    words.pipeline["steps"] = [{"slow": {}}]
    script = f"""
import threading, time, shardmill
started = threading.Event()
def slow(batch):
    started.set()
    time.sleep(0.2)
    return batch["n"]
threading.Thread(target=lambda: shardmill.watch({words.pipeline!r}, steps={{"slow": slow}}), daemon=True).start()
started.wait()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, "")
