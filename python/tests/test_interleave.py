"""`batches(interleave=)`, and resuming from a `state_dict`."""

import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import shardmill

SIZES = [400, 400, 800, 200, 600, 400, 400, 800]


@pytest.fixture
def days(project):
    for day, size in enumerate(SIZES):
        project.write(f"data/{day}", {"row": range(1000 * day, 1000 * day + size)})
        project.run(output={"shuffle": True})
    return project


def rows(batches):
    return [batch["row"].tolist() for batch in batches]


def test_each_batch_of_each_rank_has_all_days_in_their_shares(days):
    ranks = [rows(shardmill.batches("out", "train", 200, rank, 2, interleave=8, seed=1)) for rank in range(2)]
    assert sorted(row for rank in ranks for batch in rank for row in batch) == sorted(days.rows()["row"].to_pylist())
    for batch in ranks[0] + ranks[1]:
        counts = Counter(row // 1000 for row in batch)
        assert all(abs(counts[day] - size / 20) <= 2 for day, size in enumerate(SIZES))


@pytest.mark.parametrize("lanes", [1, 3, 50])
def test_a_rank_has_its_share_of_each_day_with_any_number_of_lanes(days, lanes):
    for rank in range(3):
        own = shardmill.batches("out", "train", 64, rank, 3, interleave=lanes)
        counts = Counter(np.concatenate(rows(own)) // 1000)
        assert len(rows(own)) == len(own) == 21
        assert all(abs(counts[day] - size / 3) < 1 for day, size in enumerate(SIZES))


def test_the_seed_and_the_epoch_decide_the_order(days):
    def first(**options):
        return frozenset(next(iter(shardmill.batches("out", "train", 100, interleave=4, **options)))["row"])

    assert first(seed=1) == first(seed=1)
    assert len({first(seed=1), first(seed=2), first(seed=1, epoch=1)}) == 3


@pytest.mark.parametrize("interleave", [None, 3])
def test_a_state_resumes_in_its_own_version(days, interleave):
    def opened(**options):
        return shardmill.batches("out", "train", 150, 1, 2, interleave=interleave, **options)

    batches = opened(epoch=2)
    whole = rows(batches)
    assert rows(islice(iter(batches), 5)) == whole[:5]
    state = json.loads(json.dumps(batches.state_dict()))
    days.write("data/later", {"row": range(9000, 9500)})
    days.run()
    resumed = opened()
    resumed.load_state_dict(state)
    assert (resumed.state_dict(), len(resumed), resumed.version) == (state, len(whole) - 5, 8)
    assert rows(islice(iter(resumed), 2)) == whole[5:7]
    again = opened()
    again.load_state_dict(resumed.state_dict())
    assert (rows(again), rows(again)) == (whole[7:], whole)
    with pytest.raises(shardmill.UsageError, match="another `seed`"):
        opened(seed=4).load_state_dict(state)
    with pytest.raises(shardmill.UsageError, match="no state"):
        opened().load_state_dict({})
