"""`exclude`: the rows leave, and no file of the output keeps the value."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardmill

GONE = "alice@example.org"
USERS = [GONE, "bob@example.org", "carol@example.org"]
HISTORY = {"key": "user", "time": "time", "features": {"seen": {"stat": "count"}}}


def write_day(project, day, folder="data"):
    times = range(10 * day, 10 * day + 6)
    users = [USERS[time % 3] for time in times]
    project.write(f"{folder}/{day}", {"time": times, "user": users, "item": [time % 4 for time in times]})


def start(project, steps, **output):
    Path("erased").mkdir()
    project.pipeline["inputs"]["train"] = {"path": "data", "exclude": {"column": "user", "path": "erased"}}
    for day in range(2):
        write_day(project, day)
        project.run(steps, output={"retain": "0s", **output})


def erase(project, **flags):
    Path("erased/today.csv").write_text(f"user\n{GONE}\n")
    return project.run(**flags)


def decompressed(path):
    """Only Parquet is compressed. A dictionary's page is read whole, with any value that no row has."""
    content = path.read_bytes()
    if not content.startswith(b"PAR1") or path.name.endswith("_metadata"):
        return content
    names = pq.read_schema(io.BytesIO(content)).names
    table = pq.read_table(io.BytesIO(content), read_dictionary=names)
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return content + sink.getvalue()


def traces(value=GONE):
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    return [str(path) for path in files if value.lower().encode() in decompressed(path).lower()]


@pytest.mark.filterwarnings("ignore::shardmill.ShardmillWarning")
@pytest.mark.parametrize(
    "steps",
    [
        [],
        [{"categorify": {"columns": ["user", "item"]}}],
        [{"categorify": {"columns": ["item", "user"], "single_table": True, "max_size": 20}}],
        [{"categorify": {"columns": "user", "freq_threshold": 100}}],
        [{"categorify": {"columns": [["user", "item"]], "encode_type": "combo"}}],
        [{"derive": {"user": "upper(user)"}}, {"categorify": {"columns": "user"}}],
        [{"join_groupby": {"columns": "user", "cont_cols": "item", "stats": ["mean"]}}],
        [{"target_encode": {"columns": [["user", "item"]], "target": "time"}}],
        [{"history": HISTORY}],
        [{"history": {**HISTORY, "events": {"path": "events", "key": "who"}}}],
        [{"categorify": {"columns": "item"}}, {"sequence": {"key": "user", "time": "time"}}],
        [{"join_external": {"path": "people.parquet", "on": "user", "on_ext": "who"}}],
    ],
)
def test_no_file_keeps_a_trace(project, steps):
    project.write("people", {"who": USERS, "age": [1, 2, 3]})
    project.write("events/0", {"who": USERS, "time": [0, 0, 0]})
    start(project, steps)
    assert traces()
    rows = project.rows().num_rows
    erase(project)
    assert traces() == [] and traces(USERS[1])
    assert project.rows().num_rows == rows * 2 // 3


def test_no_other_id_moves_and_the_value_stays_out_without_its_list(project):
    start(project, [{"categorify": {"columns": ["user", "item"]}}])
    encoder = shardmill.Encoder("out")
    before = encoder.decode("user", [3, 4, 5])
    assert "erase" in " ".join(erase(project, dry_run=True)["dry_run"])
    assert erase(project)["rows_removed"] == 4
    Path("erased/today.csv").unlink()
    write_day(project, 2)
    assert project.run()["rows_written"] == 4
    shardmill.export("out", "export")
    assert encoder.refresh(ids_only=True)
    for served in [encoder, shardmill.Encoder("export")]:
        assert served.decode("user", [3, 4, 5]) == [None if user == GONE else user for user in before]
        assert served.encode({"user": GONE})["user"] == 2
        assert (served.reassigned("user", 2), served.reassigned("item", 2)) == ([3 + before.index(GONE)], [])
    project.run(rebuild=True)
    assert traces() == []


