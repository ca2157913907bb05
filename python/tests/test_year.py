"""Random histories with failed checks, tags, rollbacks, exclusions, recycling and kills, against a naive model."""

import copy
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardmill

FIRST_ID = 3
OUT_OF_VOCABULARY = 2
COLUMNS = ["user", "item"]
SCHEMA = pa.schema({"row": pa.int64(), "user": pa.string(), "item": pa.string(), "label": pa.int64()})


@dataclass
class Version:
    files: dict = field(default_factory=dict)
    excluded: frozenset = frozenset()
    # By column, the value of each id, or None.
    values: dict = field(default_factory=lambda: {column: [] for column in COLUMNS})
    # By file, each row's number and ids.
    written: dict = field(default_factory=dict)
    # By item id, the first version in which no shard held it.
    unheld: dict = field(default_factory=dict)

    def rows(self, name):
        return [row for row in self.files[name] if row["user"] not in self.excluded]

    def counts(self, column):
        return Counter(row[column] for name in self.files if name.startswith("train") for row in self.rows(name))

    def id_of(self, column, value):
        values = self.values[column]
        return FIRST_ID + values.index(value) if value in values else OUT_OF_VOCABULARY


def after(old, number, files, listed, recycle_after, reshuffle):
    """The next version, or None if there is nothing to do."""
    new = copy.deepcopy(old)
    new.files, new.excluded = copy.deepcopy(files), old.excluded | listed
    if (new.files, new.excluded) == (old.files, old.excluded) and not reshuffle:
        return None
    new.values["user"] = [None if user in new.excluded else user for user in new.values["user"]]
    free = sorted(id - FIRST_ID for id, since in old.unheld.items() if number - since >= recycle_after)
    for place in free:
        new.values["item"][place] = None
    for column, values in new.values.items():
        counts = new.counts(column)
        for value in sorted(counts.keys() - set(values), key=lambda own: (-counts[own], own)):
            if column == "item" and free:
                values[free.pop(0)] = value
            else:
                values.append(value)
    writes_all = reshuffle or new.excluded != old.excluded
    new.written = {
        name: old.written[name]
        if old.files.get(name) == rows and not writes_all
        else [(row["row"], *(new.id_of(column, row[column]) for column in COLUMNS)) for row in new.rows(name)]
        for name, rows in files.items()
    }
    held = {item for rows in new.written.values() for _, _, item in rows}
    ids = range(FIRST_ID, FIRST_ID + len(new.values["item"]))
    new.unheld = {id: old.unheld.get(id, number) for id in ids if id not in held}
    return new


