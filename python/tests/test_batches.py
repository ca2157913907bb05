import abc
import datetime as dt
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import shardmill


@pytest.fixture
def numbered(project):
    project.write("data/0", {"row": range(601)})
    project.write("data/1", {"row": range(601, 1001)})
    project.run(output={"shuffle": True, "shards": 7})
    return project


def rows(batches):
    return [row for batch in batches for row in batch["row"].tolist()]


@pytest.mark.parametrize(("size", "ranks"), [(64, 1), (64, 3), (250, 4), (5000, 2)])
def test_ranks_get_disjoint_rows_and_as_many_batches(numbered, size, ranks):
    shares = [
        shardmill.batches("out", "train", batch_size=size, rank=r, world_size=ranks, epoch=3) for r in range(ranks)
    ]
    assert len({len(share) for share in shares} | {len(list(share)) for share in shares}) == 1
    assert sorted(row for share in shares for row in rows(share)) == list(range(1001))


def test_epochs_reorder_shards_and_a_run_resumes(numbered):
    batches = shardmill.batches("out", batch_size=100)
    assert rows(batches) == numbered.rows()["row"].to_pylist()
    batches.set_epoch(1)
    assert rows(batches) != numbered.rows()["row"].to_pylist()
    assert rows(shardmill.batches("out", batch_size=100, epoch=1, start_batch=4)) == rows(batches)[400:]
    assert [len(batch["row"]) for batch in shardmill.batches("out", batch_size=400, drop_last=True)] == [400, 400]


def test_since_gives_the_newer_shards(numbered):
    numbered.write("data/2", {"row": [2000, 2001]})
    numbered.run()
    assert sorted(rows(shardmill.batches("out", since=1))) == [2000, 2001]
    assert list(shardmill.batches("out", since=2)) == []


def test_a_pinned_reader_finishes_its_epoch_while_its_shards_are_retracted(numbered):
    batches = shardmill.batches("out", batch_size=10, version=1, prefetch=1)
    reading = iter(batches)
    first = next(reading)
    Path("data/0.parquet").unlink()
    numbered.run()
    assert sorted(rows([first, *reading])) == sorted(rows(shardmill.batches("out", version=1))) == list(range(1001))
    assert len(rows(shardmill.batches("out"))) == 400
    numbered.run(output={"retain": "0s"}, reshuffle=True)
    with pytest.raises(shardmill.OutputError, match="retain"):
        list(batches)


def test_loader_workers_share_a_rank(numbered, monkeypatch):
    batches, found = shardmill.batches("out", batch_size=64), []
    torch_data = SimpleNamespace(IterableDataset=abc.ABCMeta("IterableDataset", (), {}))
    monkeypatch.setitem(sys.modules, "torch.utils.data", torch_data)
    assert isinstance(batches, torch_data.IterableDataset)
    for worker in range(3):
        torch_data.get_worker_info = lambda worker=worker: SimpleNamespace(id=worker, num_workers=3)
        found += pickle.loads(pickle.dumps(batches))
    assert len(found) == len(batches) and sorted(rows(found)) == list(range(1001))


def test_every_type_becomes_a_writable_array(project):
    columns = {
        "id": pa.array([1, 2, 3], pa.int16()),
        "tags": [[1], [2, 3], []],
        "x": pa.array([0.5, None, 1], pa.float32()),
        "gaps": [1, None, 3],
        "huge": [1, 2**60 + 1, None],
        "flag": [True, False, True],
        "word": ["a", None, "c"],
        "day": [dt.date(2024, 1, 1), dt.date(2024, 1, 2), None],
        "part": ["a/b"] * 3,
    }
    project.write("data/0", columns)
    project.run(output={"partition_by": "part"})
    *_, last = shardmill.batches("out", batch_size=2, rank=1, world_size=2, drop_last=False)
    assert {name: (array.dtype.name, str(array.tolist())) for name, array in last.items()} == {
        "id": ("int16", "[2, 3]"),
        "tags__values": ("int64", "[2, 3]"),
        "tags__offsets": ("int64", "[0, 2, 2]"),
        "x": ("float32", "[nan, 1.0]"),
        "gaps": ("float64", "[nan, 3.0]"),
        "huge": ("object", f"[{2**60 + 1}, None]"),
        "flag": ("bool", "[False, True]"),
        "word": ("object", "[None, 'c']"),
        "day": ("datetime64[D]", "[datetime.date(2024, 1, 2), None]"),
        "part": ("object", "['a/b', 'a/b']"),
    }
    assert all(isinstance(array, np.ndarray) and array.flags.writeable for array in last.values())
    assert [list(batch) for batch in shardmill.batches("out", columns=["part", "id"])] == [["part", "id"]]


def test_mistakes_are_named(numbered):
    mistakes = {"split": "trian", "batch_size": 0, "rank": 1, "world_size": -1, "columns": ["rwo"], "epoch": 0.5}
    for (name, value), words in zip(
        mistakes.items(), ["`train`", "batch_size", "rank", "world_size", "`row`", "epoch"]
    ):
        with pytest.raises(shardmill.UsageError, match=words):
            shardmill.batches("out", **{name: value})
    next(Path("out/train").glob("*.parquet")).write_bytes(b"PAR1")
    with pytest.raises(shardmill.OutputError, match="damaged"):
        list(shardmill.batches("out"))
