"""Trains a small recommender, takes in a new day, and goes on from the old weights; then carries them across a rebuild.

pip install . torch pyarrow
python examples/recommender.py
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch.utils.data import DataLoader

import shardmill

COLUMNS = ["user", "item"]
WIDTH = 8
PIPELINE = {
    "inputs": {"train": "clicks/", "test": "held_out/"},
    "steps": [{"categorify": {"columns": COLUMNS}}],
    "output": {"path": "out", "labels": ["clicked"], "shards": 4},
}


def write_day(path: str, day: int, users: int, items: int, rows: int) -> None:
    """Made-up clicks: some users click more, and some items are clicked more."""
    draw = np.random.default_rng(day)
    user, item = draw.integers(users, size=rows), draw.integers(items, size=rows)
    clicked = draw.random(rows) < 1 / (1 + np.exp(-2 * np.sin(user) - 2 * np.cos(item)))
    Path(path).parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"user": user, "item": [f"sku-{k}" for k in item], "clicked": clicked}), path)


class Model(torch.nn.Module):
    def __init__(self, sizes: dict[str, tuple[int, int]]) -> None:
        super().__init__()
        self.tables = torch.nn.ParameterDict({name: torch.zeros(sizes[name][0], WIDTH) for name in COLUMNS})
        self.head = torch.nn.Linear(len(COLUMNS) * WIDTH, 1)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.head(torch.cat([self.tables[name][batch[name]] for name in COLUMNS], -1)).squeeze(-1)

    def move_rows(self, name: str, rows: int, old_ids: torch.Tensor, new_ids: torch.Tensor) -> None:
        table = torch.zeros(rows, WIDTH)
        table[new_ids] = self.tables[name].data[old_ids]
        self.tables[name] = table


def loss_of(model: Model, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    return torch.nn.functional.binary_cross_entropy_with_logits(model(batch), batch["clicked"].float())


def train(model: Model, since: int | None = None) -> None:
    optimizer, batches = (
        torch.optim.Adam(model.parameters(), 0.02),
        shardmill.batches("out", "train", 1024, since=since),
    )
    for epoch in range(2):
        batches.set_epoch(epoch)
        for batch in DataLoader(batches, batch_size=None, num_workers=2):
            optimizer.zero_grad()
            loss_of(model, batch).backward()
            optimizer.step()


def report(when: str, model: Model, encoder: shardmill.Encoder) -> float:
    """Scores raw rows as a server would."""
    table = encoder.transform(pq.read_table("held_out/day.parquet"))
    loss = float(loss_of(model, {name: torch.tensor(table[name].to_numpy()) for name in table.column_names}).item())
    print(f"{when:<34} loss {loss:.4f}, with tables of {[len(table) for table in model.tables.values()]} rows")
    return loss


def main() -> None:
    torch.manual_seed(0)
    write_day("clicks/day_1.parquet", 1, users=600, items=200, rows=100_000)
    write_day("held_out/day.parquet", 0, users=1000, items=300, rows=20_000)
    first = shardmill.run(PIPELINE)
    encoder = shardmill.Encoder("out")
    model = Model(encoder.embedding_sizes())
    train(model)
    report("trained on day 1", model, encoder)

    # New values get new ids at the end, so each table only grows.
    write_day("clicks/day_2.parquet", 2, users=1000, items=300, rows=100_000)
    shardmill.run(PIPELINE)
    encoder.refresh()
    for name, (rows, _) in encoder.embedding_sizes().items():
        known = torch.arange(len(model.tables[name]))
        model.move_rows(name, rows, known, known)
    report("day 2 taken in, tables grown", model, encoder)
    train(model, since=first["version"])
    before = report("trained on day 2's shards alone", model, encoder)

    # A rebuild ranks the ids afresh, and says where each went. The reserved ids stay.
    shardmill.run(PIPELINE, rebuild=True)
    encoder = shardmill.Encoder("out")
    for name, (rows, _) in encoder.embedding_sizes().items():
        remap = pq.read_table(f"out/categories/remap.{name}.parquet")
        old_ids, new_ids = (torch.tensor([0, 1, 2, *remap[side].to_pylist()]) for side in ("old_id", "new_id"))
        model.move_rows(name, rows, old_ids, new_ids)
    assert report("rebuilt, weights carried over", model, encoder) == before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
