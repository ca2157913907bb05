"""`sequence`: its types, its commits, its mistakes and its serving. `test_sequence_model` has the random histories."""

import json
import pickle
import re
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardmill

CORE = {"user": 5, "item": 5}


def sequence(**options):
    return {"sequence": {"key": "user", "time": "time", "columns": "item"} | options}


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "shardmill", *arguments], capture_output=True, text=True)


def random_events(day, count, users=400):
    draw = np.random.default_rng(day)
    return {
        "user": (users * draw.random(count) ** 2).astype(int),
        "time": draw.integers(0, 100, count) + 100 * day,
        "item": (users * draw.random(count) ** 4).astype(int),
    }


def lists(project, split="train", column="item"):
    rows = project.records(split)
    by_user = {row["user"]: row[column] for row in rows}
    assert len(by_user) == len(rows)
    return by_user


def shards(project):
    paths = [shard["path"] for split in project.manifest()["splits"].values() for shard in split["shards"]]
    return {path: Path("out", path).read_bytes() for path in paths}


def test_the_core_and_the_splits_equal_a_loop_in_pandas(project):
    events = pd.DataFrame(random_events(0, 3000))
    project.write("data/0", events)
    project.run([sequence(core=CORE, leave_last=["valid", "test"], max_length=20)])
    rounds = 0
    while not (keep := np.all([events.groupby(n)[n].transform("size") >= 5 for n in CORE], axis=0)).all():
        events, rounds = events[keep], rounds + 1
    assert rounds > 2
    whole = events.sort_values("time", kind="stable").groupby("user")["item"].agg(list)
    for split, end in [("train", -2), ("valid", -1), ("test", None)]:
        assert lists(project, split) == {user: items[:end][-20:] for user, items in whole.items()}


