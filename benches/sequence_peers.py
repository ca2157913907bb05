"""The job of `sequence.yaml` in `duckdb` or `polars`. With `compare`, it checks that all outputs have the same rows."""

import sys
from pathlib import Path

CORE = 5
MAX_LENGTH = 200
# How many of a user's last events each split leaves out. A core of 5 leaves no user too short for that.
SPLITS = {"train": 2, "valid": 1, "test": 0}


def with_duckdb() -> None:
    import duckdb

    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql("SET preserve_insertion_order = false")
    duckdb.sql("CREATE TABLE events AS FROM 'data/*.parquet'")
    short = "{0} IN (SELECT {0} FROM events GROUP BY {0} HAVING count(*) < {1})"
    drop = f"DELETE FROM events WHERE {short.format('user', CORE)} OR {short.format('item', CORE)}"
    while duckdb.execute(drop).fetchall()[0][0] > 0:
        pass
    duckdb.sql("""
        CREATE TABLE lists AS
        SELECT user, list(item ORDER BY time) AS item, list(rating ORDER BY time) AS rating
        FROM events GROUP BY user ORDER BY hash(user)
    """)
    for split, left_out in SPLITS.items():
        cut = f"[greatest(len(item) - {left_out + MAX_LENGTH - 1}, 1):len(item) - {left_out}]"
        rows = f"SELECT user, item{cut} AS item, rating{cut} AS rating FROM lists"
        duckdb.sql(f"COPY ({rows}) TO 'duckdb/{split}/rows.parquet'")


def with_polars() -> None:
    import polars as pl

    events = pl.read_parquet("data/*.parquet")
    while True:
        short = {name: events.group_by(name).len().filter(pl.col("len") < CORE)[name] for name in ("user", "item")}
        if all(values.is_empty() for values in short.values()):
            break
        events = events.filter(*(~pl.col(name).is_in(values.implode()) for name, values in short.items()))
    lists = events.sort("time").group_by("user").agg("item", "rating").sample(fraction=1, shuffle=True)
    for split, left_out in SPLITS.items():
        end = pl.col("item").list.len().cast(pl.Int64) - left_out
        start = (end - MAX_LENGTH).clip(lower_bound=0)
        rows = lists.with_columns(pl.col("item", "rating").list.slice(start, end - start))
        rows.write_parquet(f"polars/{split}/rows.parquet", compression="snappy")


def compare() -> None:
    import duckdb

    for split in SPLITS:
        digest = "SELECT count(*), sum(hash(user, item, rating)) FROM '{}/{}/*.parquet'"
        found = [duckdb.execute(digest.format(tool, split)).fetchall() for tool in ("shardmill", "duckdb", "polars")]
        if found.count(found[0]) < len(found):
            sys.exit(f"the rows of `{split}` differ: {found}")


if __name__ == "__main__":
    if sys.argv[1] == "compare":
        compare()
    else:
        for name in SPLITS:
            Path(sys.argv[1], name).mkdir(parents=True)
        {"duckdb": with_duckdb, "polars": with_polars}[sys.argv[1]]()
