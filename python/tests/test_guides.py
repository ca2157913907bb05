"""Runs the commands of the guides in order, and looks for what each is said to print."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs" / "reference"


@pytest.mark.parametrize("guide", ["history.md", "sequence.md"])
def test_a_guide_prints_what_it_shows(guide, tmp_path):
    command = f'shardmill() {{ "{sys.executable}" -m shardmill "$@"; }}\n'
    programs = {"sh": lambda code: ["sh", "-ec", command + code], "python": lambda code: [sys.executable, "-c", code]}
    printed, shown = "", 0
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / guide).read_text(), re.DOTALL | re.MULTILINE):
        if language == "text":
            assert code.strip() in printed
            shown += 1
            continue
        done = subprocess.run(programs[language](code), cwd=tmp_path, env=os.environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed = done.stdout
    assert shown > 0
