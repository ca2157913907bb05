"""The bounds of columns in the footers of shards."""

from pathlib import Path

import duckdb
import pyarrow.parquet as pq


def statistics(project):
    (shard,) = project.manifest()["splits"]["train"]["shards"]
    group = pq.read_metadata(Path("out", shard["path"])).row_group(0)
    found = [group.column(place).statistics for place in range(group.num_columns)]
    return [own and (own.min, own.max, own.null_count) for own in found]


def test_shards_in_order_have_statistics_that_follow_a_retraction(project):
    project.write("data/0", {"n": [-5, None, 3], "text": ["b", "c", None], "x": [0.5, -1.5, None]})
    project.write("data/1", {"n": [9], "text": ["a"], "x": [7.0]})
    project.run()
    assert statistics(project)[:2] == [(-5, 9, 1), ("a", "c", 1)]
    bounds = "select stats_min_value, stats_max_value from parquet_metadata('out/train/*.parquet') where column_id = 2"
    assert duckdb.sql(bounds).fetchall() == [("-1.5", "7.0")]
    Path("data/1.parquet").unlink()
    project.run()
    assert statistics(project)[:2] == [(-5, 3, 1), ("b", "c", 1)]
    project.run(output={"shuffle": True})
    assert statistics(project) == [None] * 3
