"""Hands an encoder the events that have happened since its version."""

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


def _with_table(encoder: _native.Encoder, feature: str | None, events: Any) -> _native.Encoder:
    known = encoder.event_columns(feature)
    libraries = {kind.__module__.partition(".")[0] for kind in type(events).__mro__}
    if libraries & {"pandas", "polars"} and hasattr(events, "columns"):
        columns = {name: events[name].to_list() for name in known if name in events.columns}
    elif hasattr(events, "__arrow_c_stream__"):
        return encoder.with_events(feature, events)
    elif isinstance(events, Mapping):
        columns = {name: _cells(name, events[name]) for name in known if name in events}
    else:
        records = list(events) if isinstance(events, Iterable) else [events]
        if not all(isinstance(record, Mapping) for record in records):
            raise TypeError("`events` must be a list of dicts, or a table of pyarrow, Polars or pandas")
        given = [name for name in known if any(name in record for record in records)]
        columns = {name: [record.get(name) for record in records] for name in given}
        events = records
    if not columns and len(events) > 0:
        if feature is None and isinstance(events, Mapping):
            # Its keys may be meant as features, and then this names the nearest.
            for name in events:
                encoder.event_columns(str(name))
        raise InputError(f"the events have none of the columns {', '.join(f'`{name}`' for name in known)}")
    return encoder.with_event_lists(feature, list(columns.items()))


def _cells(name: str, cells: Any) -> list[Any]:
    if isinstance(cells, str | bytes) or not isinstance(cells, Iterable):
        raise InputError(f"column `{name}` of the events is one value and not a list; put a single event in a list")
    return list(cells)
