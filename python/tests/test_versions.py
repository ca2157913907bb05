"""What a trainer and a server see of tags, rollbacks, recycling and rebuilds."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import shardmill

CATEGORIFY = {"categorify": {"columns": ["item", "user"]}}


def commit(project, day, items, steps=None, **flags):
    project.write(f"data/{day}", {"item": list(items), "user": ["u"] * len(items), "x": [float(day)] * len(items)})
    return project.run(steps, **flags)


def test_a_rollback_frees_the_later_ids_and_says_so(project):
    commit(project, 0, "ab", [CATEGORIFY])
    commit(project, 1, "cd")
    encoder = shardmill.Encoder("out")
    assert shardmill.rollback("out", 1)["ids_freed"] == 2
    commit(project, 1, "e")
    assert encoder.refresh() and encoder.decode("item", [3, 4, 5]) == ["a", "b", "e"]
    assert [encoder.reassigned("item", since) for since in [1, 2, 3, 4]] == [[], [5, 6], [], []]
    with pytest.raises(shardmill.GenerationError, match="refresh"):
        encoder.reassigned("item", 5)


def test_a_rebuild_can_be_undone_and_its_number_is_not_used_again(project):
    commit(project, 0, "ab", [CATEGORIFY])
    commit(project, 1, "ccc")
    encoder = shardmill.Encoder("out")
    project.run(rebuild=True)
    with pytest.raises(shardmill.GenerationError, match="generation 1"):
        shardmill.batches("out", since=2)
    assert shardmill.rollback("out", 1)["generation"] == 1
    assert encoder.refresh() and encoder.reassigned("item", 2) == [5]
    for refused in [lambda: encoder.reassigned("item", 3), lambda: shardmill.batches("out", since=3)]:
        with pytest.raises(shardmill.GenerationError, match="generation 2"):
            refused()
    with pytest.raises(shardmill.GenerationError, match="comes after"):
        shardmill.batches("out", version=1, since=2)
    assert project.run(rebuild=True)["generation"] == 3


def test_a_model_is_carried_across_two_rebuilds(project):
    def remap(path, generations):
        table = pq.read_table(f"out/categories/{path}.parquet")
        assert (table.schema.metadata[b"from_generation"], table.schema.metadata[b"to_generation"]) == generations
        return dict(zip(*table.to_pydict().values(), strict=True))

    commit(project, 0, "ab", [CATEGORIFY, {"normalize": {"columns": "x"}}])
    commit(project, 1, "ccc", rebuild=True)
    before = shardmill.Encoder("out")
    commit(project, 2, "bbbb", rebuild="item")
    first, second = remap("remap.1-2/item", (b"1", b"2")), remap("remap.item", (b"2", b"3"))
    encoder = shardmill.Encoder("out")
    assert encoder.decode("item", [second[first[3]], second[first[4]], 3]) == ["a", "b", "b"]
    assert remap("remap.user", (b"1", b"2")) == {3: 3}
    assert encoder.encode({"x": 1.0})["x"] == before.encode({"x": 1.0})["x"]
    with pytest.raises(shardmill.UsageError, match="did you mean `item`"):
        project.run(rebuild="itme")


def test_ids_only_refuses_a_refit_and_an_edited_step(project):
    steps = [{"categorify": {"columns": "item", "max_size": 9}}, {"normalize": {"columns": "x"}}]
    commit(project, 0, "ab", steps)
    encoder = shardmill.Encoder("out")
    steps[0]["categorify"]["max_size"] = 20
    assert commit(project, 1, "c")["rows_read"] == 1 and encoder.refresh(ids_only=True)
    project.run(refit=True)
    with pytest.raises(shardmill.GenerationError, match="fitted value"):
        encoder.refresh(ids_only=True)
    assert encoder.version == 2 and encoder.refresh()
    project.run([*steps, {"clip": {"columns": "x", "max": 0}}])
    with pytest.raises(shardmill.GenerationError, match="a step"):
        encoder.refresh(ids_only=True)


@pytest.mark.filterwarnings("ignore::shardmill.ShardmillWarning")
def test_an_id_stays_while_a_history_has_it_in_a_later_row(project):
    history = {"key": "user", "time": "x", "features": {"last": {"stat": "last", "of": "item"}}}
    commit(project, 0, "a", [{"categorify": {"columns": "item", "recycle_after": 1}}, {"history": history}])
    commit(project, 1, "b")
    for day, item, expected in [(2, "c", "abc"), (3, "d", "abcd"), (4, "e", "ebcd")]:
        Path(f"data/{day - 2}.parquet").unlink()
        commit(project, day, item)
        assert "".join(pq.read_table("out/categories/unique.item.parquet")["item"].to_pylist()) == expected


def test_a_tag_is_taken_wherever_a_version_is(project, bucket):
    for out in ["out", f"{bucket.url}/out"]:
        project.pipeline["output"] |= {"path": out, "retain": "0s"}
        commit(project, 0, "ab", [CATEGORIFY])
        shardmill.tag(out, "model-1")
        commit(project, 0, "cde", rebuild=True)
        assert shardmill.tag(out, "again", version="model-1") == {"name": "again", "version": 1}
        shardmill.delete_tag(out, "model-1")
        project.run()
        assert shardmill.Encoder(out, "again").decode("item", [3]) == ["a"]
        assert [batch["item"].tolist() for batch in shardmill.batches(out, version="again")] == [[3, 4]]
        assert shardmill.export(out, "export", version="again")["version"] == 1
        assert shardmill.status(out, version="again")["files"][0]["rows"] == 2
        with pytest.raises(shardmill.OutputError, match="no tag `model-1`"):
            shardmill.Encoder(out, "model-1")
        with pytest.raises(shardmill.OutputError, match="this is an export"):
            shardmill.batches("export")


def test_since_gives_the_rows_that_a_second_rollback_has_brought_back(project):
    commit(project, 0, "ab", [CATEGORIFY])
    commit(project, 1, "cde")
    shardmill.rollback("out", 1)
    shardmill.rollback("out", 2)
    rows = [sum(len(batch["item"]) for batch in shardmill.batches("out", since=since)) for since in range(1, 5)]
    assert rows == [3, 0, 3, 0]
