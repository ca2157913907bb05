"""Hands an encoder events: those that have happened since its version, or those of one sequence."""

from collections.abc import Iterable, Mapping
from typing import Any

from shardmill import _native
from shardmill._errors import InputError


def with_events(encoder: _native.Encoder, events: Any) -> _native.Encoder:
    """One that also sees these events: records or a table, or a dict of those by the name of a feature."""
    features = encoder.history_features()
    if not (isinstance(events, Mapping) and all(name in features for name in events)):
        return _with_table(encoder, None, events)
    # In the order of the steps, since a later one may read what an earlier one makes of its events.
    for feature in sorted(events, key=features.index):
        encoder = _with_table(encoder, feature, events[feature])
    return encoder


def is_many(events: Any) -> bool:
    """Whether they are anything but one record. That has a time, so a dict with only lists is a table."""
    if not isinstance(events, Mapping):
        return True
    return bool(events) and all(_is_list(cells) for cells in events.values())


def encode_sequence(encoder: _native.Encoder, events: Any) -> dict[str, Any]:
    """The row for one key's events, which are records or a table."""
    known = encoder.inputs()
    columns = _columns_of(events, known)
    if columns is None:
        return encoder.encode_sequence(events)
    return encoder.encode_sequence_lists(list(columns.items()))


def _with_table(encoder: _native.Encoder, feature: str | None, events: Any) -> _native.Encoder:
    known = encoder.event_columns(feature)
    if feature is None and isinstance(events, Mapping) and not any(name in events for name in known):
        # Its keys may be meant as features, and then this names the nearest.
        for name in events:
            encoder.event_columns(str(name))
    columns = _columns_of(events, known)
    if columns is None:
        return encoder.with_events(feature, events)
    return encoder.with_event_lists(feature, list(columns.items()))


def _columns_of(events: Any, known: list[str]) -> dict[str, list[Any]] | None:
    """The known columns of records or of a table, as lists. `None` for a table that can be passed on as Arrow."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(events).__mro__}
    if libraries & {"pandas", "polars"} and hasattr(events, "columns"):
        columns = {name: events[name].to_list() for name in known if name in events.columns}
    elif hasattr(events, "__arrow_c_stream__"):
        return None
    elif isinstance(events, Mapping):
        columns = {name: _cells(name, events[name]) for name in known if name in events}
    else:
        events = list(events) if isinstance(events, Iterable) else [events]
        if not all(isinstance(record, Mapping) for record in events):
            raise TypeError("`events` must be a list of dicts, or a table of pyarrow, Polars or pandas")
        given = [name for name in known if any(name in record for record in events)]
        columns = {name: [record.get(name) for record in events] for name in given}
    if len(events) == 0:
        return {name: [] for name in known}
    if not columns:
        raise InputError(f"the events have none of the columns {', '.join(f'`{name}`' for name in known)}")
    return columns


def _is_list(cells: Any) -> bool:
    return isinstance(cells, Iterable) and not isinstance(cells, str | bytes)


def _cells(name: str, cells: Any) -> list[Any]:
    if not _is_list(cells):
        raise InputError(f"column `{name}` of the events is one value and not a list; put a single event in a list")
    return list(cells)