class Game:
    def __init__(self, project, seed):
        self.project = project
        self.draws = random.Random(seed)
        self.recycle_after = self.draws.randint(1, 3)
        exclude = {"column": "user", "path": "erased"}
        project.pipeline |= {
            "inputs": {split: {"path": split, "exclude": exclude} for split in ["train", "test"]},
            "checks": {"max_null_rate": {"label": 0}},
            "steps": [{"categorify": {"columns": COLUMNS, "recycle_after": {"item": self.recycle_after}}}],
            "output": {"path": "out", "retain": "0s", "shards": 2},
        }
        Path("pipeline.json").write_text(json.dumps(project.pipeline))
        Path("erased").mkdir()
        self.files = {}
        self.listed = frozenset()
        self.next_row = 0
        self.versions = [Version()]
        self.tags = {}
        self.write("train/0", 0)
        self.write("test/0", 0)

    def write(self, name, day, label=1):
        def row(number):
            user, item = self.draws.randrange(8), 2 * day + self.draws.randrange(7)
            return {"row": number, "user": f"user{user}", "item": f"item{item:03}", "label": label}

        self.files[name] = [row(self.next_row + number) for number in range(self.draws.randint(3, 8))]
        self.next_row += 10
        self.project.write(name, pa.Table.from_pylist(self.files[name], SCHEMA))

    def remove(self, name):
        del self.files[name]
        Path(f"{name}.parquet").unlink()

    def command(self, *arguments):
        """It may be killed first. Returns whether that has left a new version."""
        if self.draws.random() < 0.3:
            command = [sys.executable, "-m", "shardmill", *arguments, "--quiet"]
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                while process.poll() is None and not Path("out/_state/stage").exists():
                    time.sleep(0.001)
                time.sleep(self.draws.random() * 0.08)
                process.kill()
        records = [int(path.name.removeprefix("commit-")) for path in Path("out/_state").glob("commit-*")]
        return bool(records) and shardmill.status("out")["version"] == len(self.versions)

    def run(self, reshuffle=False):
        is_done = self.command("run", "pipeline.json", *["--reshuffle"] * reshuffle)
        summary = self.project.run(reshuffle=reshuffle and not is_done, workers=self.draws.randint(1, 3))
        new = after(self.versions[-1], len(self.versions), self.files, self.listed, self.recycle_after, reshuffle)
        self.versions += [new] if new else []
        assert summary["version"] == len(self.versions) - 1

    def roll_back(self, tag):
        number = self.tags[tag]
        if number == len(self.versions) - 1:
            return
        if self.command("rollback", "out", "--to", tag):
            # The latest version is restored already, so this only finishes that commit.
            shardmill.rollback("out", len(self.versions))
        else:
            shardmill.rollback("out", tag)
        self.versions.append(self.versions[number])

    def play(self, day):
        name = f"{self.draws.choice(['train', 'train', 'test'])}/{self.draws.randrange(3)}"
        match self.draws.choice(["write"] * 6 + ["remove", "bad", "tag", "tag", "untag", "rollback", "exclude", "mix"]):
            case "remove" if name in self.files and not name.endswith("0"):
                self.remove(name)
            case "bad":
                self.write("train/bad", day, label=None)
                with pytest.raises(shardmill.InputError, match=r"max_null_rate.*train/bad"):
                    self.project.run()
                self.remove("train/bad")
            case "tag":
                self.tags[f"day{day}"] = shardmill.tag("out", f"day{day}")["version"]
            case "untag" if self.tags:
                shardmill.delete_tag("out", self.tags.popitem()[0])
            case "rollback" if self.tags:
                return self.roll_back(self.draws.choice(sorted(self.tags)))
            case "exclude":
                self.listed |= {f"user{self.draws.randrange(8)}"}
                Path("erased/users.csv").write_text("\n".join(["user", *self.listed]))
            case "mix":
                return self.run(reshuffle=True)
            case _:
                self.write(name, day)
        return self.run()

    def check_version(self, version, model):
        encoder = shardmill.Encoder("out", version)
        for column, values in model.values.items():
            assert encoder.embedding_sizes()[column][0] == FIRST_ID + len(values)
            assert encoder.decode(column, range(FIRST_ID, FIRST_ID + len(values))) == values
        for split in ["train", "test"]:
            batches = shardmill.batches("out", split, version=version)
            rows = [row for batch in batches for row in zip(batch["row"], batch["user"], batch["item"], strict=True)]
            assert sorted(rows) == sorted(row for name, own in model.written.items() if split in name for row in own)

    def check(self, follower):
        latest = self.versions[-1]
        for version, model in [(None, latest), *((tag, self.versions[own]) for tag, own in self.tags.items())]:
            self.check_version(version, model)
        follower.refresh(ids_only=True)
        for column, values in latest.values.items():
            counts = latest.counts(column)
            table = pq.read_table(f"out/categories/unique.{column}.parquet").to_pydict()
            assert (table[column], table[f"{column}_size"]) == (values, [counts[value] for value in values])
            for since, then in enumerate(self.versions[1:], 1):
                now = dict(enumerate(values))
                changed = {at + FIRST_ID for at, old in enumerate(then.values[column]) if old and now.get(at) != old}
                assert changed <= set(follower.reassigned(column, since)), (column, since)
            assert follower.reassigned(column, follower.version) == []


@pytest.mark.filterwarnings("ignore::shardmill.ShardmillWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("SHARDMILL_TEST_CASES", "4"))))
def test_a_random_history_equals_the_model(project, seed):
    game = Game(project, seed)
    game.run()
    follower = shardmill.Encoder("out")
    for day in range(1, 30):
        game.play(day)
        game.check(follower)
    for tag in game.tags:
        shardmill.delete_tag("out", tag)
    game.run()
    assert not Path("out/_state/tagged").exists()
    subprocess.run([sys.executable, "-m", "shardmill", "verify", "out", "--quiet"], check=True)


def test_a_marker_with_a_plain_name_is_no_data(project):
    project.write("data/0", {"x": [1]})
    Path("data/DONE").write_text("finished at noon\n")
    project.pipeline["inputs"]["train"] = {"path": "data/", "ready": "DONE"}
    assert project.run()["files_added"] == 1


def test_status_names_the_values_that_a_larger_table_has_room_for(project):
    project.write("data/0", {"item": ["a", "b", "c", "d"]})
    with pytest.warns(shardmill.ShardmillWarning, match="is full"):
        project.run([{"categorify": {"columns": "item", "max_size": 5}}])
    project.run([{"categorify": {"columns": "item", "max_size": 50}}])
    (finding,) = project.status()["findings"]
    assert "turned away" in finding["problem"] and "--reshuffle" in finding["remedy"]
    assert project.run(reshuffle=True)["new_ids"] == 2
    assert project.status()["findings"] == []