def test_a_chain_that_falls_one_link_at_a_time_and_comes_back_whole(project):
    links = np.arange(3000)
    project.write("data/chain", {"user": np.repeat(links, 2), "time": [0, 1] * 3000, "item": np.arange(1, 6001) // 2})
    with pytest.warns(UserWarning, match=r"`core: \{user: 2, item: 2\}` of `sequence` leaves nothing of 6,000 events"):
        project.run([sequence(core={"user": 2, "item": 2})], workers=2)
    assert "`core: {user: 2, item: 2}`" in project.status()["findings"][0]["problem"]
    project.write("data/ring", {"user": [-1, -1], "time": [0, 1], "item": [3000, 0]})
    assert project.run(workers=3)["rows_written"] == 3001
    assert project.status()["findings"] == []
    project.write("data/ring", {"user": [-1], "time": [0], "item": [3000]})
    with pytest.warns(UserWarning, match="leaves nothing"):
        assert project.run(workers=1)["rows_removed"] == 3001
    assert project.records() == []


def test_a_key_with_very_many_events_leaves_the_core_as_a_whole(project):
    count = 150_000
    project.write("data/0", {"user": [1] * count + [2], "time": range(count + 1), "item": [7, 8, 9] * 50_000 + [5]})
    with pytest.warns(UserWarning, match="leaves nothing"):
        project.run([sequence(core={"user": count + 1, "item": 2}, max_length=2)], memory_limit="1MiB")
    project.write("data/1", {"user": [1], "time": [count], "item": [5]})
    with pytest.warns(UserWarning, match="leaves nothing"):
        project.run()
    project.write("data/2", {"user": [1], "time": [count + 1], "item": [5]})
    project.run()
    assert lists(project) == {1: [5, 5]}


def test_a_min_length_that_leaves_nothing_says_so(project):
    project.write("data/0", {"user": [1, 1, None], "time": [1, 2, 3], "item": [4, 5, 6]})
    with pytest.warns(UserWarning) as warnings:
        project.run([sequence(min_length=3)])
    said = " ".join(str(warning.message) for warning in warnings)
    assert "`min_length: 3` of `sequence` leaves nothing of 2 events" in said
    assert "passed over 1 row whose key or time is null" in said
    with pytest.warns(UserWarning) as warnings:
        project.run([sequence(min_length=2), {"filter": {"where": "user > 1"}}])
    assert any("or a step after it" in str(warning.message) for warning in warnings)


def test_a_day_reads_only_itself_and_status_says_what_it_rewrote(project):
    project.pipeline["inputs"]["train"] = {"path": "data/", "on_missing": "keep"}
    project.write("data/0", random_events(0, 20_000))
    first = project.run([sequence()], {"shuffle": True, "shards": 20})
    before, old = lists(project), shards(project)
    Path("data/0.parquet").unlink()
    project.write("data/1", {"user": [7, 8, 1000], "time": [100] * 3, "item": [1, 2, 3]})
    summary = project.run()
    assert (summary["rows_read"], summary["rows_written"], summary["rows_removed"]) == (3, 3, 2)
    assert lists(project) == before | {7: [*before[7], 1], 8: [*before[8], 2], 1000: [3]}
    rewritten = {path: content for path, content in shards(project).items() if "-r2" in path}
    assert len(old.keys() - shards(project).keys()) == len(rewritten) in (1, 2)
    status = project.status()["sequence"]
    assert (status["shards_rewritten"], status["bytes_rewritten"]) == (
        len(rewritten),
        sum(map(len, rewritten.values())),
    )
    assert status["rows_rewritten"] == sum(pq.read_metadata(f"out/{path}").num_rows for path in rewritten)
    assert re.search(rf"{len(rewritten)} shards?, ", command("status", "out").stdout)
    assert sorted(next(iter(shardmill.batches("out", since=first["version"])))["user"]) == [7, 8, 1000]

    # Neither a later step nor the output needs the files.
    project.run([sequence(), {"derive": {"length": "len(item)"}}], {"compression": "zstd"})
    assert lists(project, column="length") == {user: len(items) for user, items in lists(project).items()}
    assert sum(lists(project, column="length").values()) == 20_003


def test_a_new_session_or_an_event_that_no_row_has_rewrites_nothing(project):
    project.write("data/0", {"user": [1, 1, 1], "time": [10, 11, 12], "item": [1, 2, 3]})
    project.run([sequence(session_gap=5, max_length=2)])
    old = shards(project)
    project.write("data/1", {"user": [1, 1], "time": [9, 18], "item": [0, 4]})
    summary = project.run()
    assert (summary["rows_written"], summary["rows_removed"]) == (1, 0)
    assert old.items() < shards(project).items()
    project.write("data/2", {"user": [1], "time": [15], "item": [9]})
    project.run()
    assert lists(project) == {1: [9, 4]}


def test_runs_are_merged_and_give_the_room_of_removed_files_back(project):
    project.pipeline["output"]["retain"] = "0s"
    for day in range(30):
        project.write(f"data/{day}", random_events(day, 500))
        Path(f"data/{day - 8}.parquet").unlink(missing_ok=True)
        project.run([sequence(columns="time")], workers=1 + day % 3)
        assert len(list(Path("out/_state/packs").glob("*-events-*"))) <= 12
    assert sum(path.stat().st_size for path in Path("out/_state/packs").glob("*-events-*")) < 100_000
    events = pd.concat(pd.DataFrame(random_events(day, 500)) for day in range(22, 30))
    assert lists(project, column="time") == events.groupby("user")["time"].agg(sorted).to_dict()


@pytest.mark.parametrize("options", [{"max_length": 70}, {}, {"session_gap": 0, "core": CORE}])
def test_the_shards_are_the_same_for_any_workers_and_limit(project, options):
    days = [random_events(day, 150_000) for day in range(2)]
    for events in days:
        events["user"][::2] = 0
    found = []
    for flags in [{"workers": 1}, {"workers": 3, "memory_limit": "1MiB"}]:
        shutil.rmtree("out", ignore_errors=True)
        shutil.rmtree("data", ignore_errors=True)
        for day, events in enumerate(days):
            project.write(f"data/{day}", events)
            project.run([sequence(leave_last="test", **options)], {"shuffle": True, "shards": 2}, **flags)
        found.append(shards(project))
    assert found[0] == found[1]
    if "session_gap" not in options:
        events = pd.concat(map(pd.DataFrame, days)).sort_values("time", kind="stable")
        assert lists(project, "test")[0] == list(events["item"][events["user"] == 0])[-options.get("max_length", 0) :]


def test_a_row_that_cannot_fit_the_limit_is_refused_by_its_key(project):
    count = 2_200_000
    project.write("data/0", {"user": np.full(count, 77), "time": np.arange(count), "item": np.zeros(count)})
    with pytest.raises(shardmill.UsageError, match="the key `77` has so many events.*`max_length`"):
        project.run([sequence()], memory_limit="64MiB")
    assert not Path("out/manifest.json").exists()


def test_every_type_comes_back_in_its_list(project):
    columns = {
        "text": ["a", None, "a value of more than 15 bytes"],
        "flag": [True, None, False],
        "small": pa.array([-1, None, 3], pa.int8()),
        "large": pa.array([2**64 - 1, None, 0], pa.uint64()),
        "single": pa.array([-0.5, None, float("inf")], pa.float32()),
        "money": [Decimal("1.50"), None, Decimal("-2.25")],
        "day": [date(1969, 1, 2), None, date(2026, 1, 1)],
        "tags": [["a"], None, []],
        "point": [{"x": 1}, None, {"x": None}],
        "nothing": [None] * 3,
    }
    times = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minutes) for minutes in (0, 30, 61)]
    table = pa.table(columns | {"user": [Decimal("7.5")] * 3, "time": times})
    project.write("data/0", table.take([2, 0]))
    project.run([{"sequence": {"key": "user", "time": "time", "core": {"day": 1}}}])
    project.write("data/1", table.take([1]))
    project.run()
    expected = table.to_pydict() | {"user": Decimal("7.5")}
    assert project.records() == [expected]
    assert shardmill.Encoder("out").transform(table).to_pylist() == [expected]
    project.run([sequence(columns="flag", session_gap="30m")])
    assert [row["flag"] for row in project.records()] == [[True, None], [False]]