@pytest.mark.filterwarnings("ignore:.*no row out")
def test_a_value_with_no_row_left_and_a_step_that_has_gone_lose_it_too(project):
    start(project, [{"categorify": {"columns": ["user", "item"]}}])
    project.write("data/0", {"time": [0], "user": [USERS[1]], "item": [0]})
    Path("data/1.parquet").unlink()
    project.run([])
    assert traces()
    erase(project)
    assert traces() == []
    project.run([{"categorify": {"columns": ["user", "item"]}}])
    assert shardmill.Encoder("out").decode("user", [3, 4, 5]) == [None, *USERS[1:]]


def test_status_names_a_tag_that_still_holds_it(project):
    start(project, [{"categorify": {"columns": "user"}}])
    shardmill.tag("out", "shipped")
    erase(project)
    assert all(path.startswith("out/_state/tagged/") for path in traces()) and traces()
    assert "`shipped`" in shardmill.status("out")["findings"][-1]["problem"]
    shardmill.delete_tag("out", "shipped")
    project.run()
    assert traces() == []


def test_it_is_refused_while_a_file_that_is_kept_has_gone(project):
    start(project, [])
    project.pipeline["inputs"]["train"]["on_missing"] = "keep"
    Path("data/0.parquet").unlink()
    with pytest.raises(shardmill.OutputError, match=r"data/0\.parquet.*missing"):
        erase(project)
    with pytest.raises(shardmill.OutputError, match="`fit` would leave"):
        shardmill.fit(project.pipeline)
    assert erase(project, drop_missing=True)["committed"] and traces() == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.csv", "user\n7\n"),
        ("list.csv", "\ufeffUser;reason\r\n007;asked\r\n\r\n"),
        ("list.txt", "user\n7.0"),
        ("list.jsonl", '{"user": "7"}\n{"user": null}\n'),
    ],
)
def test_a_list_may_spell_a_number_in_any_way(project, name, content):
    project.write("data/0", {"user": [6, 7, 77, None]})
    Path(name).write_bytes(content.encode())
    project.pipeline["inputs"]["train"] = {"path": "data", "exclude": {"column": "user", "path": name}}
    project.run()
    assert project.rows()["user"].to_pylist() == [6, 77, None]


def test_a_list_that_cannot_be_used_stops_the_run(project):
    write_day(project, 0)
    Path("other.csv").write_text("name,why\nx,y\n")
    Path("bare.csv").write_text(f"{GONE}\n")
    for column, path, words in [
        ("user", "nowhere", "nowhere"),
        ("user", "other.csv", "other.csv.*no column `user`"),
        ("user", "bare.csv", "bare.csv.*header"),
        ("name", "other.csv", "no `name`"),
    ]:
        project.pipeline["inputs"]["train"] = {"path": "data", "exclude": {"column": column, "path": path}}
        with pytest.raises(shardmill.ShardmillError, match=words):
            project.run()


@pytest.mark.filterwarnings("ignore::shardmill.ShardmillWarning")
def test_a_rollback_takes_no_erasure_back_even_if_the_list_is_gone(project):
    start(project, [{"categorify": {"columns": "user"}}], retain="1h")
    erase(project)
    Path("erased/today.csv").unlink()
    shardmill.rollback("out", 1)
    shardmill.rollback("out", 2)
    assert "brought back" in str(shardmill.status("out")["findings"])
    project.run(output={"retain": "0s"})
    assert project.rows().num_rows == 8 and traces() == [] and not project.run()["committed"]


def test_no_record_keeps_the_name_of_an_erased_partition(project):
    start(project, [], partition_by=["user"])
    erase(project)
    assert traces("alice") == [] and not project.run()["committed"]


def test_a_value_that_no_row_has_gets_a_warning(project):
    start(project, [])
    Path("erased/today.csv").write_text(f"user\n{GONE.upper()}\n")
    with pytest.warns(shardmill.ShardmillWarning, match="no row out"):
        project.run()
