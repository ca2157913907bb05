"""Variations on Criteo's table and job."""

from dataclasses import dataclass

DENSE = [f"I{i}" for i in range(1, 14)]
SPARSE = [f"C{i}" for i in range(1, 27)]


@dataclass(frozen=True)
class Shape:
    # Every category is a 64-bit integer.
    integers: bool = False
    uuids: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    # Each row has up to six of their values.
    lists: tuple[str, ...] = ()
    # How many files hold the rows. By default each has a million.
    files: int | None = None
    freq_threshold: int = 1


SHAPES = {
    "criteo": Shape(),
    "integers": Shape(integers=True),
    "long-text": Shape(uuids=("C1", "C10", "C11"), urls=("C2", "C12", "C20")),
    "lists": Shape(lists=("C2", "C3", "C12", "C23")),
    "small-files": Shape(files=1000),
    "threshold": Shape(freq_threshold=15),
}
