"""Expressions against DuckDB, and served records against shards."""

import re
import subprocess
import sys

import duckdb
import pyarrow as pa
import pytest
from expression_cases import FORMS, MACROS, expressions, table

import shardmill

SEEDS = 40
EXPRESSIONS_A_SEED = 250
ROWS = table()


def bits(values):
    """Tells -0.0 from 0.0, and 1 from 1.0 and from True."""
    return [value.isoformat() if hasattr(value, "isoformat") else repr(value) for value in values]


def from_duckdb(texts):
    """For each expression, a list of its one value in each row, or None where the row fails."""
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        connection.execute(MACROS)
        connection.register("rows", ROWS)
        query = f"select {', '.join(f'try([{text}]) as e{place}' for place, text in enumerate(texts))} from rows"
        return [column.to_pylist() for column in pa.table(connection.sql(query)).columns]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_expressions_give_what_duckdb_gives_in_shards_and_when_served(project, seed):
    ours, theirs = zip(*expressions(seed, EXPRESSIONS_A_SEED))
    expected = from_duckdb(theirs)
    failing = [[row for row, cell in enumerate(cells) if cell is None] for cells in expected]
    # A row that fails is left out, unless a record names the expression in `forced`.
    derive = {
        f"e{place}": f"case when row not in ({', '.join(map(str, rows))}) or forced = {place} then {text} end"
        if rows
        else text
        for place, (text, rows) in enumerate(zip(ours, failing))
    }
    project.write("data/0", ROWS)
    project.run([{"derive": derive}], output={"columns": list(derive)})
    shards = project.rows()
    encoder = shardmill.Encoder("out")
    records = ROWS.to_pylist()
    served = [encoder.encode(record) for record in records]

    differences = []
    for place, name in enumerate(derive):
        written = bits(shards[name].to_pylist())
        assert bits(row[name] for row in served) == written, ours[place]
        wanted = bits(cell and cell[0] for cell in expected[place])
        wrong = [(row, own, other) for row, (own, other) in enumerate(zip(written, wanted)) if own != other]
        differences += [f"{ours[place]} in row {row} gives {own}, not {other}" for row, own, other in wrong[:1]]
        for row in failing[place][:2]:
            try:
                value = encoder.encode(records[row] | {"forced": place})[name]
                differences.append(f"{ours[place]} in row {row} gives {value!r}, and should fail")
            except shardmill.InputError as error:
                assert error.column == name
    assert not differences, "\n".join(differences)


def test_every_function_is_among_the_generated_ones():
    page = subprocess.run([sys.executable, "-m", "shardmill", "functions"], capture_output=True, text=True, check=True)
    listed = set(re.findall(r"^\| `(\w+)\(", page.stdout, re.MULTILINE))
    assert len(listed) > 60
    assert listed <= set(re.findall(r"(\w+)\(", " ".join(ours for _, ours, _ in FORMS)))
