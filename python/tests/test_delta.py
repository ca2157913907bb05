"""Delta tables as inputs, against `deltalake`'s own reading of them."""

import datetime as dt
import json
import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

import delta_log
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, WriterProperties, write_deltalake

import shardmill

VECTORS = {"delta.enableDeletionVectors": "true"}
COMMAND = [sys.executable, "-m", "shardmill"]


def events(rows, **more):
    rows = list(rows)
    words = [None if row % 11 == 0 else f"w{row * row % 17}-{row // 40}" for row in rows]
    return pa.table({"row": rows, "word": words, "day": [f"0{row % 3}" for row in rows], **more})


def table_rows(table="data"):
    read = QueryBuilder().register("t", DeltaTable(table)).execute("select * from t order by row").read_all()
    return pa.table(read).to_pylist()


def dataset_rows(project):
    return sorted(project.records(), key=lambda record: record["row"])


class Follower:
    """Runs the pipeline after each change."""

    def __init__(self, project):
        self.project = project
        self.ids = {}

    def check(self):
        summary = self.project.run([{"categorify": {"columns": "word"}}])
        vocabulary = pq.read_table("out/categories/unique.word.parquet").to_pylist()
        ids = {entry["word"]: place + 3 for place, entry in enumerate(vocabulary)}
        assert ids.items() >= self.ids.items()
        self.ids = ids
        expected = table_rows()
        counts = {entry["word"]: entry["word_size"] for entry in vocabulary if entry["word_size"]}
        assert counts == Counter(record["word"] for record in expected if record["word"] is not None)
        encoded = [(record["row"], ids.get(record["word"], 1), record["day"]) for record in expected]
        assert [(record["row"], record["word"], record["day"]) for record in dataset_rows(self.project)] == encoded
        return summary


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_each_kind_of_change(project, mapping):
    follower = Follower(project)
    mode = {} if mapping == "none" else {"delta.columnMapping.mode": mapping}
    write_deltalake("data", events(range(60)), partition_by="day", configuration=VECTORS | mode)
    follower.check()
    write_deltalake("data", events(range(60, 90)), mode="append")
    assert follower.check()["rows_read"] == 30
    DeltaTable("data").delete("row % 7 = 0 and row < 60")
    follower.check()
    DeltaTable("data").update(predicate="row between 70 and 75", new_values={"word": "changed"})
    follower.check()
    merge = DeltaTable("data").merge(events(range(85, 100)), "t.row = s.row", source_alias="s", target_alias="t")
    merge.when_matched_update({"word": "'merged'"}).when_not_matched_insert_all().execute()
    follower.check()
    write_deltalake("data", events(range(102, 130, 3)), mode="overwrite", predicate="day = '00'")
    follower.check()
    # `deltalake` neither compacts nor adds columns to a table that has column mapping.
    if mapping == "none":
        assert DeltaTable("data").optimize.compact()["numFilesRemoved"]
        follower.check()

    largest = max(delta_log.live_files("data"), key=lambda file: file["size"])
    delta_log.delete_rows("data", largest, [0, 3, 4])
    follower.check()
    largest = max(delta_log.live_files("data"), key=lambda file: file["size"])
    delta_log.delete_rows("data", largest, [0, 1, 3, 4], inline=True)
    assert follower.check()["files_added"] == 1

    assert DeltaTable("data").vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    DeltaTable("data").create_checkpoint()
    for commit in sorted(Path("data/_delta_log").glob("*.json"))[:-1]:
        commit.unlink()
    assert not follower.check()["committed"]
    kept = DeltaTable("data").version()
    if mapping == "none":
        write_deltalake("data", events(range(200, 210), extra=[1.5] * 10), mode="append", schema_mode="merge")
        with pytest.warns(UserWarning, match="extra"):
            assert follower.check()["rows_read"] == 10
    write_deltalake("data", events(range(210, 220)), mode="append", schema_mode="merge" if mapping == "none" else None)
    follower.check()
    DeltaTable("data").restore(kept)
    follower.check()
    DeltaTable("data").delete()
    follower.check()
    assert project.records() == []


