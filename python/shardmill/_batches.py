"""Batches of a split's rows, for training."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from shardmill import _native
from shardmill._errors import count

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Batches:
    """One rank's batches of one version. Each `iter` starts an epoch, and PyTorch takes it as an `IterableDataset`."""

    def __init__(self, plan: str, version: int, total: int, epoch: int, start_batch: int) -> None:
        self._plan, self._total = plan, total
        self.version = version
        self.set_epoch(epoch, start_batch)

    def set_epoch(self, epoch: int, start_batch: int = 0) -> None:
        """Chooses the order of the shards, and where to start, for the next `iter`."""
        self._epoch, self._start_batch = count("epoch", epoch), count("start_batch", start_batch)

    def __len__(self) -> int:
        return max(self._total - self._start_batch, 0)

    def __iter__(self) -> Iterator[dict[str, "NDArray[Any]"]]:
        torch_data = sys.modules.get("torch.utils.data")
        worker = torch_data and torch_data.get_worker_info()
        place = (worker.id, worker.num_workers) if worker else (0, 1)
        return _native.Batches(self._plan, self._epoch, self._start_batch, place)

    @property  # type: ignore[misc]
    def __class__(self) -> type["Batches"]:
        # `isinstance` comes here first, so PyTorch need not be imported for this, or before it.
        if torch_data := sys.modules.get("torch.utils.data"):
            torch_data.IterableDataset.register(Batches)
        return type(self)


def batches(
    out: str | os.PathLike[str],
    split: str = "train",
    batch_size: int = 4096,
    rank: int = 0,
    world_size: int = 1,
    *,
    version: int | None = None,
    since: int | None = None,
    epoch: int = 0,
    start_batch: int = 0,
    columns: Sequence[str] | None = None,
    drop_last: bool = False,
    prefetch: int = 4,
) -> Batches:
    """The rows of a split, as dicts of NumPy arrays. A list column comes as `<name>__values` and `<name>__offsets`.

    Args:
        rank: Ranks get disjoint rows and the same number of batches, if they all read one `version`.
        version: By default the latest, as of this call.
        since: Only the shards that are newer than that version.
        epoch: Any but 0 reorders the shards.
        start_batch: Goes on after so many batches, given as many loader workers as before.
        drop_last: Gives only full batches.
        prefetch: How many row groups are decoded ahead, side by side.
    """
    numbers = {"batch_size": batch_size, "rank": rank, "world_size": world_size, "prefetch": prefetch}
    numbers |= {name: value for name, value in (("version", version), ("since", since)) if value is not None}
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    request = {name: count(name, value) for name, value in numbers.items()}
    others = {"split": split, "columns": names, "drop_last": bool(drop_last)}
    return Batches(*_native.plan_batches(os.fspath(out), json.dumps({**request, **others})), epoch, start_batch)
