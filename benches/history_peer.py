"""The job of `history.yaml` in DuckDB. With `compare`, it checks that both outputs have the same rows."""

import sys
from pathlib import Path

import duckdb

JOB = """
COPY (
    SELECT *,
        count(*) OVER week AS events_7d,
        sum(price) OVER week AS spent_7d,
        coalesce(list(item) OVER latest, []) AS recent_items
    FROM 'data/*.parquet'
    WINDOW
        week AS (PARTITION BY user ORDER BY time
            RANGE BETWEEN INTERVAL 7 DAYS PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING),
        latest AS (PARTITION BY user ORDER BY time ROWS BETWEEN 20 PRECEDING AND 1 PRECEDING)
    ORDER BY hash(time)
) TO 'duckdb/rows.parquet'
"""
# DuckDB's sums are rounded at each step, and prices have two decimals.
DIGEST = "SELECT count(*), sum(hash(user, time, item, events_7d, round(spent_7d, 2), recent_items)) FROM '{}/*.parquet'"

if __name__ == "__main__":
    if sys.argv[1:] == ["compare"]:
        ours, theirs = (duckdb.execute(DIGEST.format(folder)).fetchall() for folder in ("shardmill/train", "duckdb"))
        sys.exit(0 if ours == theirs else "the rows differ from DuckDB's")
    Path("duckdb").mkdir()
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(JOB)
