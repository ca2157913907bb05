"""`history` against its plain model, over random pipelines and random histories of files."""

import os
import random

import pyarrow as pa
import pytest
from history_model import CONDITIONS, features_of, key_of
from random_files import change_files

import shardmill

FIRST_SEED = int(os.environ.get("SHARDMILL_TEST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SHARDMILL_TEST_CASES", "16")))
TYPES = {"row": pa.int64(), "user": pa.string(), "n": pa.int64(), "c": pa.string(), "x": pa.float64()}


def random_step(draw, has_own_events):
    features = {}
    for index in range(draw.randint(1, 5)):
        stat = draw.choice(["count", "sum", "mean", "min", "max", "distinct", "last", "list"])
        feature = {"stat": stat, "of": draw.choice("nx" if stat in ("sum", "mean") else "nxc")}
        if stat == "count" and draw.random() < 0.5:
            del feature["of"]
        options = {
            "window": draw.choice([1, 2.5, 7, 15]),
            "delay": draw.choice([1, 1.5, 12]),
            "last": draw.randint(1, 4),
            "where": draw.choice(list(CONDITIONS)),
        }
        feature |= {key: value for key, value in options.items() if draw.random() < 0.4}
        features[f"f{index}"] = feature | ({"last": options["last"]} if stat == "list" else {})
    step = {"key": draw.choice(["user", ["user", "c"]]), "time": "time", "features": features}
    if draw.random() < 0.4:
        step["order"] = draw.choice(["n", ["n", "x"]])
    if has_own_events:
        step |= {"events": "events/", "inclusive": draw.random() < 0.5}
    return step


class Files:
    """The files of the inputs, by folder and number."""

    def __init__(self, project, draw, has_float_times):
        self.project, self.draw, self.has_float_times = project, draw, has_float_times
        self.folders = {"data": {}, "events": {}}
        self.next_row = 0

    def rows(self, first_time, count):
        draw = self.draw

        def or_null(value):
            return value if draw.random() < 0.9 else None

        self.next_row += count
        return [
            {
                "row": row,
                "user": or_null(draw.choice(["a", "a", "b", "c", "a name of more than 15 bytes", f"u{first_time}"])),
                "time": or_null(
                    first_time + draw.randrange(11) + (draw.choice([0, 0.5]) if self.has_float_times else 0)
                ),
                "n": or_null(draw.randint(-1, 3)),
                "c": or_null(draw.choice(["a", "b", ""])),
                "x": or_null(draw.choice([0.1, -0.7, 1e30, -1e30, 3.0, 1e-9])),
            }
            for row in range(self.next_row - count, self.next_row)
        ]

    def table(self, rows):
        return pa.Table.from_pylist(
            rows, pa.schema(TYPES | {"time": pa.float64() if self.has_float_times else pa.int64()})
        )

    def put(self, folder, number, first_time):
        self.folders[folder][number] = self.rows(first_time, self.draw.randint(20, 60))
        self.project.write(f"{folder}/{number}", self.table(self.folders[folder][number]))

    def change(self, folder, turn):
        change_files(self.draw, folder, self.folders[folder], turn, self.put)

    def all(self, folder):
        return [row for _, rows in sorted(self.folders[folder].items()) for row in rows]


def features_in(table, step):
    return {row["row"]: {name: row[name] for name in step["features"]} for row in table.to_pylist()}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_equals_the_model(project, seed):
    draw = random.Random(seed)
    source = draw.choice(["data", "data", "events"])
    files = Files(project, draw, has_float_times=draw.random() < 0.3)
    step = random_step(draw, source == "events")
    project.pipeline["steps"] = [{"history": step}]
    written, encoder = {}, None
    for turn in range(8):
        for folder in {"data": None, source: None}:
            if turn == 0 or draw.random() < 0.9:
                files.change(folder, turn)
        if turn == seed % 8:
            project.run_and_kill(draw.random() / 30)
        elif draw.random() < 0.15:
            shardmill.fit(project.pipeline)
        project.run(workers=draw.randint(1, 3), memory_limit=draw.choice(["1MiB", "1GiB"]))

        rows, events = files.all("data"), files.all(source)
        expected = features_of(step, rows, events)
        written = {row: written.get(row, features) for row, features in expected.items()}
        assert features_in(project.rows(), step) == written
        if turn % 4 == 3:
            (history,) = project.status()["histories"]
            assert history["stale_rows"] == sum(written[row] != expected[row] for row in written)
            every = rows + (events if source == "events" else [])
            assert history["null_keys_or_times"] == sum(key_of(step, row) is None for row in every)

        encoder = encoder or shardmill.Encoder("out")
        encoder.refresh()
        assert features_in(encoder.transform(files.table(rows)), step) == expected
        newer, asking = files.rows(10 * turn + draw.choice([5, 12]), 20), files.rows(10 * turn + 12, 10)
        served = [encoder.encode(row, events=newer) for row in asking]
        assert features_in(pa.Table.from_pylist(served), step) == features_of(step, asking, events + newer)

    shardmill.export("out", "export")
    exported = shardmill.Encoder("export").transform(files.table(rows + asking), events=files.table(newer))
    assert features_in(exported, step) == features_of(step, rows + asking, events + newer)
    project.run(reshuffle=True)
    assert features_in(project.rows(), step) == expected
    assert project.status()["histories"][0]["stale_rows"] == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(4))
def test_no_event_at_or_after_a_rows_time_changes_its_features(project, seed):
    draw = random.Random(seed)
    files = Files(project, draw, has_float_times=False)
    step = random_step(draw, has_own_events=False)
    step["features"]["all"] = {"stat": "list", "of": "row", "last": 1000}
    rows = [row for row in files.rows(0, 300) if row["time"] is not None]

    def features(rows):
        project.write("data/0", files.table(rows))
        project.run([{"history": step}])
        return features_in(project.rows(), step)

    before = features(rows)
    for now in range(11):
        # The rows from `now` on get other values, a tenth of them go, and others come.
        changed = [
            row if row["time"] < now else row | {"n": draw.randint(-1, 3), "x": draw.random()}
            for row in rows
            if row["time"] < now or draw.random() < 0.9
        ]
        after = features(changed + files.rows(now, 30))
        staying = [row["row"] for row in changed if row["time"] <= now]
        assert staying
        assert [after[row] for row in staying] == [before[row] for row in staying]
        assert now == 10 or after != before
