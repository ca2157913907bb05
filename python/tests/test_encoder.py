import datetime as dt
import pickle
import random
import re
import shutil
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import shardmill

CATEGORIFY = [{"categorify": {"columns": "c"}}]
STEPS = {
    "bucketize": [{"bucketize": {"columns": "x", "boundaries": [0, 2.5]}}],
    "bucketize quantiles": [{"bucketize": {"columns": ["x", "n"], "quantiles": 3}}],
    "cast": [{"cast": {"columns": ["n", "y"], "dtype": "float32"}}],
    "categorify": [{"categorify": {"columns": ["c", "n", "x", "flag", "day", "at", "price", "raw", "tags", "big"]}}],
    "categorify with buckets": [{"categorify": {"columns": ["c", "n", "tags"], "freq_threshold": 9, "num_buckets": 5}}],
    "categorify joint": [{"categorify": {"columns": [["c", "tags"]], "dtype": "int16"}}],
    "categorify combo": [{"categorify": {"columns": [["c", "n"]], "encode_type": "combo", "num_buckets": 3}}],
    "categorify single_table": [{"categorify": {"columns": ["c", "n"], "single_table": True, "max_size": 9}}],
    "categorify vocabs": [{"categorify": {"columns": "c", "vocabs": {"c": ["zz", "v1"]}, "extend": True}}],
    "clip": [{"clip": {"columns": ["x", "n"], "min": 0.5, "max": 3}}],
    "copy": [{"copy": {"columns": "c", "postfix": "_id"}}, {"categorify": {"columns": "c_id"}}],
    "derive": [
        {"derive": {"e": "c || n || big || x || price", "h": "hour(at) + day(day) + nested.a", "r": "price / x"}},
        {"derive": {"last": "coalesce(tags[-1], nested.b[1]::text, pairs['k']::text)", "since": "at - day"}},
        {"categorify": {"columns": ["e", "h"]}},
    ],
    "drop": [{"drop": {"columns": ["c", "x"]}}],
    "fill_median": [{"fill_median": {"columns": ["x", "n"], "add_binary_cols": True}}],
    "fill_missing": [{"fill_missing": {"columns": "c", "value": "?"}}, {"fill_missing": {"columns": ["x", "n"]}}],
    "hash_bucket": [{"hash_bucket": {"columns": ["c", "n", "x", "tags", "at"], "num_buckets": 97}}],
    "hashed_cross": [{"hashed_cross": {"columns": ["c", "n"], "num_buckets": 97}}],
    "history": [
        {
            "history": {
                "key": ["c", "flag"],
                "time": "at",
                "features": {"m": {"stat": "mean", "of": "price", "window": "5h"}},
            }
        },
        {
            "history": {
                "key": "n",
                "time": "day",
                "order": "x",
                "features": {"seen": {"stat": "list", "of": "c", "last": 3}},
            }
        },
        {"categorify": {"columns": [["c", "seen"]]}},
    ],
    "join_external": [{"join_external": {"path": "more.parquet", "on": "c"}}, {"categorify": {"columns": "brand"}}],
    "join_groupby": [
        {"join_groupby": {"columns": ["c", ["n", "flag"]], "cont_cols": "x", "stats": ["count", "mean", "std", "max"]}},
        {"normalize": {"columns": "c_x_mean"}},
    ],
    "list_slice": [{"categorify": {"columns": "tags"}}, {"list_slice": {"columns": "tags", "end": 2, "pad": True}}],
    "log": [{"fill_missing": {"columns": "n"}}, {"clip": {"columns": "n", "min": 0}}, {"log": {"columns": ["n", "x"]}}],
    "normalize": [{"normalize": {"columns": ["x", "n"], "dtype": "float32"}}],
    "normalize_min_max": [{"normalize_min_max": {"columns": ["x", "n"]}}],
    "rename": [{"rename": {"columns": "c", "name": "word"}}, {"categorify": {"columns": "word"}}],
    "split_text": [{"split_text": {"columns": "c", "separator": "v"}}, {"categorify": {"columns": "c"}}],
    "value_count": [{"value_count": {"columns": "tags"}}],
    "target_encode": [{"target_encode": {"columns": ["c", ["n", "flag"]], "target": "y", "kfold": 3}}],
}


