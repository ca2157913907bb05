"""Trains a small model that predicts a user's next item, from a file of ratings. It needs only NumPy.

pip install .
python examples/next_item.py ratings.csv

The file has MovieLens's columns `userId`, `movieId` and `timestamp`. The options name others.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import shardmill

Ids = NDArray[np.int64]
Floats = NDArray[Any]

LENGTH = 200
CONTEXT = 8
WIDTH = 48
STEP = 0.15
# Each item of the context counts this much less than the one after it.
WEIGHTS = 0.7 ** np.arange(CONTEXT, dtype=np.float32)[::-1, None] / 3
# The lowest ids stand for padding, null and unknown items.
FIRST_ITEM = 3


def pipeline(ratings: Path, user: str, item: str, time: str, out: str) -> dict[str, Any]:
    sequence = {
        "key": user,
        "time": time,
        "columns": [item],
        "core": {user: 5, item: 5},
        "leave_last": ["valid", "test"],
        "max_length": LENGTH,
    }
    steps = [{"categorify": {"columns": [item]}}, {"sequence": sequence}]
    return {"inputs": {"train": str(ratings.resolve())}, "steps": steps, "output": {"path": out}}


class Model:
    """Scores every item against a weighted sum of the latest ones."""

    def __init__(self, items: int) -> None:
        self.tables = np.random.default_rng(0).normal(0, 0.1, (2, items, WIDTH)).astype(np.float32)
        self.squares = np.full_like(self.tables, 1e-2)

    def scores(self, contexts: Ids) -> tuple[Floats, Floats]:
        states = (self.tables[0][contexts] * WEIGHTS).sum(1)
        return states @ self.tables[1].T, states

    def learn(self, contexts: Ids, targets: Ids) -> None:
        """One step of Adagrad on the softmax loss."""
        scores, states = self.scores(contexts)
        errors = np.exp(scores - scores.max(1, keepdims=True))
        errors /= errors.sum(1, keepdims=True)
        errors[np.arange(len(targets)), targets] -= 1
        slopes = np.zeros_like(self.tables)
        np.add.at(slopes[0], contexts, (errors @ self.tables[1])[:, None] * WEIGHTS)
        slopes[1] = errors.T @ states
        self.squares += slopes**2
        self.tables -= STEP * slopes / np.sqrt(self.squares)


def train(model: Model, out: str, item: str, epoch: int) -> None:
    for batch in shardmill.batches(out, "train", 16, epoch=epoch, pad=LENGTH + CONTEXT):
        # Every item but a user's first is a target, with those before it as its context.
        windows = np.lib.stride_tricks.sliding_window_view(batch[item], CONTEXT + 1, axis=1)
        windows = windows[windows[..., -2] != 0]
        model.learn(windows[:, :-1], windows[:, -1])


def hit_rate(model: Model | None, counts: Ids, out: str, split: str, item: str) -> float:
    """How often a user's held-out item is among the ten best that are new to them. With no model, the most popular."""
    hits = []
    for batch in shardmill.batches(out, split, 256, pad=LENGTH):
        seen, targets = batch[item][:, :-1], batch[item][:, -1:]
        scores = model.scores(seen[:, -CONTEXT:])[0] if model else np.tile(counts.astype(float), (len(seen), 1))
        np.put_along_axis(scores, seen, -np.inf, axis=1)
        scores[:, :FIRST_ITEM] = -np.inf
        hits.append((np.argsort(-scores, axis=1)[:, :10] == targets).any(1))
    return float(np.concatenate(hits).mean())


def main(ratings: Path, user: str, item: str, time: str, epochs: int, out: str) -> None:
    shardmill.run(pipeline(ratings, user, item, time, out))
    items, _ = shardmill.Encoder(out).embedding_sizes()[item]
    counts = np.zeros(items, np.int64)
    for batch in shardmill.batches(out, "train"):
        counts += np.bincount(batch[f"{item}__values"], minlength=items)
    model = Model(items)
    for epoch in range(epochs):
        train(model, out, item, epoch)
        print(f"epoch {epoch + 1}: hit rate at 10 on valid {hit_rate(model, counts, out, 'valid', item):.3f}")
    for name, own in {"most popular": None, "model": model}.items():
        print(f"{name}: hit rate at 10 on test {hit_rate(own, counts, out, 'test', item):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ratings", type=Path)
    parser.add_argument("--user", default="userId")
    parser.add_argument("--item", default="movieId")
    parser.add_argument("--time", default="timestamp")
    parser.add_argument("--epochs", type=int, default=4)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(given.ratings, given.user, given.item, given.time, given.epochs, f"{folder}/out")
