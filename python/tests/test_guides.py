"""Runs the guides, compares what they print with what they show, and follows the links of the manual."""

import re
import sys
from pathlib import Path

import pytest
from guides import BLOCK, Reader, blocks, shows

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))
GUIDES = [DOCS / "getting-started/tutorial.md", *sorted(DOCS.glob("guides/*.md"))]


@pytest.fixture
def programs(tmp_path_factory):
    return tmp_path_factory.mktemp("programs")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    for script in tmp_path.glob("*.py"):
        sys.modules.pop(script.stem, None)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_prints_what_it_shows(page, folder, programs, request):
    stand_ins = {}
    if any("s3://" in block.code for block in blocks(page)):
        stand_ins["s3://lake"] = request.getfixturevalue("bucket").url
    compared = 0
    for shown, printed in Reader(programs, stand_ins).follow(page):
        assert shows(shown.code, printed), f"the page shows:\n{shown.code}\nbut this was printed:\n{printed}"
        compared += 1
    assert compared > 0


def test_the_readmes_pipeline_runs_and_serves(folder, programs):
    Path("clicks").mkdir()
    rows = [f"ann,2026-03-01 0{hour}:00:00,sku-00007,9.5,click\n" for hour in range(3)]
    Path("clicks/day_1.csv").write_text("user,time,item,price,event\n" + "".join(rows))
    reader = Reader(programs)
    first = {block.language: block for block in reversed(blocks(ROOT / "README.md"))}
    reader.carry_out(first["yaml"])
    reader.shell("shardmill run pipeline.yaml", fails=False)
    reader.carry_out(first["python"])


def test_only_times_sizes_and_marked_gaps_may_differ():
    assert shows("version 1 in 0.2 s\n...\nrows  7\n", "version 1 in 10.31 s\na\nb\nrows 7\n")
    assert not shows("version 1 in 0.2 s\n", "version 2 in 0.2 s\n")
    assert not shows("version 1\n", "warning: this\nversion 1\n")
    assert not shows("version 1\n", "version 1\nmore\n")


def prose(page):
    return BLOCK.sub("", page.read_text())


def links(page):
    """Each target within the repository, as its path and its anchor."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    """As GitHub and mdBook both make them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    dead = [
        f"{page.relative_to(ROOT)}: {path}#{anchor}"
        for page in [*ROOT.glob("*.md"), *PAGES]
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert dead == []


def test_the_site_has_every_page_and_all_that_they_link_to_or_include():
    summary = DOCS / "SUMMARY.md"
    assert sorted([summary, *(path for path, _ in links(summary))]) == PAGES
    assert [(page, path) for page in PAGES for path, _ in links(page) if not path.is_relative_to(DOCS)] == []
    for page in PAGES:
        for included in re.findall(r"\{\{#include ([^:}]+)", page.read_text()):
            assert (page.parent / included).is_file()
