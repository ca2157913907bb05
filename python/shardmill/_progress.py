"""How far one loader worker has come in one pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shardmill._errors import UsageError, count


@dataclass
class Progress:
    epoch: int
    # The batch at which the pass began, among those of all workers.
    start: int
    # The worker's number, and how many there are.
    place: tuple[int, int]
    # The batches that this worker has given since.
    taken: int = 0

    def to_dict(self) -> dict[str, int]:
        worker, workers = self.place
        return {"epoch": self.epoch, "start": self.start, "worker": worker, "workers": workers, "taken": self.taken}

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> "Progress":
        names = ["epoch", "start", "worker", "workers", "taken"]
        if not isinstance(state, Mapping) or not {*names, "commit", "settings"} <= state.keys():
            raise UsageError("this is no state of batches; give what `state_dict` has returned")
        epoch, start, worker, workers, taken = (count(name, state[name]) for name in names)
        return cls(epoch, start, (worker, workers), taken)

    def taken_over_by(self, place: tuple[int, int]) -> "Progress":
        """Workers share the batches out by their number, so only the same one can go on."""
        if place != self.place and self.taken > 0:
            raise UsageError(
                f"this state is that of loader worker {self.place[0]} of {self.place[1]}, and this is {place[0]} of "
                f"{place[1]}; resume with as many workers, through torchdata's `StatefulDataLoader`"
            )
        return Progress(self.epoch, self.start, place, self.taken)
