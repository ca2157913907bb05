"""`history`: its types, its own inputs, its mistakes and its serving. `test_history_model` has the random histories."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import shardmill

COUNT = {"n": {"stat": "count"}}


def history(features=COUNT, **options):
    return {"history": {"key": "user", "time": "time", "features": features} | options}


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "shardmill", *arguments], capture_output=True, text=True)


def random_events(seed, count, users=40):
    draw = np.random.default_rng(seed)
    return {
        "row": np.arange(count) + seed * count,
        "user": draw.integers(0, users, count),
        "time": pa.array(draw.integers(0, 2000, count) * 3600, pa.timestamp("s")),
        "x": pa.array(draw.integers(-50, 50, count), mask=draw.random(count) < 0.1),
    }


def test_features_equal_duckdbs_windows_and_asof_join(project):
    project.write("data/0", random_events(0, 5000))
    project.write(
        "prices/0",
        {
            "id": range(40),
            "since": pa.array([day * 86400_000 for day in range(40)], pa.timestamp("ms")),
            "p": range(40),
        },
    )
    project.write(
        "prices/1",
        {"id": range(30), "since": pa.array([45 * 86400_000] * 30, pa.timestamp("ms")), "p": range(100, 130)},
    )
    stats = {
        "count": "count(x)",
        "sum": "sum(x)",
        "mean": "avg(x)",
        "min": "min(x)",
        "max": "max(x)",
        "distinct": "count(distinct x)",
    }
    features = {f"{stat}_x": {"stat": stat, "of": "x", "window": "7d", "delay": "90m"} for stat in stats}
    events = {"path": "prices/", "key": "id", "time": "since"}
    project.run([history(features), history({"p": {"stat": "last", "of": "p"}}, events=events, inclusive=True)])
    expected = duckdb.sql(f"""
        select {", ".join(f"{sql} over week" for sql in stats.values())}, p
        from 'data/0.parquet' asof left join 'prices/*.parquet' on user = id and time >= since
        window week as (partition by user order by time
            range between interval 10170 minutes preceding and interval 91 minutes preceding)
        order by row""").fetchall()
    assert [
        tuple(row.values()) for row in project.rows().drop_columns(["row", "user", "time", "x"]).to_pylist()
    ] == expected


def test_one_large_key_gives_the_same_under_any_limit_and_over_many_commits(project):
    """Its events take pages, its windows spill, and the small runs of the later commits are merged."""
    features = {
        "week": {"stat": "sum", "of": "x", "window": 30_000, "delay": 9_000},
        "least": {"stat": "min", "of": "time", "window": 50_000},
        "rows": {"stat": "distinct", "of": "time"},
        "recent": {"stat": "list", "of": "time", "last": 2},
    }
    ends = [80_000, 80_010, 80_020, 80_030, 80_040, 80_050]
    for number, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        project.write(
            f"data/{number}",
            {"user": np.zeros(end - start, int), "time": np.arange(start, end), "x": np.ones(end - start, int)},
        )
        project.run([history(features)], workers=1 + number % 3, memory_limit="1MiB")
    rows, times = project.rows(), np.arange(ends[-1])
    assert rows["week"].fill_null(0).to_pylist() == np.clip(times - 9_000, 0, 30_000).tolist()
    assert rows["least"].to_pylist() == [None, *np.maximum(times[1:] - 50_000, 0)]
    assert rows["rows"].to_pylist() == times.tolist()
    assert rows["recent"].to_pylist()[2:] == [[time - 2, time - 1] for time in times[2:]]
    assert shardmill.Encoder("out").encode({"user": 0, "time": 60_000})["least"] == 10_000
    assert command("verify", "out").returncode == 0


def test_a_commit_reads_no_old_file_and_no_event_out_of_reach(project):
    features = {
        "week": {"stat": "count", "window": 7},
        "all": {"stat": "count"},
        "last": {"stat": "list", "of": "time", "last": 2},
    }
    project.pipeline["inputs"]["train"] = {"path": "data/", "on_missing": "keep"}
    project.write("data/0", {"user": [1, 1, 2], "time": [1, 2, 3]})
    project.run([history(features)], workers=1)
    Path("data/0.parquet").unlink()
    for stored in Path("out/_state/packs").glob("*-events-*"):
        stored.write_bytes(bytes(stored.stat().st_size))
    project.write("data/1", {"user": [1, 2], "time": [50, 50]})
    project.run()
    assert project.rows().select(list(features)).to_pylist()[3:] == [
        {"week": 0, "all": 2, "last": [1, 2]},
        {"week": 0, "all": 1, "last": [3]},
    ]

    project.write("data/2", {"user": [1], "time": [4]})
    with pytest.raises(shardmill.OutputError, match=r"-events-.*damaged.*--reshuffle"):
        project.run()


def test_the_room_of_removed_events_comes_back(project):
    project.pipeline["output"]["retain"] = "0s"
    sizes = []
    for day in range(12):
        project.write(f"data/{day}", {"user": np.arange(2000) % 50, "time": np.arange(2000) + 2000 * day})
        Path(f"data/{day - 2}.parquet").unlink(missing_ok=True)
        project.run([history({"n": {"stat": "count", "window": 1}})])
        sizes.append(sum(stored.stat().st_size for stored in Path("out/_state/packs").glob("*-events-*")))
    assert max(sizes) <= 2.5 * sizes[1]


VALUES = {
    pa.bool_(): [False, True],
    pa.int8(): [-3, 5],
    pa.uint64(): [7, 2**64 - 1],
    pa.float32(): [-0.5, float("inf")],
    pa.string(): ["", "é" * 20],
    pa.binary(2): [b"\0a", b"b\0"],
    pa.decimal128(9, 2): [Decimal("-1.25"), Decimal("3.50")],
    pa.date32(): [date(1960, 1, 1), date(2026, 1, 1)],
    pa.timestamp("us", "UTC"): [datetime(1960, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, tzinfo=UTC)],
    pa.list_(pa.int64()): [[1, None], []],
    pa.struct({"a": pa.string()}): [{"a": "x"}, {"a": None}],
}


@pytest.mark.parametrize("kind", VALUES, ids=str)
def test_values_of_every_type_come_back(project, kind):
    low, high = VALUES[kind]
    project.write("data/0", {"user": [1] * 4, "time": range(4), "v": pa.array([high, low, None, low], kind)})
    expected = {"last": low, "distinct": 2, "list": [high, low, None]}
    expected |= {} if pa.types.is_nested(kind) else {"min": low, "max": high}
    project.run([history({stat: {"stat": stat, "of": "v", "last": 3} for stat in expected})])
    assert project.rows().select(list(expected)).to_pylist()[3] == expected
    assert project.rows()["last"].type == project.rows()["v"].type


def test_nan_is_skipped_and_a_sum_that_is_too_large_is_refused(project):
    project.write(
        "data/0", {"user": [1] * 4, "time": [0.5, 1, 2, float("nan")], "x": [1.5, float("nan"), 0, 0], "n": [2**62] * 4}
    )
    with pytest.warns(match="passed over 1 row whose key or time is null"):
        project.run([history({stat: {"stat": stat, "of": "x"} for stat in ("count", "mean", "max", "last")})])
    assert project.rows().select(["count", "mean", "max", "last"]).to_pylist()[2] == {
        "count": 1,
        "mean": 1.5,
        "max": 1.5,
        "last": 1.5,
    }
    with pytest.raises(shardmill.InputError, match=r"0.parquet.*`total` outgrows int64"):
        project.run([history({"total": {"stat": "sum", "of": "n"}})])


def test_a_window_on_dates_counts_whole_days_and_a_wider_type_keeps_the_events(project):
    def day(number, x, **flags):
        project.write(f"data/{number}", {"user": [1], "time": [date(2026, 1, 1) + timedelta(number)], "x": x})
        project.run(
            [history({"a": {"stat": "sum", "of": "x", "window": "47h"}, "b": {"stat": "max", "of": "x"}})], **flags
        )

    day(0, pa.array([5], pa.int8()))
    day(1, pa.array([2], pa.int8()))
    with pytest.raises(shardmill.InputError, match="--reshuffle"):
        day(2, [0.5])
    day(2, [0.5], reshuffle=True)
    day(3, [0.0])
    assert project.rows().select(["a", "b"]).to_pydict() == {"a": [None, 5, 2, 0.5], "b": [None, 5, 5, 5]}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (history(time="text"), "`time` must be timestamps, dates or numbers, but column `text` is string"),
        (history({"n": {"stat": "count", "window": "7d"}}), "`window` is a duration, but column `time` has numbers"),
        (history({"n": {"stat": "count", "delay": 7}}, time="day"), "`delay` is a bare number"),
        (history({"n": {"stat": "list", "of": "text"}}), "`n` is a `list`, and so needs `last`"),
        (history({"n": {"stat": "list", "of": "text", "last": 10_001}}), "from 1 to 10,000"),
        (history({"n": {"stat": "sum", "of": "text"}}), "`stat: sum` needs single numbers"),
        (history({"n": {"stat": "mean"}}), "name one with `of`"),
        (history({"n": {"stat": "last", "of": "txet"}}), "did you mean `text`"),
        (history({"n": {"stat": "count", "window": -1}}), "not negative"),
        (history({"n": {"stat": "count", "window": 0}}), "more than 0"),
        (history({"text": {"stat": "count"}}), "there is one already"),
        (history({}), "`features` is empty"),
        (history(inclusive=True), "`inclusive` needs `events`"),
        (history(events={"path": "data/", "time": "day"}), "their times cannot be compared"),
        (history(events={"path": "data/", "key": ["user", "text"]}), "that of `events` has 2 columns"),
        (history(events={"path": "data/", "key": "usr"}), "did you mean `user`"),
        (history(events={"path": "data/", "split": {}}), "unknown key `split`"),
    ],
)
def test_a_mistake_is_refused_before_any_row_is_read(project, step, words):
    project.write("data/0", {"user": [1], "time": [1], "day": [date(2026, 1, 1)], "text": ["a"]})
    with pytest.raises(shardmill.UsageError) as raised:
        project.run([step])
    assert words in str(raised.value)
    assert not Path("out/manifest.json").exists()


def test_a_key_that_has_become_ids_is_refused_with_other_events(project):
    project.write("data/0", {"user": [1], "time": [1]})
    with pytest.raises(shardmill.UsageError, match="move `history` before that step"):
        project.run([{"categorify": {"columns": "user"}}, history(events="data/")])
    with pytest.warns(match="share their events"):
        project.run([{"categorify": {"columns": "user"}}, history()])


@pytest.mark.parametrize("is_at_once", [False, True])
def test_ids_that_pandas_wrote_as_floats_stay_integers_among_the_events(project, is_at_once):
    steps = [
        history({"seen": {"stat": "list", "of": "item", "last": 3}}, events="events/"),
        {"categorify": {"columns": [["item", "seen"]]}},
    ]
    project.write("data/0", {"user": [1], "time": [9], "item": [100]})
    project.write("events/0", {"user": [1], "time": [1], "item": [2**60 + 1]})
    if not is_at_once:
        project.run(steps)
    project.write("events/1", {"user": [1.0, None], "time": [2, 2], "item": [100.0, None]})
    with pytest.warns(match="null"):
        assert project.run(steps)["rows_read"] == (4 if is_at_once else 2)
    encoder = shardmill.Encoder("out")
    assert encoder.decode("item", encoder.encode({"user": 1, "time": 9})["seen"]) == [2**60 + 1, 100]


def test_a_mistake_in_the_events_names_their_file_and_dates_widen_to_times(project):
    for name, text in [("data/0", "2026-03-02 10:00:00"), ("events/0", "2026-03-01\n1,soon")]:
        Path(name).parent.mkdir()
        Path(f"{name}.csv").write_text(f"user,time\n1,{text}\n")
    with pytest.raises(shardmill.UsageError, match=r"is text because in events/0.csv") as raised:
        project.run([history(events="events/")])
    assert "data/0.csv" not in str(raised.value)
    Path("events/0.csv").write_text("user,time\n1,2026-03-01\n")
    project.run()
    Path("events/1.csv").write_text("user,time\n1,2026-03-02 09:00:00\n1,2026-03-02 11:00:00\n")
    project.run(reshuffle=True)
    assert project.rows()["n"].to_pylist() == [2]


def test_rows_that_come_before_any_event_get_a_warning_and_are_written_again(project):
    project.write("data/0", {"user": [1], "time": [9]})
    project.write("events/0", {"user": [1], "time": [1]})
    with pytest.warns(match="has no event yet"):
        project.run([history(events={"path": "events/", "ready": "_SUCCESS"})])
    Path("events/_SUCCESS").touch()
    project.run()
    assert project.rows()["n"].to_pylist() == [1]


def test_a_file_whose_sum_is_too_large_can_be_skipped(project):
    project.pipeline["inputs"]["train"] = {"path": "data/", "on_bad_file": "skip"}
    project.write("data/0", {"user": [1] * 3, "time": [1, 2, 3], "x": [2**62] * 3})
    project.write("data/1", {"user": [2] * 2, "time": [1, 2], "x": [5, 5]})
    with pytest.warns(match="outgrows int64"):
        project.run([history({"total": {"stat": "sum", "of": "x"}}), history()], workers=1)
    assert project.rows().select(["total", "n"]).to_pydict() == {"total": [None, 5], "n": [0, 1]}


def test_an_input_of_events_is_read_filtered_and_blamed_like_any_other(project):
    project.write("data/0", {"user": ["007", "7"], "time": [10, 10], "p": ["not", "these"]})
    Path("prices").mkdir()
    Path("prices/0.csv").write_text("user;time;p;note\n007;1;1;ok\n7;1;2;ok\n7;2;3;secret\n")
    events = {"path": "prices/", "filters": "note <> 'secret'"}
    project.run([history({"price": {"stat": "last", "of": "p"}}, events=events)])
    assert project.rows()["price"].to_pylist() == [1, 2]

    for bad, words in [("user,time,note\n7,3,ok\n", "no column `p`"), ("user,time,p,note\n7,soon,4,ok\n", "soon")]:
        Path("prices/1.csv").write_text(bad)
        with pytest.raises(shardmill.InputError, match=f"1.csv.*{words}"):
            project.run()
    Path("prices/1.csv").write_text("user,time,p,note\n7,3,4.5,ok\n")
    with pytest.raises(shardmill.InputError, match=r"(?s)1.csv.*--reshuffle"):
        project.run()
    project.run(reshuffle=True)
    assert project.rows()["price"].to_pylist() == [1, 4.5]

    shardmill.export("out", "export")
    assert not any(word in file.read_bytes() for file in Path("export").iterdir() for word in (b"secret", b"prices"))
    assert shardmill.Encoder("export").encode({"user": "007", "time": 5})["price"] == 1


def test_events_come_from_all_splits_and_from_before_a_later_filter(project):
    project.pipeline["inputs"] = {"test": "later/", "train": "data/"}
    project.write("data/0", {"user": [1] * 3, "time": [1, 2, 4], "x": [1, 2, 3]})
    project.write("later/0", {"user": [1], "time": [2], "x": [9]})
    recent = history({"seen": {"stat": "list", "of": "x", "last": 9}})
    project.run([{"filter": {"where": "x > 1"}}, recent, {"filter": {"where": "x > 2"}}])
    assert project.rows()["seen"].to_pylist() == [[9, 2]]
    project.pipeline["inputs"] = {"train": "data/", "test": "later/"}
    project.run()
    assert project.rows()["seen"].to_pylist() == [[2, 9]]


def test_an_export_has_no_event_of_a_removed_file(project):
    project.write("data/0", {"user": ["stays"] * 9, "time": range(9)})
    project.write("data/1", {"user": ["leaves"], "time": [1]})
    project.run([history()])
    Path("data/1.parquet").unlink()
    project.run()
    shardmill.export("out", "export")
    content = b"".join(file.read_bytes() for file in Path("export").iterdir())
    assert b"stays" in content
    assert b"leaves" not in content


@pytest.fixture
def served(project):
    project.write("data/0", {"user": [1, 1], "time": [1, 2], "item": ["a", "b"]})
    project.write("kinds", {"item": ["a", "b", "c"], "kind": ["x", "y", "z"]})
    project.run(
        [
            {"join_external": {"path": "kinds.parquet", "on": "item"}},
            {"filter": {"where": "item <> 'bot'"}},
            {"categorify": {"columns": "kind"}},
            history({"kinds": {"stat": "list", "of": "kind", "last": 3}}),
            history({"longest": {"stat": "last", "of": "kinds"}}),
        ],
        {"columns": ["kinds", "longest"]},
    )
    shardmill.export("out", "export")
    return project


@pytest.mark.parametrize("folder", ["out", "export"])
def test_newer_events_pass_the_earlier_steps_in_any_form(served, folder):
    encoder = shardmill.Encoder(folder)
    assert encoder.embedding_sizes()["kinds"][0] == 5
    events = {"user": [1, 1], "time": [3, 4], "item": ["a", "bot"], "other": [0, 0]}
    table = pa.table(events)
    for form in (
        events,
        table,
        table.to_pylist(),
        pd.DataFrame(events),
        pl.DataFrame(events),
        {"longest": table, "kinds": events},
    ):
        assert encoder.encode({"user": 1, "time": 9}, form) == {"kinds": [3, 4, 3], "longest": [3, 4]}
    for none in (None, [], {}, table.slice(0, 0)):
        assert encoder.encode({"user": 1, "time": 9}, none) == {"kinds": [3, 4], "longest": [3]}


def test_transform_looks_features_up_and_adds_no_event(served):
    served.write("new/0", {"user": [1, 1], "time": [8, 9], "item": ["a", "a"]})
    assert command("transform", "out", "new", "-o", "encoded").returncode == 0
    assert pl.read_parquet("encoded/*.parquet")["kinds"].to_list() == [[3, 4], [3, 4]]
    assert json.loads(command("status", "out", "--json").stdout)["histories"][0]["events"] == 2


def test_events_that_cannot_be_placed_are_refused(served):
    encoder = shardmill.Encoder("out")
    for events, error, words in [
        ([{"user": 1, "item": "a"}], shardmill.InputError, "no column `time`"),
        ([{"user": 1, "time": 3}], shardmill.InputError, "no column `item`"),
        ([{"usr": 1}], shardmill.InputError, "none of the columns"),
        ({"kidns": [{"user": 1}]}, shardmill.UsageError, "did you mean `kinds`"),
        ({"user": 1, "time": 3}, shardmill.InputError, "put a single event in a list"),
        ("events", TypeError, "a list of dicts"),
    ]:
        with pytest.raises(error, match=words):
            encoder.encode({"user": 1, "time": 9}, events)

    served.run([history(events="data/"), history({"m": {"stat": "count"}}, events="data/")], {"columns": ["n", "m"]})
    encoder.refresh()
    event = [{"user": 1, "time": 3}]
    with pytest.raises(shardmill.UsageError, match="say which feature"):
        encoder.encode({"user": 1, "time": 9}, event)
    assert encoder.encode({"user": 1, "time": 9}, {"m": event}) == {"n": 2, "m": 3}


@pytest.mark.parametrize("limit", ["1MiB", "1GiB"])
def test_lists_are_shuffled_whole_whatever_their_items_need(project, limit):
    """The items of the first two files fit 32 bits, and those of the others do not, or are null."""
    for day, item in enumerate([7, 2**32 - 1, 2**32, -1, None]):
        times = np.arange(3000) + 10_000 * day
        project.write(f"data/{day}", {"user": [day] * 3000, "time": times, "item": pa.array([item] * 3000, pa.int64())})
    project.run([history({"items": {"stat": "list", "of": "item", "last": 9}})], {"shuffle": True}, memory_limit=limit)
    rows = project.rows().to_pylist()
    assert len(rows) == 15_000
    assert all(row["items"] == [row["item"]] * min(row["time"] % 10_000, 9) for row in rows)
