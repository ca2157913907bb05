"""`sequence` against its plain model, over random pipelines and random histories of files."""

import os
import random
from collections import Counter

import pyarrow as pa
import pytest
from history_model import key_of, listed
from random_files import change_files
from sequence_model import core_of, row_of, rows_by_split, sessions_of

import shardmill

FIRST_SEED = int(os.environ.get("SHARDMILL_TEST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SHARDMILL_TEST_CASES", "20")))
TYPES = {"row": pa.int64(), "user": pa.string(), "item": pa.int64(), "c": pa.string(), "x": pa.float64()}


def random_step(draw):
    step = {"key": draw.choice(["user", "user", ["user", "c"]]), "time": "time"}
    step["columns"] = ["row", *draw.sample(["item", "x", "time"], draw.randint(0, 3))]
    options = {
        "order": draw.choice(["item", ["c", "x"]]),
        "session_gap": draw.choice([0, 1, 2.5, 6]),
        "min_length": draw.randint(1, 4),
        "leave_last": draw.choice([["test"], ["valid", "test"]]),
        "max_length": draw.choice([1, 2, 5, 30]),
    }
    step |= {name: value for name, value in options.items() if draw.random() < 0.5}
    if draw.random() < 0.7:
        counted = draw.choice([["user", "item"], ["user", "item"], ["user"], ["item"], ["user", "item", "x"]])
        step["core"] = {name: draw.randint(1, 5) for name in counted}
    return step


class Files:
    """The files of the inputs, by split and number. `scale` times as many rows have about as many more values."""

    def __init__(self, project, draw, splits, scale):
        self.project, self.draw, self.scale = project, draw, scale
        self.has_float_times = draw.random() < 0.3
        self.splits = {split: {} for split in splits}
        self.next_row = 0
        project.pipeline["inputs"] = {split: f"{split}/" for split in splits}

    def rows(self, first_time, count):
        draw = self.draw

        def or_null(value):
            return value if draw.random() < 0.95 else None

        def skewed(most):
            return int(most * self.scale * draw.random() ** 2)

        self.next_row += count
        return [
            {
                "row": row,
                "user": or_null(draw.choice(["a name of more than 15 bytes", f"u{skewed(40)}", f"u{skewed(40)}"])),
                "time": or_null(
                    first_time + draw.randrange(11) + draw.choice([0.0, 0.5] if self.has_float_times else [0])
                ),
                "item": or_null(skewed(40)),
                "c": or_null(draw.choice(["a", "b", ""])),
                "x": or_null(draw.choice([0.1, -0.7, 1e30, float(skewed(9))])),
            }
            for row in range(self.next_row - count, self.next_row)
        ]

    def table(self, rows):
        time = pa.float64() if self.has_float_times else pa.int64()
        return pa.Table.from_pylist(rows, pa.schema(TYPES | {"time": time}))

    def put(self, split, number, first_time):
        rows = self.rows(first_time, self.draw.randint(20, 60) * self.scale)
        self.splits[split][number] = [row | {"split": split} for row in rows]
        self.project.write(f"{split}/{number}", self.table(rows))

    def change(self, split, turn):
        change_files(self.draw, split, self.splits[split], turn, self.put)

    def all(self):
        return [row for files in self.splits.values() for _, rows in sorted(files.items()) for row in rows]


def counted(rows):
    return Counter(map(repr, rows))


def check_serving(encoder, step, files, rows):
    """A table's events all count as of one split. The core's values are the dataset's, less those of a key."""
    core = core_of(step, files.all())
    thresholds = dict(step.get("core", {}))
    of_user = thresholds.pop("user", 0)
    key_core = of_user if step["key"] == "user" else 0
    in_core = {name: {event[name] for event in core} for name in thresholds}
    events = [row for row in rows if key_of(step, row) and all(row[name] in in_core[name] for name in in_core)]
    lengths = Counter(key_of(step, event) for event in events)
    sessions = sessions_of(step, events)
    kept = [
        own for own in sessions if len(own) >= step.get("min_length", 1) and lengths[key_of(step, own[0])] >= key_core
    ]
    assert encoder.transform(files.table(rows)).to_pylist() == [row_of(step, session) for session in kept]

    latest = {key_of(step, session[0]): session for session in sessions}
    for key in list({key_of(step, row): None for row in rows if key_of(step, row)})[:5]:
        empty = dict(zip(listed(step["key"]), key, strict=True)) | {name: [] for name in step["columns"]}
        expected = row_of(step, latest[key]) if key in latest else empty
        assert encoder.encode([row for row in rows if key_of(step, row) == key]) == expected


def play(project, seed, turns, scale):
    draw = random.Random(seed)
    step = random_step(draw)
    files = Files(project, draw, draw.choice([["train"], ["train"], ["other", "train"]]), scale)
    project.pipeline["steps"] = [{"sequence": step}]
    project.pipeline["output"] |= {"shuffle": draw.random() < 0.5, "shards": draw.randint(1, 4)}
    before, encoder = {}, None
    for turn in range(turns):
        for split in files.splits:
            if turn == 0 or draw.random() < 0.9:
                files.change(split, turn)
        is_plain = turn != seed % turns and draw.random() < 0.85
        if turn == seed % turns:
            project.run_and_kill(draw.random() / 30)
        elif not is_plain:
            shardmill.fit(project.pipeline)
        summary = project.run(workers=draw.randint(1, 3), memory_limit=draw.choice(["1MiB", "1GiB"]))

        rows = files.all()
        expected = {split: counted(own) for split, own in rows_by_split(step, rows).items()}
        assert {split: counted(project.records(split)) for split in expected} == expected
        if is_plain and summary["committed"] and "leave_last" not in step and step.get("min_length", 1) == 1:
            # Each event has a number of its own, so a row that reads the same has not changed.
            assert summary["rows_written"] == sum((expected[s] - before.get(s, Counter())).total() for s in expected)
            assert summary["rows_removed"] == sum((before[s] - expected[s]).total() for s in before)
        before = expected

        encoder = encoder or shardmill.Encoder("out")
        encoder.refresh()
        check_serving(encoder, step, files, rows)

    status = project.status()["sequence"]
    assert status["events_in_core"] == len(core_of(step, rows))
    assert status["null_keys_or_times"] == len(rows) - status["events"] == sum(not key_of(step, row) for row in rows)
    shardmill.export("out", "export")
    check_serving(shardmill.Encoder("export"), step, files, rows + files.rows(10 * turns, 20))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_equals_the_model(project, seed):
    play(project, seed, turns=8, scale=1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 10])
def test_so_does_one_whose_keys_span_blocks_and_spills(project, seed):
    play(project, seed, turns=3, scale=600)