def raw_rows(seed, values):
    draw = random.Random(seed)

    def column(make, kind):
        return pa.array([None if draw.random() < 0.1 else make(draw.randrange(values)) for _ in range(120)], kind)

    return pa.table(
        {
            "c": column(lambda k: f"v{k}" * (1 + 9 * (k % 2)), pa.string()),
            "n": column(lambda k: k - 2, pa.int32()),
            "big": column(lambda k: 2**64 - 1 - k, pa.uint64()),
            "x": column(lambda k: k / 3 - 1.5, pa.float32()),
            "y": column(lambda k: k % 2, pa.int8()),
            "flag": column(lambda k: k > 2, pa.bool_()),
            "day": column(lambda k: dt.date(1969, 12, 25) + dt.timedelta(k), pa.date32()),
            "at": column(lambda k: dt.datetime(2024, 1, 1, k, tzinfo=dt.timezone.utc), pa.timestamp("ms", "UTC")),
            "price": column(lambda k: Decimal(k) / 4, pa.decimal128(9, 2)),
            "raw": column(lambda k: bytes([255, k]), pa.binary()),
            "tags": column(lambda k: [f"v{t}" if t else None for t in range(k % 5, k)], pa.list_(pa.string())),
            "nested": column(
                lambda k: {"a": k, "b": [k / 2]}, pa.struct({"a": pa.int8(), "b": pa.list_(pa.float64())})
            ),
            "pairs": column(lambda k: [("k", k)], pa.map_(pa.string(), pa.int64())),
        }
    )


def with_lists(value):
    if isinstance(value, dict):
        return {key: with_lists(item) for key, item in value.items()}
    return [with_lists(item) for item in value] if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("name", STEPS)
def test_a_raw_record_encodes_to_its_row_in_the_shards(project, name):
    project.write("more", {"c": ["v0", "v2"], "brand": ["p", "q"]})
    project.write("data/0", raw_rows(0, 6))
    project.write("held/0", raw_rows(1, 3))
    project.pipeline["inputs"]["test"] = "held/"
    project.run(STEPS[name])
    refreshed = shardmill.Encoder("out")
    project.write("data/1", raw_rows(2, 12))
    project.write("held/0", unseen := raw_rows(3, 20))
    project.run()
    assert refreshed.refresh()
    shardmill.export("out", "export")
    expected = project.rows("test")
    for encoder in [refreshed, shardmill.Encoder("out"), None]:
        if encoder is None:
            shutil.rmtree("out")
            Path("more.parquet").unlink()
            encoder = shardmill.Encoder("export")
        assert [encoder.encode(record) for record in unseen.to_pylist()] == with_lists(expected.to_pylist())
        assert encoder.transform(unseen).to_pylist() == expected.to_pylist()
        assert encoder.transform(unseen).schema.types[:5] == expected.schema.types[:5]


NUMERIC_STEPS = {
    "fill_missing": {"value": 3},
    "clip": {"min": -2, "max": 2**24 + 1},
    "log": {},
    "normalize": {"dtype": "float32"},
    "normalize_min_max": {},
    "categorify": {},
}


@pytest.mark.parametrize("seed", range(20))
def test_extreme_numbers_are_served_with_the_bits_of_the_shards(project, seed):
    draw = random.Random(seed)
    wholes = {bits: [None, 0, -1, 5, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)), 7, 1] for bits in (8, 16, 32, 64)}
    reals = [None, float("nan"), -0.0, -1.0, 0.1, 1e30, -1e-40, 2.0**24 + 1]
    columns = {f"i{bits}": pa.array(values, f"int{bits}") for bits, values in wholes.items()}
    columns |= {
        "f32": pa.array(reals, "float32"),
        "f64": pa.array(reals),
        "flag": pa.array([True, False, None, True] * 2),
    }
    project.write("data/0", rows := pa.table(columns))
    derive = {"whole": "i32 // 3", "narrow": "(f64 / 3)::float", "wide": "f32 * 1e30"}
    names = draw.sample(list(NUMERIC_STEPS), draw.randint(1, 3))
    # A flag cannot be filled with a number.
    chosen = [name for name in [*columns, *derive] if name != "flag" or "fill_missing" not in names]
    steps = [{name: {"columns": chosen, **NUMERIC_STEPS[name]}} for name in NUMERIC_STEPS if name in names]
    project.run([{"derive": derive}, *steps])
    encoder = shardmill.Encoder("out")
    assert [repr(encoder.encode(record)) for record in rows.to_pylist()] == list(map(repr, project.rows().to_pylist()))


