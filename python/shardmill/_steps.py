"""Functions as steps of a pipeline."""

import json
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any, TypeVar

from shardmill import _native
from shardmill._errors import UsageError

Function = TypeVar("Function", bound=Callable[..., Any])
Steps = Mapping[str, Callable[..., Any]]
NativeSteps = list[tuple[str, int, Callable[[_native.Table, str], object]]]


def step(*, version: int) -> Callable[[Function], Function]:
    """Gives a step's function a version. Raise it when the function gives other values: that counts as an edit."""

    def mark(function: Function) -> Function:
        vars(function)["version"] = version
        return function

    return mark


def native_steps(steps: Steps | None) -> NativeSteps:
    if steps is None:
        return []
    if not isinstance(steps, Mapping):
        raise UsageError('`steps` must map names to functions, as in `{"name": function}`')
    if steps and not find_spec("pyarrow"):
        raise UsageError("steps in Python are given their rows by pyarrow; install it")
    found: NativeSteps = []
    for name, function in steps.items():
        version = getattr(function, "version", 0)
        if not isinstance(name, str) or not callable(function):
            raise UsageError(f"`steps` must map names to functions, but maps {name!r} to a {type(function).__name__}")
        if not isinstance(version, int) or not 0 <= version < 2**32:
            raise UsageError(f"the version of the step `{name}` is {version!r}; make it a whole number, 0 or more")
        found.append((name, version, _on_tables(name, function)))
    return found


def _on_tables(name: str, function: Callable[..., Any]) -> Callable[[_native.Table, str], object]:
    import pyarrow as pa

    def call(table: _native.Table, keywords: str) -> object:
        batch = pa.RecordBatchReader.from_stream(table).read_next_batch()
        return _as_batch(name, function(batch, **json.loads(keywords)))

    return call


def _as_batch(name: str, made: Any) -> object:
    """One batch, from whatever holds columns. A single column takes the step's name."""
    import pyarrow as pa

    if made is None:
        raise TypeError("the function returned nothing; return a dict of the new columns")
    if isinstance(made, Mapping):
        made = pa.table(dict(made))
    elif not hasattr(made, "columns"):
        made = pa.table({name: made})
    elif type(made).__module__.startswith("pandas"):
        made = pa.Table.from_pandas(made, preserve_index=False)
    table = pa.table(made)
    return pa.record_batch([column.combine_chunks() for column in table.columns], names=table.column_names)
