"""Random changes to an input's files, for the models of the steps that keep events."""

from pathlib import Path


def change_files(draw, folder, files, turn, put):
    """Mostly the next day comes. Its times may tie with the last day's. `put` takes a folder, a number and a time."""
    kind = draw.choice(["next", "next", "next", "late", "replace", "remove"]) if len(files) > 1 else "next"
    if kind == "next":
        put(folder, 100 + turn, 10 * turn + draw.choice([0, 1]))
    elif kind == "late":
        put(folder, draw.randrange(100), draw.randrange(10 * turn))
    elif kind == "replace":
        put(folder, draw.choice(list(files)), draw.randrange(10 * turn))
    else:
        number = draw.choice(list(files))
        del files[number]
        Path(f"{folder}/{number}.parquet").unlink()
