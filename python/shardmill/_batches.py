"""Batches of a split's rows, for training."""

import copy
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing import context
from typing import TYPE_CHECKING, Any

from shardmill import _native
from shardmill._errors import UsageError, count
from shardmill._padding import Padding, padding
from shardmill._position import Position
from shardmill._progress import Progress
from shardmill._versions import Version, marked_version

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Batches:
    """One rank's batches of one version. Each `iter` starts an epoch, and PyTorch takes it as an `IterableDataset`."""

    # The pickles of earlier releases have none.
    _padding: Padding | None = None
    # That of this process's latest pass while it lasts, and the one that `load_state_dict` has given for the next.
    _progress: Progress | None = None
    _resumed: Progress | None = None

    def __init__(
        self, plan: str, version: int, total: int, epoch: int, start_batch: int, padding: Padding | None = None
    ) -> None:
        self._plan = plan
        self._padding = padding
        self._total = total
        self._position = Position.at(count("epoch", epoch), count("start_batch", start_batch))
        self.version = version

    @property
    def commit(self) -> str:
        """The version, as text that also tells it from one with the same number after a backup has been restored."""
        mark = json.loads(self._plan).get("mark")
        return f"{self.version}-{mark}" if mark else str(self.version)

    def set_epoch(self, epoch: int, start_batch: int | None = None) -> None:
        """Chooses the order of the shards from the next `iter` on, and where that one pass starts.

        Without `start_batch`, another epoch starts at its beginning, and the present one keeps the start that it has.
        """
        epoch = count("epoch", epoch)
        if start_batch is not None or epoch != self._position.epoch:
            self._progress = self._resumed = None
        if start_batch is not None:
            self._position.move(epoch, count("start_batch", start_batch))
        elif epoch != self._position.epoch:
            self._position.move(epoch, 0)

    def __len__(self) -> int:
        """That of the next pass."""
        taken = self._resumed.taken if self._resumed else 0
        return max(self._total - self._position.start - taken, 0)

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass of this process stands, or between passes where the next starts, as plain values."""
        progress = self._resumed or self._progress or Progress(self._position.epoch, self._position.start, _place())
        return {"commit": self.commit, "settings": self._settings(), **progress.to_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next pass go on from there, in the version that was read then, whatever has been committed since."""
        progress = Progress.from_dict(state)
        others = [name for name, own in self._settings().items() if state["settings"].get(name) != own]
        if others:
            raise UsageError(f"this state was saved with another `{others[0]}`; call `batches` as it was called then")
        if state["commit"] != self.commit:
            plan = json.loads(self._plan)
            request = plan["request"] | _marked_version(plan["root"], "version", state["commit"])
            self._plan, self.version, self._total = _native.plan_batches(plan["root"], json.dumps(request))
        self._position.move(progress.epoch, progress.start)
        self._resumed = progress

    def _settings(self) -> dict[str, Any]:
        request = json.loads(self._plan)["request"]
        names = ["split", "since", "batch_size", "rank", "world_size", "drop_last", "interleave", "seed"]
        return {name: request.get(name, 0) for name in names}

    def __iter__(self) -> Iterator[dict[str, "NDArray[Any]"]]:
        torch_data = sys.modules.get("torch.utils.data")
        worker = torch_data and torch_data.get_worker_info()
        place = _place()
        progress = Progress(*self._position.begin_pass(place[0], _pass_number(worker)), place)
        if self._resumed is not None:
            progress, self._resumed = self._resumed.taken_over_by(place), None
        self._progress = progress
        native = _native.Batches(self._plan, progress.epoch, progress.start, place, progress.taken)
        reader: Iterator[dict[str, NDArray[Any]]] = _Counted(native, progress, self)
        if self._padding is not None:
            reader = map(self._padding, reader)
        if torch_data is None:
            return reader
        # It imports NumPy, which `import shardmill` does not.
        from shardmill._times import for_loader

        return map(for_loader, reader)

    def __getstate__(self) -> dict[str, Any]:
        # `copy.copy` would otherwise share the position, and only a process that is being started should.
        position = self._position if context.get_spawning_popen() else copy.copy(self._position)
        return self.__dict__ | {"_position": position}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        # An earlier release pickled the two numbers themselves.
        if "_position" not in state:
            self._position = Position.at(state["_epoch"], state["_start_batch"])

    @property  # type: ignore[misc]
    def __class__(self) -> type["Batches"]:
        # `isinstance` comes here first, so PyTorch need not be imported for this, or before it.
        if torch_data := sys.modules.get("torch.utils.data"):
            torch_data.IterableDataset.register(Batches)
        return type(self)


