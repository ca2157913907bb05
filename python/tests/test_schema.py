"""The JSON Schema of the pipeline file takes what the manual shows, and finds the mistakes that the parser finds."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from guides import blocks

import shardmill

ROOT = Path(__file__).resolve().parents[2]
WHOLE = {"inputs": {"train": "data/"}, "output": {"path": "out"}}


def printed(*arguments):
    return subprocess.check_output([sys.executable, "-m", "shardmill", *arguments], text=True)


class AsWritten(yaml.SafeLoader):
    """YAML 1.2, which editors read, has no dates, and takes `on` for text."""


AsWritten.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
AsWritten.add_constructor(
    "tag:yaml.org,2002:bool", lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value)
)


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(printed("schema"))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def pipelines_of_the_manual(known):
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        for block in blocks(page):
            shown = (
                yaml.load(block.code, AsWritten) if block.language == "yaml" and "apiVersion" not in block.code else 0
            )
            if isinstance(shown, list):
                yield page.name, {**WHOLE, "steps": shown}
            elif isinstance(shown, dict) and shown.keys() <= known and "target_output_variable" not in block.code:
                yield page.name, {**WHOLE, **shown}


def test_it_takes_every_pipeline_of_the_manual(validator):
    pipelines = list(pipelines_of_the_manual(validator.schema["properties"].keys()))
    assert len(pipelines) > 30
    assert [(page, error.message) for page, own in pipelines for error in validator.iter_errors(own)] == []


def test_init_points_to_it_and_passes(validator, project):
    project.write("data/0", {"label": [0, 1], "item": ["a", "b"], "price": [1.5, 2.5]})
    text = printed("init", "data")
    assert text.startswith("# yaml-language-server: $schema=.shardmill.schema.json\n")
    validator.validate(yaml.load(text, AsWritten))


@pytest.mark.parametrize(
    "mistake",
    [
        {"step": []},
        {"inputs": {"train": {"path": "data/", "on_missing": "ignore"}}},
        {"inputs": {"train": {"path": "data/", "csv": {"seperator": ";"}}}},
        {"steps": [{"categorify": {"columns": "x", "max_size": "many"}}]},
        {"steps": [{"log": {"offset": 2}}]},
        {"steps": [{"history": {"key": "x", "time": "x", "features": {"n": {"stat": "median"}}}}]},
        {"steps": [{"log": {"columns": "x"}, "offset": 2}]},
        {"output": {"path": "out", "format": "orc"}},
    ],
    ids=str,
)
def test_it_refuses_what_the_parser_refuses(validator, project, mistake):
    project.write("data/0", {"x": [1]})
    assert not validator.is_valid({**WHOLE, **mistake})
    with pytest.raises(shardmill.UsageError):
        shardmill.run({**WHOLE, **mistake})