def test_a_time_is_served_alike_in_each_of_its_types(project):
    moments = [dt.datetime(1969, 12, 31, 23, 59, 59, 5), dt.datetime(2024, 3, 31, 1, 30), dt.datetime(9999, 12, 30)]
    zone = dt.timezone(dt.timedelta(hours=-7, minutes=-30))
    records = [{"day": at.date(), "local": at, "instant": at.replace(tzinfo=zone)} for at in moments]
    project.write("data/0", pa.Table.from_pylist(records))
    project.run([{"derive": {name: f"epoch_ms({name})" for name in records[0]}}])
    encoder = shardmill.Encoder("out")
    assert [encoder.encode(record) for record in records] == project.rows().to_pylist()
    assert encoder.encode({name: pd.Timestamp(records[1][name]) for name in ("local", "instant")}) == encoder.encode(
        records[1] | {"day": None}
    )


def test_every_step_is_tried(project):
    """Those that drop or join up rows give no row for each record, and have tests of their own."""
    with pytest.raises(shardmill.UsageError) as refusal:
        project.run([{"?": {}}])
    assert set(re.findall(r"`([a-z_]+)`", str(refusal.value))) == {name.split()[0] for name in STEPS} | {
        "filter",
        "dropna",
        "sample",
        "sequence",
    }


@pytest.fixture
def small(project):
    project.write("data/0", {"c": list("abbccc"), "x": pa.array([0.1] * 6, pa.float32()), "y": [0, 1] * 3})
    project.run([{"cast": {"columns": "y", "dtype": "int8"}}, *CATEGORIFY], {"labels": ["y"]})
    return project


def test_only_transform_drops_rows_and_neither_needs_a_label(small):
    small.run([*small.pipeline["steps"], {"filter": {"where": [["x", ">", 0]]}}, {"dropna": {"columns": "x"}}])
    encoder = shardmill.Encoder("out")
    assert encoder.encode({"c": "b", "x": -1, "other": object()}) == {"c": 4, "x": -1.0, "y": None}
    assert encoder.encode({}) == {"c": 1, "x": None, "y": None}
    assert encoder.transform({"c": ["a", "b", "?"], "x": [1, -1, 2]}) == {"c": [5, 2], "x": [1, 2], "y": [None, None]}


def test_each_kind_of_table_comes_back_as_it_went_in(small):
    encoder, columns = shardmill.Encoder("out"), {"x": [0.1, None], "c": ["c", None], "y": [None, None]}
    frame = pd.DataFrame({**columns, "odd": [object(), 1]}, index=[7, 9])
    tables = [pa.table(columns), pa.record_batch(columns), pa.table(columns)[:0], pl.DataFrame(columns), frame]
    tables += [frame.astype({"c": "category"}), frame.set_index("c"), pl.DataFrame(columns).cast({"c": pl.Categorical})]
    for table in tables:
        encoded = encoder.transform(table)
        assert type(encoded) is type(table)
        assert np.array(encoded["c"]).tolist() == [3, 1][: len(table)]
    assert encoder.transform(frame).index.tolist() == [7, 9]


def test_tables_take_what_records_take_and_lose_nothing(project):
    project.write("data/0", {"n": [1], "day": [dt.date(2020, 1, 1)], "tags": [["a"]]})
    project.run([{"categorify": {"columns": ["day", "tags"]}}])
    encoder, columns = shardmill.Encoder("out"), {"n": [2**60 + 1, None], "day": ["2020-01-01", None], "tags": [[], []]}
    frame = pd.DataFrame(columns | {"n": pd.array(columns["n"])})
    for table in [pl.DataFrame(columns), frame, frame.assign(day=["2020-01-01", dt.date(2020, 1, 2)])]:
        encoded = encoder.transform(table)
        assert (int(encoded["n"][0]), encoded["day"][0], len(encoded["tags"][0])) == (2**60 + 1, 3, 0)
    with pytest.raises(TypeError, match="transform"):
        encoder.encode([{"n": 1, "day": None}])


def test_a_label_that_is_absent_drops_no_row(project):
    project.write("data/0", {"c": ["a"], "stars": [5]})
    steps = [{"dropna": {"columns": "stars"}}, {"rename": {"columns": "stars", "name": "y"}}]
    project.run([*steps, {"bucketize": {"columns": "y", "boundaries": [4]}}, *CATEGORIFY], {"labels": ["y"]})
    assert shardmill.Encoder("out").transform({"c": ["a", "b"]}) == {"c": [3, 2], "y": [None, None]}


