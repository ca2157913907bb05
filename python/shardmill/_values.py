"""The values that the native module leaves to Python: times, decimals, and those of NumPy and pandas."""

import datetime as dt
from collections.abc import Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

DATE, LOCAL, INSTANT, OF_DAY, DURATION, DECIMAL = range(6)
EPOCH = dt.datetime(1970, 1, 1)
EPOCH_DATE = EPOCH.date()
UTC_EPOCH = EPOCH.replace(tzinfo=dt.timezone.utc)
MICROSECOND = dt.timedelta(microseconds=1)


def _nanoseconds(length: dt.timedelta) -> int:
    # Those of pandas are finer than Python's.
    return length // MICROSECOND * 1000 + getattr(length, "nanoseconds", 0)


def to_plain(value: Any) -> tuple[int | None, object]:
    """A kind of time with its nanoseconds, a decimal with its digits, or no kind with a built-in value."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None, None
    if isinstance(value, dt.datetime):
        is_local = value.utcoffset() is None
        return (LOCAL, _nanoseconds(value - EPOCH)) if is_local else (INSTANT, _nanoseconds(value - UTC_EPOCH))
    if isinstance(value, dt.date):
        return DATE, _nanoseconds(value - EPOCH_DATE)
    if isinstance(value, dt.time) and value.tzinfo is None:
        return OF_DAY, _nanoseconds(dt.datetime.combine(EPOCH, value) - EPOCH)
    if isinstance(value, dt.timedelta):
        return DURATION, _nanoseconds(value)
    if isinstance(value, Decimal):
        return (None, None) if value.is_nan() else (DECIMAL, format(value, "f"))
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m"):
        if value.ndim > 0:
            return None, list(value)
        if isinstance(value.item(), int):
            return (LOCAL if value.dtype.kind == "M" else DURATION), int(
                value.astype(f"{value.dtype.kind}8[ns]").item()
            )
    for convert in ("tolist", "to_list", "as_py"):
        if hasattr(value, convert):
            return None, getattr(value, convert)()
    if isinstance(value, Mapping):
        return None, dict(value)
    if isinstance(value, UUID):
        return None, value.bytes
    if isinstance(value, bytearray):
        return None, bytes(value)
    raise TypeError(f"a {type(value).__name__} cannot be encoded; give text, a number, a time or a list")


def to_time(kind: int, nanoseconds: int) -> object:
    """As one of Python's own types, or as NumPy's where those cannot hold it."""
    if nanoseconds % 1000 == 0:
        try:
            length = dt.timedelta(microseconds=nanoseconds // 1000)
            moment = length if kind == DURATION else (UTC_EPOCH if kind == INSTANT else EPOCH) + length
        except OverflowError:
            pass
        else:
            if isinstance(moment, dt.datetime) and kind in (DATE, OF_DAY):
                return moment.date() if kind == DATE else moment.time()
            return moment
    import numpy as np

    unit, each = next(
        (unit, each) for unit, each in (("ms", 10**6), ("us", 1000), ("ns", 1)) if nanoseconds % each == 0
    )
    return np.int64(nanoseconds // each).astype(f"{'m' if kind in (OF_DAY, DURATION) else 'M'}8[{unit}]")