class _Counted:
    """A pass, which notes how far it has come. It is no generator, so that several threads may take from it."""

    def __init__(self, reader: Iterator[dict[str, Any]], progress: Progress, owner: Batches) -> None:
        self._reader = reader
        self._progress = progress
        self._owner = owner

    def __iter__(self) -> "_Counted":
        return self

    def __next__(self) -> dict[str, Any]:
        try:
            batch = next(self._reader)
        except StopIteration:
            if self._owner._progress is self._progress:
                self._owner._progress = None
            raise
        self._progress.taken += 1
        return batch


def _place() -> tuple[int, int]:
    """This loader worker's number, and how many there are."""
    torch_data = sys.modules.get("torch.utils.data")
    worker = torch_data and torch_data.get_worker_info()
    return (worker.id, worker.num_workers) if worker else (0, 1)


def _pass_number(worker: Any) -> int:
    """Tells the workers of one pass from those of the next. PyTorch draws a seed for them, and adds each one's id."""
    if not worker:
        return 1
    seed = getattr(worker, "seed", worker.id) - worker.id
    return 2 + hash((seed, worker.num_workers)) % 2**63


def _marked_version(out: str | os.PathLike[str], name: str, value: Version | None) -> dict[str, int | str | None]:
    """As the keys of a request."""
    return {} if value is None else dict(zip([name, f"{name}_mark"], marked_version(out, name, value), strict=True))


def batches(
    out: str | os.PathLike[str],
    split: str = "train",
    batch_size: int = 4096,
    rank: int = 0,
    world_size: int = 1,
    *,
    version: Version | None = None,
    since: Version | None = None,
    epoch: int = 0,
    start_batch: int = 0,
    columns: Sequence[str] | None = None,
    drop_last: bool = False,
    prefetch: int = 4,
    pad: int | Mapping[str, int] | None = None,
    pad_side: str = "left",
    interleave: int | None = None,
    seed: int = 0,
) -> Batches:
    """The rows of a split, as dicts of NumPy arrays. A list column comes as `<name>__values` and `<name>__offsets`.

    Args:
        rank: Ranks get disjoint rows and the same number of batches, if they all read one `version`.
        version: By default the latest, as of this call. A number, a tag, or the `commit` of earlier batches.
        since: Only the shards that are newer than that version, which is given in the same way.
        epoch: Any but 0 reorders the shards.
        start_batch: The first pass goes on after so many batches, given as many loader workers as before.
        drop_last: Gives only full batches.
        prefetch: How many row groups are decoded ahead, side by side.
        pad: Gives each list column as a rectangle of this width, with `<name>__lengths`. A longer list keeps its last
            items. A dict gives widths to some columns, and leaves the others as values and offsets.
        pad_side: Where the padding goes, "left" or "right".
        interleave: Each rank takes a part of every shard, and each batch has rows from so many shards, of all commits.
        seed: With the epoch, it decides the order. All ranks need the same.
    """
    numbers = {"batch_size": batch_size, "rank": rank, "world_size": world_size, "prefetch": prefetch}
    numbers |= {"interleave": interleave or 0, "seed": seed}
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    request = {name: count(name, value) for name, value in numbers.items()}
    others = {"split": split, "columns": names, "drop_last": bool(drop_last)}
    versions = _marked_version(out, "version", version) | _marked_version(out, "since", since)
    plan, found, total = _native.plan_batches(os.fspath(out), json.dumps({**request, **others, **versions}))
    return Batches(plan, found, total, epoch, start_batch, padding(plan, request["batch_size"], pad, pad_side))
