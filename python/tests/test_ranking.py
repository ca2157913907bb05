"""Ids where several workers share the work on one vocabulary."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import shardmill


@pytest.mark.filterwarnings("ignore:the vocabulary `x` is full")
@pytest.mark.parametrize("limits", [{}, {"max_size": 25_000}])
def test_workers_rank_a_large_vocabulary_in_ranges(project, limits):
    values = np.random.default_rng(0).integers(60_000, size=70_000)
    project.write("data/day", {"x": values})
    project.run([{"categorify": {"columns": "x", **limits}}], workers=3)
    distinct, counts = np.unique(values, return_counts=True)
    ranked = distinct[np.argsort(-counts, kind="stable")][: limits.get("max_size", len(values)) - 3]
    assert pq.read_table("out/categories/unique.x.parquet")["x"].to_pylist() == ranked.tolist()
    ids = dict(zip(ranked.tolist(), range(3, 3 + len(ranked)), strict=True))
    assert project.rows()["x"].to_pylist() == [ids.get(value, 2) for value in values.tolist()]


def test_freed_ids_are_shared_out_over_the_ranges(project):
    steps = [{"categorify": {"columns": "x", "recycle_after": 1}}]
    for day, values in enumerate([range(25_000), [-1], [-1], range(100_000, 140_000)]):
        shutil.rmtree("data", ignore_errors=True)
        project.write(f"data/{day}", {"x": values})
        project.run(steps, workers=3)
    assert project.rows()["x"].to_pylist() == [*range(3, 25_003), *range(25_004, 40_004)]


def test_a_recount_keeps_the_ids_of_values_that_have_gone(project):
    project.write("data/0", {"x": [f"old {number}" for number in range(3000)]})
    project.run([{"categorify": {"columns": "x"}}], workers=3)
    before = pq.read_table("out/categories/unique.x.parquet")["x"].to_pylist()
    Path("data/0.parquet").unlink()
    project.write("data/1", {"x": ["new", "old 7", "old 7"]})
    for workers in [3, 2]:
        project.run(reshuffle=True, workers=workers)
        after = pq.read_table("out/categories/unique.x.parquet").to_pydict()
        assert after["x"] == [*before, "new"]
        assert after["x_size"] == [2 * (value == "old 7") for value in before] + [1]
        assert shardmill.Encoder("out").encode({"x": before[-1]})["x"] == 3002