def test_types_and_partition_values_are_the_tables(project):
    moment = dt.datetime(2026, 3, 1, 12, 30, tzinfo=dt.UTC)
    partitions = {
        "text": ["a/b=c %20 ü", "007", None],
        "date": [dt.date(2026, 1, 2), None, dt.date(1969, 1, 1)],
        "time": [moment, moment, None],
        "flag": [True, False, None],
        "small": pa.array([1, None, -3], pa.int16()),
        "price": [Decimal("1.50"), Decimal("2.25"), None],
    }
    nested = {
        "tags": [["a", "b"], [], None],
        "items": [[{"id": 1, "name": "x"}], None, [{"id": None, "name": "y"}]],
        "counts": pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int64())),
        "local": [dt.datetime(2026, 1, 1), None, None],
    }
    for table, mode in [("plain", {}), ("mapped", {"delta.columnMapping.mode": "name"})]:
        rows = pa.table({"row": [0, 1, 2], **partitions, **nested})
        write_deltalake(table, rows, partition_by=list(partitions), configuration=mode)
        project.pipeline["inputs"]["train"] = table
        project.run()
        assert dataset_rows(project) == table_rows(table)
        assert project.rows().schema.field("small").type == pa.int16()


def test_a_renamed_column_is_found_in_old_files(project):
    rows = pa.table({"row": [0, 1], "a": ["a0", "a1"], "b": ["b0", "b1"], "nested": [{"x": 1, "y": 2}] * 2})
    write_deltalake("data", rows, configuration={"delta.columnMapping.mode": "name"})
    project.run()

    def swap(fields):
        fields[1]["name"], fields[2]["name"] = "b", "a"
        inner = fields[3]["type"]["fields"]
        inner[0]["name"], inner[1]["name"] = "y", "x"
        inner.reverse()

    delta_log.edit_schema("data", swap)
    project.run()
    assert dataset_rows(project) == table_rows()
    assert dataset_rows(project)[0] == {"row": 0, "a": "b0", "b": "a0", "nested": {"x": 2, "y": 1}}


def test_deleted_rows_leave_large_files_alike_on_threads_and_in_a_cluster(project):
    properties = WriterProperties(max_row_group_size=300_000)
    write_deltalake("data", pa.table({"row": range(700_000)}), configuration=VECTORS, writer_properties=properties)
    [file] = delta_log.live_files("data")
    deleted = {*range(0, 700_000, 97), *range(149_990, 150_010), *range(299_000, 301_000), 699_999}
    delta_log.delete_rows("data", file, deleted)
    expected = [record["row"] for record in pq.read_table(Path("data", file["path"])).to_pylist()]
    expected = [row for place, row in enumerate(expected) if place not in deleted]
    project.run(workers=3)
    assert project.rows()["row"].to_pylist() == expected

    shutil.rmtree("out")
    Path("pipeline.json").write_text(json.dumps(project.pipeline))
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        hosts = ",".join(f"127.0.0.1:{own.getsockname()[1]}" for own in (first, second))
    environment = {**os.environ, "SHARDMILL_CLUSTER_KEY": "a secret"}
    command = [*COMMAND, "run", "pipeline.json", "--hosts", hosts, "--process"]
    processes = [subprocess.Popen([*command, process], env=environment) for process in "01"]
    assert [process.wait() for process in processes] == [0, 0]
    assert project.rows()["row"].to_pylist() == expected


def test_filters_and_windows_go_by_the_log(project):
    write_deltalake("data", events(range(30)), partition_by="day", configuration={"delta.columnMapping.mode": "name"})
    project.pipeline["inputs"]["train"] = {"path": "data", "filters": "day = '01'", "ready": "_SUCCESS"}
    assert project.run()["rows_read"] == 10
    project.pipeline["inputs"]["train"] = {"path": "data", "window": {"partition": "day", "last": 2}}
    project.run()
    assert {record["day"] for record in project.records()} == {"01", "02"}


def test_compacted_files_are_not_kept_as_missing(project):
    for rows in [range(5), range(5, 10)]:
        write_deltalake("data", events(rows), mode="append")
    project.pipeline["inputs"]["train"] = {"path": "data", "on_missing": "keep"}
    for _ in range(2):
        with pytest.warns(UserWarning, match="does not apply"):
            project.run()
        assert dataset_rows(project) == table_rows()
        DeltaTable("data").optimize.compact()
        DeltaTable("data").vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)


def test_a_table_in_a_bucket_is_the_same_table(project, bucket):
    write_deltalake("data", events(range(30)), partition_by="day", configuration=VECTORS)
    DeltaTable("data").create_checkpoint()
    project.run()
    bucket.upload("data", "raw data/100%/")
    project.pipeline["inputs"]["train"] = f"{bucket.url}/raw data/100%"
    assert project.run()["rows_read"] == 0
    delta_log.delete_rows("data", delta_log.live_files("data")[0], [1, 2])
    bucket.upload("data", "raw data/100%/")
    assert project.run()["rows_read"] == 8
    assert dataset_rows(project) == table_rows()


