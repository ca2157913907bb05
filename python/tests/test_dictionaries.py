"""Columns that come as dictionaries take a way of their own. It must give what the same rows give from plain pages."""

import json
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import shardmill

pytestmark = pytest.mark.filterwarnings("ignore:`price` has .* infinite values")

STEPS = [
    {"derive": {"twice": "count * 2"}},
    {"filter": {"where": "required % 11 > 0"}},
    {"filter": {"where": "required <> 700"}},
    {"fill_missing": {"columns": "count", "value": 0}},
    {"log": {"columns": ["count", "price"]}},
    {"normalize": {"columns": ["count", "price", "required"]}},
    {"categorify": {"columns": ["word", "bytes", "user", "never"]}},
]


def table(rows):
    draws = np.random.default_rng(rows)

    def skewed(values):
        return (values ** draws.random(rows)).astype(np.int64)

    def holes(share):
        return draws.random(rows) < share

    words = pa.array(skewed(50_000), mask=holes(0.1)).cast(pa.string())
    columns = {
        "count": pa.array(skewed(300).astype(np.int32) - 1, mask=holes(0.3)),
        "price": pa.array(
            np.array([np.nan, np.inf, -2.0, -0.0, 0.5, 9.75])[draws.integers(6, size=rows)], mask=holes(0.01)
        ),
        "kept": pa.array(skewed(9).astype(np.float32), mask=np.arange(rows) % 5000 > 3000),
        "required": pa.array(skewed(1000)),
        "word": pc.binary_join_element_wise(words, words, words, words, "é"),
        "bytes": pa.array([b"", b"\xff", None]).take(draws.integers(3, size=rows)),
        "user": pa.array(skewed(10**6) - 5, mask=holes(0.5)),
        "never": pa.nulls(rows, pa.string()),
    }
    schema = pa.schema(pa.field(name, own.type, name != "required") for name, own in columns.items())
    return pa.table(columns, schema)


def published(folder, write, rows, **flags):
    (folder / "data").mkdir(parents=True)
    write(rows, str(folder / "data/day.parquet"))
    output = {"path": str(folder / "out"), "shards": 2}
    shardmill.run({"inputs": {"train": str(folder / "data")}, "steps": STEPS, "output": output}, **flags)
    files = sorted((folder / "out").glob("*/*.parquet"))
    return [pq.read_table(file) for file in files], json.loads((folder / "out/stats.json").read_text())


def by_pyarrow(**options):
    return lambda rows, path: pq.write_table(rows, path, **options)


def by_duckdb(rows, path):
    duckdb.from_arrow(rows).write_parquet(path)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    rows = table(60_000)
    return rows, published(tmp_path_factory.mktemp("plain"), by_pyarrow(use_dictionary=False), rows)


@pytest.mark.parametrize(
    "write",
    [
        by_pyarrow(),
        by_pyarrow(data_page_version="2.0", data_page_size=700, write_batch_size=333, compression="zstd"),
        by_pyarrow(dictionary_pagesize_limit=20_000, data_page_size=9000, row_group_size=25_001),
        by_duckdb,
        lambda rows, path: pl.from_arrow(rows).write_parquet(path),
    ],
    ids=["pyarrow", "small pages of version 2", "plain pages after a dictionary", "duckdb", "polars"],
)
def test_every_writer_gives_the_dataset_of_plain_pages(plain, write, tmp_path):
    rows, expected = plain
    assert published(tmp_path, write, rows, workers=3) == expected


def test_small_batches_and_spills_give_it_too(plain, tmp_path):
    rows, expected = plain
    write = by_pyarrow(dictionary_pagesize_limit=4000, data_page_size=9000)
    assert published(tmp_path, write, rows, workers=2, memory_limit="30MiB") == expected


def test_workers_start_in_the_middle_of_a_row_group(project):
    numbers = np.arange(300_000)
    rows = pa.table({"x": pa.array(numbers // 7 % 1000, mask=numbers % 13 == 0)})
    Path("data").mkdir()
    pq.write_table(rows, "data/day.parquet", data_page_size=30_000)
    project.run(workers=2)
    assert project.rows() == rows


def test_a_value_that_no_row_has_any_more_cannot_fail_a_step(project):
    project.write("data/day", {"x": [1, 2, 1000] * 50})
    project.run([{"filter": {"where": "x < 100"}}, {"derive": {"x": "x * 4000000000000000000"}}])
    assert project.rows()["x"].to_pylist() == [4 * 10**18, 8 * 10**18] * 50


# Four indices of two bits each fill a byte, and a run's header stands before them.
INDICES = bytes([0b00_10_01_00]) * 4


@pytest.mark.parametrize(
    ("values", "version", "sound", "damaged", "cause"),
    [
        ([10, 20, 30, 10] * 4, "1.0", INDICES, INDICES[:-1] + b"\xff", "past the end of its dictionary"),
        ([10, 20, 30, 10] * 4, "1.0", b"\x05" + INDICES, b"\x09" + INDICES, "ends before its last row"),
        ([1, None] * 7 + [None, None], "2.0", b"\x05\x55\x15", b"\x05\x57\x15", "other nulls than its header"),
        ([10, 20, 30] * 5, "1.0", b"\x2c\x15\x1e", b"\x2c\x15\x20", "more rows than the footer"),
    ],
    ids=["an index", "the length of a run", "a level", "the rows of a page"],
)
def test_a_damaged_page_makes_the_file_bad(project, values, version, sound, damaged, cause):
    path = Path("data/day.parquet")
    path.parent.mkdir()
    pq.write_table(pa.table({"x": values}), path, compression="none", write_statistics=False, data_page_version=version)
    assert path.read_bytes().count(sound) == 1
    path.write_bytes(path.read_bytes().replace(sound, damaged))
    with pytest.raises(shardmill.InputError, match=rf"day\.parquet.*damaged.*{cause}"):
        project.run()