def test_an_encoded_key_goes_by_its_raw_values(project):
    project.write("data/0", {"user": ["a", "a", "b", "c", None], "time": [1, 2, 3, 4, 5], "item": list("xxyzz")})
    with pytest.warns(UserWarning, match="1 row whose key or time is null"):
        project.run([{"categorify": {"columns": ["user", "item"], "freq_threshold": 2}}, sequence()])
    assert sorted((row["user"], row["item"]) for row in project.records()) == [(2, [2]), (2, [4]), (3, [3, 3])]
    assert project.rows().schema.types == [pa.int64(), pa.list_(pa.int64())]
    assert project.manifest()["columns"].keys() == {"user", "item"}
    assert [own["out_of_vocabulary_rate"] for own in project.status()["vocabularies"]] == [0.5, 0.2]


def test_steps_before_and_after_it_with_partitions(project):
    steps = [
        {"history": {"key": "user", "time": "time", "features": {"earlier": {"stat": "count"}}}},
        {"filter": {"where": "item <> 0"}},
        sequence(columns=["item", "earlier"]),
        {"filter": {"where": "len(item) > 1"}},
        {"derive": {"target": "item[-1]", "odd": "user % 2"}},
        {"sample": {"fraction": 1}},
        "twice",
    ]
    twice = {"twice": lambda batch: {"twice": [2 * len(items) for items in batch["item"].to_pylist()]}}
    project.pipeline |= {"steps": steps, "output": {"path": "out", "partition_by": "odd"}}
    project.write("data/0", {"user": [1, 1, 1, 2, 3, 3], "time": range(6), "item": [5, 0, 6, 7, 8, 9]})
    shardmill.run(project.pipeline, steps=twice)
    project.write("data/1", {"user": [1, 2], "time": [7, 8], "item": [3, 4]})
    assert shardmill.run(project.pipeline, steps=twice)["rows_removed"] == 1
    rows = sorted(tuple(row.values()) for row in pq.read_table("out/train").to_pylist())
    assert rows == [(1, [5, 6, 3], [0, 2, 3], 3, 6, 1), (2, [7, 4], [0, 1], 4, 4, 0), (3, [8, 9], [0, 1], 9, 4, 1)]
    row = shardmill.Encoder("out", steps=twice).encode([{"user": 4, "time": 1, "item": 5}])
    assert row == {"user": 4, "item": [5], "earlier": [0], "target": 5, "odd": 0, "twice": 2}