def test_a_watch_follows_the_log(project):
    write_deltalake("data", events(range(10)))
    Path("pipeline.json").write_text(json.dumps(project.pipeline))
    with subprocess.Popen([*COMMAND, "watch", "pipeline.json", "--json"], stdout=subprocess.PIPE) as watch:
        try:
            assert json.loads(watch.stdout.readline())["rows_written"] == 10
            pq.write_table(events(range(50, 60)), "data/never-committed.parquet")
            DeltaTable("data").delete("row < 3")
            assert json.loads(watch.stdout.readline())["rows_written"] == 7
        finally:
            watch.terminate()
    assert dataset_rows(project) == table_rows()


def test_a_table_serves_a_join(project):
    write_deltalake("sizes", pa.table({"row": [0, 1, 2], "size": [5, 6, 7]}))
    DeltaTable("sizes").delete("row = 1")
    project.write("data/0", {"row": [0, 1]})
    project.run([{"join_external": {"path": "sizes", "on": "row"}}])
    assert project.rows()["size"].to_pylist() == [5, None]


def needs(*features):
    own = {"readerFeatures": features, "writerFeatures": features}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **own}}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda: delta_log.commit("data", needs("timeTravelling")), "does not support.*timeTravelling"),
        (lambda: delta_log.commit("data", needs("catalogManaged")), "does not support.*catalogManaged"),
        (lambda: delta_log.commit("data", {"protocol": {"minReaderVersion": 9, "minWriterVersion": 9}}), "support.*9"),
        (lambda: Path(f"data/_delta_log/{2:020}.json").write_text('{"add": {"pa'), "damaged"),
        (lambda: Path(f"data/_delta_log/{3:020}.json").write_text("{}"), "version 2"),
        (lambda: [path.unlink() for path in Path("data/_delta_log").iterdir()], "no commit"),
        (lambda: delta_log.delete_rows("data", delta_log.live_files("data")[0], [99]), "a row that it does not have"),
    ],
)
def test_what_cannot_be_read_is_named_and_changes_nothing(project, damage, words):
    for rows in [range(5), range(5, 10)]:
        write_deltalake("data", events(rows), mode="append", configuration=VECTORS)
    project.run()
    before = project.manifest()
    damage()
    with pytest.raises(shardmill.ShardmillError, match=f"data.*{words}"):
        project.run()
    assert project.manifest() == before


def test_a_bad_file_is_skipped_until_the_log_replaces_it(project):
    for rows in [range(5), range(5, 10)]:
        write_deltalake("data", events(rows), mode="append")
    bad = delta_log.live_files("data")[0]
    Path("data", bad["path"]).write_bytes(bytes(bad["size"]))
    project.pipeline["inputs"]["train"] = {"path": "data", "on_bad_file": "skip"}
    with pytest.warns(UserWarning, match="skipped"):
        assert project.run()["files_skipped"] == 1
    assert [record["row"] for record in dataset_rows(project)] == [5, 6, 7, 8, 9]
    delta_log.commit("data", {"remove": {"path": bad["path"], "dataChange": True}})
    assert project.run()["files_skipped"] == 0


def test_a_table_that_cannot_be_used_says_why(project):
    write_deltalake("data", events(range(9)))
    assert b'"row_groups":1' in subprocess.check_output([*COMMAND, "inspect", "data", "--json"])
    shutil.copytree("data", "a%20b")
    shutil.copytree("data", "emptied")
    DeltaTable("emptied").delete()
    Path("data", delta_log.live_files("data")[0]["path"]).unlink()
    for path, words in [("a%20b", "hexadecimal"), ("emptied", "no rows"), ("data", "vacuumed")]:
        project.pipeline["inputs"]["train"] = path
        with pytest.raises(shardmill.ShardmillError, match=words):
            project.run()


def test_a_part_of_a_table_is_refused(project):
    write_deltalake("data", events(range(9)), partition_by="day")
    for path in ["data/day=01", "data/*/*.parquet", "."]:
        project.pipeline["inputs"]["train"] = path
        with pytest.raises(shardmill.ShardmillError, match="Delta table.*name that folder"):
            project.run()