def test_a_copy_encodes_as_its_original(small):
    pickled = pickle.dumps(shardmill.Encoder("out"))
    small.write("data/1", {"c": ["d"], "x": pa.nulls(1), "y": [0]})
    small.run()
    copy = pickle.loads(pickled)
    assert (copy.encode({"c": "d"})["c"], copy.refresh(), copy.encode({"c": "d"})["c"]) == (2, True, 6)
    batches = shardmill.batches("out")
    with pytest.raises(shardmill.UsageError, match="lies in a dataset"):
        shardmill.export("out", "out/train")
    shutil.rmtree("out")
    small.run()
    for stale in [lambda: pickle.loads(pickled), lambda: iter(batches)]:
        with pytest.raises(shardmill.GenerationError):
            stale()


def test_a_column_that_passes_through_is_not_copied(small):
    table = pa.table({"c": ["a"] * 100, "x": pa.array(range(100), pa.float32())})
    addresses = [own["x"].chunk(0).buffers()[1].address for own in (table, shardmill.Encoder("out").transform(table))]
    assert addresses[0] == addresses[1]


def test_it_needs_no_table_library(small):
    script = """
import sys
sys.modules.update(pyarrow=None, polars=None)
import shardmill
assert not {"pandas", "numpy"} & set(sys.modules)
encoder = shardmill.Encoder("out")
import pandas
print(encoder.transform(pandas.DataFrame({"c": ["a", None]}))["c"].tolist(), len(shardmill.batches("out")))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[5, 1] 1\n"


def test_values_of_numpy_and_pandas(small):
    encoder = shardmill.Encoder("out")
    assert encoder.encode({"c": np.str_("a"), "x": np.float32(0.5), "y": np.int64(1)}) == {"c": 5, "x": 0.5, "y": 1}
    assert encoder.encode(pd.Series({"c": np.nan, "x": pd.NA, "y": 1.0})) == {"c": 1, "x": None, "y": 1}


def test_what_does_not_fit_is_named(small):
    encoder, endless = shardmill.Encoder("out"), []
    endless.append(endless)
    for record in [{"c": 7}, {"x": "1"}, {"y": 0.5}, {"y": 2**200}, {"c": object()}, {"c": endless}, {"c": "\ud800"}]:
        with pytest.raises(shardmill.InputError, match=f"column `{next(iter(record))}`"):
            encoder.encode(record)
    for table, words in [(pa.table({"C": ["a"]}), "no column `c`"), (pa.table({"c": [1]}), "`c` is string")]:
        with pytest.raises(shardmill.InputError, match=words):
            encoder.transform(table)
    with pytest.raises(shardmill.OutputError, match="nothing has been published"):
        shardmill.Encoder("data")


def test_what_is_nested_without_end_is_refused(small):
    encoder, column, cell, array = shardmill.Encoder("out"), pa.array([1]), {}, np.empty(1, object)
    for _ in range(1000):
        column = pa.StructArray.from_arrays([column], ["inner"])
    with pytest.raises(shardmill.InputError, match="`unused` is nested"):
        encoder.transform(pa.table({"c": ["a"], "unused": column}))
    cell["again"], array[0] = [cell], array
    for endless in [cell, array]:
        for table in [{"c": ["a", endless]}, pd.DataFrame({"c": pd.Series(["a", endless], dtype=object)})]:
            with pytest.raises(shardmill.InputError, match="`c`.*nested"):
                encoder.transform(table)


def test_decode_and_embedding_sizes(project):
    project.write("data/0", {"c": list("abb"), "n": [7, 8, 8], "h": [1, 2, 3], "p": list("xyy"), "q": [1, 2, 2]})
    combo = {"categorify": {"columns": [["p", "q"]], "encode_type": "combo"}}
    shared = {"categorify": {"columns": ["c", "n"], "single_table": True}}
    project.run([shared, combo, {"hash_bucket": {"columns": "h", "num_buckets": 50}}])
    encoder = shardmill.Encoder("out")
    assert encoder.decode("c", np.arange(5)) == [None, None, None, "b", "a"]
    assert encoder.decode("n", project.rows()["n"].to_pylist()) == [7, 8, 8]
    assert encoder.decode("p_q", [3]) == [("y", 2)]
    columns = project.manifest()["columns"]
    assert encoder.embedding_sizes() == {name: (c["cardinality"], c["embedding_dim"]) for name, c in columns.items()}
    for column, ids, words in [("c", [5], "no id 5"), ("n", [3], "no id 3"), ("h", [1], "hashed"), ("cc", [], "`cc`")]:
        with pytest.raises(shardmill.UsageError, match=words):
            encoder.decode(column, ids)


def test_a_version_stays_pinned(small):
    small.write("data/1", {"c": ["d"], "x": pa.nulls(1), "y": [0]})
    small.run()
    small.run(rebuild=True)
    for version, expected in [(1, 2), (2, 6)]:
        pinned = pickle.loads(pickle.dumps(shardmill.Encoder("out", version=version)))
        assert (pinned.refresh(), pinned.version, pinned.encode({"c": "d"})["c"]) == (False, version, expected)
    assert shardmill.export("out", "export", version=1) == {"version": 1, "generation": 1}
    small.run(output={"retain": "0s"}, reshuffle=True)
    for version, words in [(1, "no longer kept"), (9, "no version 9")]:
        with pytest.raises(shardmill.OutputError, match=words):
            shardmill.Encoder("out", version=version)
    assert shardmill.Encoder("export", version=1).encode({"c": "a"})["c"] == 5


def test_refresh_reads_only_the_new_commits_while_threads_encode(project):
    project.write("data/0", {"c": [f"v{k}" for k in range(1000)]})
    project.run(CATEGORIFY)
    encoder, done, seen = shardmill.Encoder("out"), threading.Event(), set()

    def encode():
        while not done.is_set():
            seen.add((encoder.encode({"c": "v0"})["c"], encoder.encode({"c": "day3"})["c"]))

    threads = [threading.Thread(target=encode) for _ in range(2)]
    [thread.start() for thread in threads]
    try:
        for day in range(1, 6):
            old = {pack: pack.read_bytes() for pack in Path("out/_state/packs").iterdir()}
            project.write(f"data/{day}", {"c": [f"day{day}"]})
            project.run()
            [pack.write_bytes(b"") for pack in old]
            assert encoder.refresh() and not encoder.refresh()
            [pack.write_bytes(content) for pack, content in old.items()]
            assert encoder.encode({"c": f"day{day}"}) == {"c": 1002 + day}
    finally:
        done.set()
        [thread.join() for thread in threads]
    assert (3, 2) in seen and seen <= {(3, 2), (3, 1005)}


def test_refresh_follows_a_refit_and_an_edit(project):
    steps = [{"join_groupby": {"columns": "c", "cont_cols": "x", "stats": ["mean"]}}, {"normalize": {"columns": "x"}}]
    project.write("data/0", {"c": list("ab"), "x": [1.0, 3.0]})
    project.run(steps)
    encoder = shardmill.Encoder("out")
    project.write("data/1", {"c": list("ac"), "x": [5.0, 7.0]})
    for edited, flags, mean in [(steps, {}, 1.0), (steps, {"refit": True}, 3.0), (steps + CATEGORIFY, {}, 3.0)]:
        project.run(edited, **flags)
        assert encoder.refresh()
        assert encoder.encode({"c": "a", "x": 5.0}) == project.rows().to_pylist()[2]
        assert encoder.encode({"c": "a"})["c_x_mean"] == mean


def test_refresh_refuses_other_ids(small):
    encoder = shardmill.Encoder("out")
    small.run(rebuild=True)
    with pytest.raises(shardmill.GenerationError, match="generation 2"):
        encoder.refresh()
    shutil.rmtree("out")
    small.run()
    with pytest.raises(shardmill.GenerationError, match="another dataset"):
        encoder.refresh()
    assert (encoder.version, encoder.encode({"c": "a"})["c"]) == (1, 5)


def test_an_export_is_replaced_in_place_and_checked(small):
    shardmill.export("out", "export")
    encoder = shardmill.Encoder("export")
    small.write("data/1", {"c": ["d"], "x": pa.nulls(1), "y": [0]})
    small.run()
    shardmill.export("out", "export")
    assert encoder.refresh() and encoder.encode({"c": "d"})["c"] == 6
    assert len(files := sorted(Path("export").iterdir())) == 2
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"c", b"d"))
        with pytest.raises(shardmill.OutputError, match=f"{file.name}.*damaged"):
            shardmill.Encoder("export")
    with pytest.raises(shardmill.OutputError, match="new folder"):
        shardmill.export("out", "export")
