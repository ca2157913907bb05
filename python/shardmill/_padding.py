"""Lists as rectangles."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex

from shardmill import _native
from shardmill._errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import NDArray

MOST_CELLS = 2**31


@dataclass(frozen=True)
class Padding:
    """The width of each column that is padded, and whether its padding comes first."""

    widths: dict[str, int]
    is_left: bool

    def __call__(self, batch: dict[str, "NDArray[Any]"]) -> dict[str, "NDArray[Any]"]:
        for name, width in self.widths.items():
            values, offsets = batch.pop(f"{name}__values"), batch.pop(f"{name}__offsets")
            batch[name], batch[f"{name}__lengths"] = self._rectangle(values, offsets, width)
        return batch

    def _rectangle(
        self, values: "NDArray[Any]", offsets: "NDArray[Any]", width: int
    ) -> tuple["NDArray[Any]", "NDArray[Any]"]:
        import numpy as np

        lengths = np.minimum(np.diff(offsets), width)
        if len(values) > lengths.sum():
            # A list that is too long keeps its latest items.
            firsts = offsets[1:] - np.cumsum(lengths)
            values = values[np.repeat(firsts, lengths) + np.arange(lengths.sum())]
        places = np.arange(width)
        is_item = places >= (width - lengths)[:, None] if self.is_left else places < lengths[:, None]
        filling = {"O": None, "M": "NaT", "m": "NaT"}.get(values.dtype.kind, 0)
        rectangle = np.full(is_item.shape, filling, values.dtype)
        rectangle[is_item] = values
        return rectangle, lengths


def padding(plan: str, batch_size: int, pad: int | Mapping[str, int] | None, pad_side: str) -> Padding | None:
    """What `pad` and `pad_side` mean for the columns of a plan's batches."""
    if pad_side not in ("left", "right"):
        raise UsageError(f"`pad_side` is {pad_side!r}; make it 'left' or 'right'")
    if pad is None:
        return None
    columns = _native.batch_columns(plan)
    lists = {name: length for name, is_list, length in columns if is_list}
    if isinstance(pad, Mapping):
        widths = {name: _width(width, batch_size) for name, width in pad.items()}
    else:
        # A vector of fixed size is no sequence, and would lose its meaning if it were cut.
        widths = {name: length or _width(pad, batch_size) for name, length in lists.items()}
    for name in widths:
        if name not in lists:
            known = ", ".join(f"`{own}`" for own in lists) or "none"
            raise UsageError(f"`pad` names `{name}`, which is no column of lists in the batches; those are {known}")
        if any(own == f"{name}__lengths" for own, _, _ in columns):
            raise UsageError(f"a list's lengths would hide the column `{name}__lengths`; leave one out with `columns`")
    return Padding(widths, pad_side == "left")


def _width(pad: int, batch_size: int) -> int:
    most = MOST_CELLS // batch_size
    if isinstance(pad, bool) or not isinstance(pad, SupportsIndex) or not 1 <= operator.index(pad) <= most:
        raise UsageError(f"`pad` is {pad!r}; make it a width from 1 to {most:,}, the limit for this `batch_size`")
    return operator.index(pad)