def test_every_format_with_lists_loses_a_changed_row(project):
    project.write("data/0", {"user": [1, 2], "time": [1, 2], "item": ["first", "second"]})
    project.run([sequence()], {"format": ["parquet", "tfrecord", "array_record"]})
    project.write("data/1", {"user": [1], "time": [3], "item": ["third"]})
    project.run()
    listed = project.manifest()["splits"]["train"]["shards"]
    assert [shard["rows"] for shard in listed] == [1] * 6
    old, new = (Path("out", shard["path"]).read_bytes() for shard in listed if shard["format"] == "tfrecord")
    assert b"second" in old and b"first" not in old
    assert b"\n\x05first\n\x05third" in new


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"steps": [sequence(), {"categorify": {"columns": "item"}}]}, "`categorify` is fitted.*move it before"),
        ({"steps": [sequence(), {"normalize": {"columns": "user"}}]}, "`normalize` is fitted"),
        ({"steps": [sequence(), {"filter": {"where": "text = 'a'"}}]}, "`sequence` leaves `text` out"),
        ({"steps": [sequence()], "output": {"path": "out", "labels": "text"}}, "`sequence` leaves `text` out"),
        ({"steps": [sequence(), sequence()]}, "only one `sequence`"),
        (
            {"inputs": {"train": "data/", "test": "data/"}, "steps": [sequence(leave_last=["test"])]},
            "`test`, but there",
        ),
        ({"steps": [sequence(leave_last=["test", "test"])]}, "adds a split `test`, but there is one already"),
        ({"steps": [sequence(leave_last="train")]}, "adds a split `train`"),
        ({"steps": [sequence(leave_last=2)]}, "the names of new splits"),
        ({"steps": [sequence(leave_last="../x")]}, "cannot name a split"),
        ({"steps": [sequence(core=5)]}, "such as `{user: 5, item: 5}`"),
        ({"steps": [sequence(core={"items": 5})]}, "no column `items`.*`item`"),
        ({"steps": [sequence(session_gap="30m")]}, "is a duration, but column `time` has numbers"),
        ({"steps": [sequence(time="text")]}, "`time` must be timestamps, dates or numbers"),
        ({"steps": [sequence(max_length=0)]}, "`max_length`"),
        ({"steps": [sequence(columns="user")]}, "no list"),
        ({"steps": [sequence()], "output": {"path": "out", "key": "user"}}, "`sequence` makes new ones"),
        ({"steps": [sequence()], "output": {"path": "out", "format": "npy", "labels": "item"}}, "one number for each"),
    ],
)
def test_a_mistake_is_refused_with_status_2(project, change, said):
    project.write("data/0", {"user": [1], "time": [1], "item": [1], "text": ["a"]})
    Path("pipeline.json").write_text(json.dumps(project.pipeline | change))
    done = command("run", "pipeline.json")
    assert done.returncode == 2 and re.search(said, done.stderr, re.DOTALL), done.stderr


def test_every_way_of_serving_gives_the_rows_of_the_test_split(project):
    events = pa.table(random_events(0, 3000))
    project.write("data/0", events)
    steps = [{"categorify": {"columns": "item"}}, sequence(core=CORE, leave_last=["valid", "test"], max_length=9)]
    project.run(steps)
    expected = lists(project, "test")
    assert command("transform", "out", "data/", "-o", "again").returncode == 0
    shardmill.export("out", "export")
    encoder = shardmill.Encoder("export")
    in_batches = pa.Table.from_batches(events.to_batches(100))
    served = [pq.read_table("again"), encoder.transform(in_batches), encoder.transform(pl.DataFrame(events)).to_arrow()]
    for table in served:
        assert {row["user"]: row["item"] for row in table.to_pylist()} == expected
    own = events.to_pandas().query("user == 3")
    for given in [own, own.to_dict("records"), pa.Table.from_pandas(own), pl.from_pandas(own)]:
        assert encoder.encode(given) == {"user": 3, "item": expected[3]}
    assert encoder.encode({"user": 9999, "time": 1, "item": 9999}) == {"user": 9999, "item": []}
    assert encoder.encode([]) == {"user": None, "item": []}
    with pytest.raises(shardmill.InputError, match="more than one `user`"):
        encoder.encode(events)
    with pytest.raises(shardmill.InputError, match="no column `time`"):
        encoder.encode([{"user": 1, "item": 1}])


@pytest.mark.parametrize("key", [["user", "visit"], "copy"])
def test_a_core_on_a_part_or_a_copy_of_the_key_serves_new_users_and_exports_none(project, key):
    project.write("data/0", {"user": ["secret"] * 2 + ["rare"], "visit": [1, 2, 3], "time": [1, 2, 3], "item": [4] * 3})
    project.run([{"derive": {"copy": "user"}}, sequence(key=key, core={"user": 2, "item": 2})])
    assert sum(len(row["item"]) for row in project.records()) == 2
    shardmill.export("out", "export")
    assert not any(b"secret" in path.read_bytes() for path in Path("export").rglob("*") if path.is_file())
    events = {"user": ["new"] * 2, "visit": [1, 1], "time": [1, 2], "item": [4, 5]}
    assert shardmill.Encoder("export").encode(events)["item"] == [4]


