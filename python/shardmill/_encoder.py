"""Encodes records and tables as the shards were encoded."""

import os
import threading
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any, SupportsIndex, TypeVar, cast

from shardmill import _native
from shardmill._errors import GenerationError, InputError, count
from shardmill._events import encode_sequence, is_many, with_events
from shardmill._steps import Steps, native_steps
from shardmill._versions import Version, marked_version, number_of

Table = TypeVar("Table")


class Encoder:
    """The steps and fitted values of a dataset or an export. Any thread may use it, also during `refresh`.

    With a `version`, a number or a tag, it stays there. `steps` are the functions that the pipeline was run with.
    """

    def __init__(
        self, path: str | os.PathLike[str], version: Version | None = None, *, steps: Steps | None = None
    ) -> None:
        self._steps = steps
        self._path = os.fspath(path) if "://" in os.fspath(path) else os.path.abspath(path)
        self._is_pinned = version is not None
        self._open(number_of(path, version))

    def _open(self, version: int | None) -> None:
        self._native = _native.Encoder(self._path, version, self._is_pinned, native_steps(self._steps))
        self._refresh_locks: dict[int, threading.RLock] = {}

    @property
    def version(self) -> int:
        return self._native.commit()[1]

    @property
    def generation(self) -> int:
        """Ids are comparable within a generation."""
        return self._native.commit()[0]

    def encode(self, record: Any, events: Any = None) -> dict[str, Any]:
        """A raw record's row. An absent field is null, and steps that drop rows are skipped.

        With a `sequence` step, `record` is all raw events of one key, as a list of records or a table. The row has its
        whole sequence, or its latest session, less the events that training would not see. A field that all events
        lack is an error, as in `transform`.

        `events` are raw events that this version does not have yet, for `history` steps to see as well: a list of
        records or a table. Where the steps have different inputs, it is a dict of those by the name of a feature.
        """
        native = self._native if events is None else with_events(self._native, events)
        if native.has_sequence() and is_many(record):
            return encode_sequence(native, record)
        if not hasattr(record, "keys"):
            raise TypeError(f"a {type(record).__name__} is no record; give one dict, or a table to `transform`")
        return native.encode(record if isinstance(record, dict) else dict(record))

    def transform(self, table: Table, events: Any = None) -> Table:
        """Raw rows as the shards would hold them, less those that a step drops.

        It takes a table of pyarrow, Polars or pandas, or a dict of lists, and returns the same kind. `events` are as
        for `encode`. The table's own rows are no events of a `history`. A `sequence` makes a row of each key's.
        """
        if events is not None:
            seeing = object.__new__(Encoder)
            seeing._native = with_events(self._native, events)
            return seeing.transform(table)
        if type(table).__name__ == "Series":
            raise TypeError("a Series is no table; give a DataFrame, or one record to `encode`")
        libraries = {kind.__module__.partition(".")[0] for kind in type(table).__mro__}
        kinds = {"pandas": self._of_pandas, "polars": self._of_polars, "pyarrow": self._of_pyarrow}
        transform = next((own for library, own in kinds.items() if library in libraries), self._of_other)
        return cast(Table, transform(table))

    def decode(self, column: str, ids: Iterable[SupportsIndex]) -> list[Any]:
        """The values that ids stand for: a tuple for a combo, and `None` for an id that has no value of its own."""
        values = self._native.decode(column, [count("ids", id) for id in ids])
        return [tuple(value) if isinstance(value, list) else value for value in values]

    def reassigned(self, column: str, since: Version) -> list[int]:
        """The ids that may no longer stand for what they did in that version, so that a trainer can reset their rows.

        After a rollback, some of them lie past the end of today's table.
        """
        return self._native.reassigned(column, marked_version(self._path, "since", since)[0])

    def embedding_sizes(self) -> dict[str, tuple[int, int]]:
        """For each column of ids, how many rows its embedding table needs, and a width to start from."""
        return dict(self._native.embedding_sizes())

    def refresh(self, ids_only: bool = False) -> bool:
        """Reads the new commits, and says whether there was any.

        After a rebuild, or a restore to before its version, it raises `GenerationError`. With `ids_only` it also does
        for a commit that has changed a step or a fitted value in use.
        """
        # Each process has a lock of its own, since a fork may come while another thread holds the parent's.
        with self._refresh_locks.setdefault(os.getpid(), threading.RLock()):
            before = self._native
            after = before.refreshed(bool(ids_only))
            # A signal's handler may have refreshed it meanwhile, in this very thread.
            if after is not None and self._native is before:
                self._native = after
            return self.version > before.commit()[1]

    def __getstate__(self) -> tuple[Any, ...]:
        native = self._native
        return self._path, self._is_pinned, native.commit(), native.mark(), self._steps

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._path, self._is_pinned, commit = state[:3]
        self._steps = state[4] if len(state) > 4 else None
        self._open(commit[1])
        # The pickles and the exports of earlier releases have no mark.
        marks = {*state[3:4], self._native.mark()} - {None}
        if self._native.commit() != commit or len(marks) > 1:
            raise GenerationError(
                f"{self._path}: another dataset has taken this one's place, or it was restored to before version "
                f"{commit[1]}; open a new encoder"
            )

    def __repr__(self) -> str:
        return f"<shardmill.Encoder of {self._path!r}, generation {self.generation}, version {self.version}>"

    def _known(self, names: Iterable[Any]) -> list[str]:
        """Other columns are not converted, since they may hold anything."""
        inputs = set(self._native.inputs())
        return list(dict.fromkeys(name for name in names if name in inputs))

    def _of_pyarrow(self, table: Any) -> Any:
        import pyarrow as pa

        result = pa.table(self._native.transform(table))
        if isinstance(table, pa.RecordBatch):
            return pa.record_batch([column.combine_chunks() for column in result.columns], schema=result.schema)
        return result.to_reader() if isinstance(table, pa.RecordBatchReader) else result

    def _of_polars(self, table: Any) -> Any:
        import polars as pl

        if isinstance(table, pl.LazyFrame):
            return self._of_polars(table.collect()).lazy()

        def typed(kind: Any) -> Any:
            """Polars exports values of no type in a form that Arrow refuses."""
            if isinstance(kind, pl.Struct):
                return pl.Struct({field.name: typed(field.dtype) for field in kind.fields})
            return pl.List(typed(kind.inner)) if isinstance(kind, pl.List) else pl.Boolean if kind == pl.Null else kind

        known = table.select(table[name].cast(typed(table[name].dtype)) for name in self._known(table.columns))
        return pl.DataFrame(self._native.transform(known if known.width else table))

    def _of_pandas(self, table: Any) -> Any:
        import pandas as pd

        in_index = [name for name in self._known(table.index.names) if name not in table.columns]
        whole = table.assign(**{name: table.index.get_level_values(name) for name in in_index})
        known = whole[self._known(whole.columns)]
        if known.columns.has_duplicates:
            raise InputError(
                f"the table has two columns named `{known.columns[known.columns.duplicated()][0]}`; drop one"
            )
        result = self._through_arrow(known) if find_spec("pyarrow") else None
        if result is None:
            columns = self._of_other({name: known[name].tolist() for name in known.columns})
            has_gaps = {name for name, cells in columns.items() if set(map(type, cells)) == {int, type(None)}}
            result = pd.DataFrame({name: pd.array(own) if name in has_gaps else own for name, own in columns.items()})
        has_same_rows = len(result) == len(table) and not self._native.has_sequence()
        return result.set_axis(table.index) if has_same_rows else result

    def _through_arrow(self, frame: Any) -> Any:
        """`None` if some column has mixed types, which Arrow cannot hold."""
        import pyarrow as pa

        for name in frame.columns:
            if frame[name].dtype == object:
                _native.check_nesting(name, frame[name].tolist())
        try:
            table = pa.Table.from_pandas(frame, preserve_index=False)
        except (pa.ArrowException, OverflowError):
            return None
        encoded = self._of_pyarrow(table)
        result = encoded.to_pandas(integer_object_nulls=True)
        # As floats, large integers would change.
        gappy = [own for own in encoded.schema if pa.types.is_integer(own.type) and encoded[own.name].null_count]
        return result.astype({own.name: str(own.type).replace("u", "U").replace("i", "I") for own in gappy})

    def _of_other(self, table: Any) -> Any:
        if hasattr(table, "__arrow_c_stream__"):
            return self._native.transform(table)
        if not isinstance(table, Mapping):
            raise TypeError(f"a {type(table).__name__} is no table; give one of pyarrow, Polars or pandas, or a dict")
        columns = [(name, table[name]) for name in self._known(table)]
        for name, cells in columns:
            if isinstance(cells, str | bytes) or not isinstance(cells, Iterable):
                raise InputError(f"column `{name}` is one value and not a list; `encode` takes a single record")
        return self._native.transform_lists([(name, list(cells)) for name, cells in columns]).to_dict()
