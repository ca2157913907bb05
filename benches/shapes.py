"""Variations on Criteo's table and job."""

from dataclasses import dataclass, field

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
    # Expressions over the columns of an event, which come before the other steps. `I*` are numbers and `C*` categories.
    derive: dict[str, str] = field(default_factory=dict)

    @property
    def dense(self) -> list[str]:
        return DENSE + [name for name in self.derive if name.startswith("I")]

    @property
    def sparse(self) -> list[str]:
        return SPARSE + [name for name in self.derive if name.startswith("C")]


EXPRESSIONS = {
    "label": "cast(event in ('click', 'buy') as integer)",
    "I14": "price / quantity",
    "I15": "date_diff('day', signed_up, time)",
    "I16": "case when I1 > 10 then sqrt(I1) else coalesce(I2, 0) * 0.5 end",
    "C27": "hour(timezone('Europe/Oslo', time))",
    "C28": "dayofweek(time)",
    "C29": "json_extract_string(context, '$.device.os')",
    "C30": "regexp_extract(url, '/shop/([a-z]+)/', 1)",
    "C31": "lower(split_part(url, '/', 3))",
    "C32": "C6 || '_' || C19",
}


SHAPES = {
    "criteo": Shape(),
    "integers": Shape(integers=True),
    "long-text": Shape(uuids=("C1", "C10", "C11"), urls=("C2", "C12", "C20")),
    "lists": Shape(lists=("C2", "C3", "C12", "C23")),
    "small-files": Shape(files=1000),
    "threshold": Shape(freq_threshold=15),
    "expressions": Shape(derive=EXPRESSIONS),
}