def test_a_label_may_be_absent_from_the_events(project):
    events = {"user": [1, 1], "time": [1, 2], "item": [4, 5]}
    project.write("data/0", events | {"rating": [1.0, 2.0]})
    later = {"filter": {"where": "rating[1] > 0"}}
    project.run([sequence(columns=["item", "rating"]), later], {"labels": "rating"})
    encoder = shardmill.Encoder("out")
    assert encoder.transform(pa.table(events))["item"].to_pylist() == [[4, 5]]
    assert encoder.encode(events) == {"user": 1, "item": [4, 5], "rating": [None, None]}
    with pytest.raises(shardmill.InputError, match="the events have no column `item`"):
        encoder.encode([{"user": 1, "time": 1, "rating": 1}])


def test_an_edit_moves_no_later_hash(project):
    project.write("data/0", {"user": [1] * 3, "time": [1, 2, 3], "item": [4, 5, 6]})
    hashed = {"hash_bucket": {"columns": ["item", "user"], "num_buckets": 1000}}
    project.run([sequence(), hashed])
    ((user, items),) = lists(project).items()
    project.run([sequence(max_length=2), hashed])
    assert lists(project) == {user: items[1:]}
    with pytest.raises(shardmill.UsageError, match="published ids"):
        project.run([{"derive": {"item": "item + 1"}}, sequence(max_length=2), hashed])


@pytest.mark.parametrize(
    ("value", "later", "output"),
    [(1000, [{"cast": {"columns": "item", "dtype": "int8"}}], {}), (None, [], {"format": "tfrecord"})],
)
def test_a_row_that_fails_later_is_named_by_its_key(project, value, later, output):
    project.write("data/0", {"user": range(50), "time": range(50), "item": range(50)})
    project.run([sequence(), *later], output)
    project.write("data/1", {"user": range(50), "time": [60] * 50, "item": [1] * 37 + [value] + [1] * 12})
    with pytest.raises(shardmill.InputError, match="the sequence whose `user` is `37`.*`item`.*before `sequence`"):
        project.run()
    assert project.manifest()["version"] == 1


def test_the_statistics_count_rows_and_not_events(project):
    project.write("data/0", {"user": [1, 1, 1, 2], "time": [1, 2, 3, 4], "item": [4, 5, 6, 7]})
    project.run([sequence(leave_last=["test"])])
    splits = json.loads(Path("out/stats.json").read_text())["splits"]
    assert {name: split["rows"] for name, split in splits.items()} == {"train": 2, "test": 1}


def test_a_core_that_outgrows_the_limit_warns(project):
    count = 400_000
    project.write("data/0", {"user": np.arange(count) % 100, "time": np.arange(count), "item": np.arange(count)})
    with pytest.warns(UserWarning) as warnings:
        project.run([sequence(core={"item": 2})], memory_limit="32MiB")
    assert any("over the memory limit" in str(warning.message) for warning in warnings)


def test_batches_pad_lists_on_either_side(project):
    project.write("data/0", {"x": [[1, 2, 3, 4], [], [5], None], "text": [["a"], [], [], []], "n": range(4)})
    project.run()
    (left,) = pickle.loads(pickle.dumps(shardmill.batches("out", pad=3)))
    assert left.keys() == {"x", "x__lengths", "text", "text__lengths", "n"}
    assert left["x"].tolist() == [[2, 3, 4], [0, 0, 0], [0, 0, 5], [0, 0, 0]] and left["x"].dtype == np.int64
    assert left["x__lengths"].tolist() == [3, 0, 1, 0]
    assert left["text"][0].tolist() == [None, None, "a"]
    (right,) = shardmill.batches("out", pad={"x": 5}, pad_side="right")
    assert right["x"].tolist() == [[1, 2, 3, 4, 0], [0] * 5, [5, 0, 0, 0, 0], [0] * 5]
    assert right["text__offsets"].tolist() == [0, 1, 1, 1, 1]
    for wrong in [{"pad": 0}, {"pad": True}, {"pad": 2**40}, {"pad": {"n": 3}}, {"pad": 3, "pad_side": "top"}]:
        with pytest.raises(shardmill.UsageError, match="`pad"):
            shardmill.batches("out", **wrong)


def test_the_example_learns_what_follows_an_item(tmp_path):
    draw = np.random.default_rng(0)
    lines = [
        f"{user},{(first + step) % 200},{step}"
        for user, first in enumerate(draw.integers(0, 200, 400))
        for step in range(12)
    ]
    (tmp_path / "ratings.csv").write_text("\n".join(["userId,movieId,timestamp", *lines]))
    example = Path(__file__).parents[2] / "examples/next_item.py"
    done = subprocess.run(
        [sys.executable, example, tmp_path / "ratings.csv"], capture_output=True, text=True, check=True
    )
    popular, model = map(float, re.findall(r"on test (\S+)", done.stdout))
    assert popular < 0.2 and model > 0.9
