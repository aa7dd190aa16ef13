"""The manual agrees with the product, and with the committed results."""

import json
import re

import pandas as pd
import pytest

from tests.conftest import ROOT
from worldprobe.cli.worlds import explanation
from worldprobe.data.problems import check_problem
from worldprobe.pipeline.stages import STAGES
from worldprobe.report.formats import with_interval
from worldprobe.worlds.base import ABSTRACTIONS
from worldprobe.worlds.catalogue import BUILT_IN

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_drawn_example_is_what_explain_gives():
    page = (ROOT / "docs/ideas.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    found = explanation(*check_problem(json.loads(blocks["json"]), None))
    assert found["prompt"].startswith(blocks["text"])
    assert ", ".join(f"`{action}`" for action in found["plan"]) in page
    for p in (p for p in BUILT_IN["gripper"].predicates if not p.optional):
        [line] = re.findall(rf"^\| `{p.name}` .*", page, re.MULTILINE)
        value, *ticks = (cell.strip(" `") for cell in line.split("|")[3:-1])
        assert value == json.dumps(found["predicates"][p.name])
        assert tuple(a for a, tick in zip(ABSTRACTIONS, ticks, strict=True) if tick) == p.levels


def test_the_scored_examples_get_the_verdicts_that_the_manual_gives():
    [lines] = re.findall(r"```json\n(.*?)```", (ROOT / "docs/answers.md").read_text(), re.DOTALL)
    found = [explanation(*check_problem(json.loads(line), None)) for line in lines.splitlines()]
    verdicts = [(f["readable"], f["legal"], f["optimal"]) for f in found]
    assert verdicts == [(True, True, True), (True, False, False), (False, False, False)]


def test_the_picture_of_the_workflow_has_every_rule():
    assert set(re.findall(r">(\w+)</text>", (ROOT / "docs/rules.svg").read_text())) == set(STAGES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(((?!https?:)[^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_every_interval_on_the_results_page_is_in_a_committed_table():
    committed = {
        with_interval(row, name.removesuffix("_low"))
        for file in ROOT.glob("docs/results/*/*.csv")
        for row in pd.read_csv(file).to_dict("records")
        for name in row
        if name.endswith("_low")
    }
    quoted = re.findall(r"-?\d+ \[-?\d+, -?\d+\]", (ROOT / "docs/results.md").read_text())
    assert quoted
    assert set(quoted) <= committed
