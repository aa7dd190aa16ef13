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


INTERVAL = r"-?\d+ \[-?\d+, -?\d+\]"
NAMING = ("predicate", "abstraction", "adaptation", "fact", "site", "run")


def committed():
    """Each interval in docs/results/, with its column and what its row is about."""
    return pd.DataFrame(
        {"text": with_interval(row, name[:-4]), "column": name[:-4], "run": file.parent.name}
        | {key: row[key].lower() for key in NAMING if isinstance(row.get(key), str)}
        for file in ROOT.glob("docs/results/*/*.csv")
        for row in pd.read_csv(file).to_dict("records")
        for name in row
        if name.endswith("_low")
    ).reindex(columns=["text", "column", *NAMING])


def quotations(section):
    """Each quoted interval, with the words of its row's and its column's headings if it has any."""
    head = above = None
    for line in section.splitlines():
        if not line.startswith("|"):
            head = None
            yield from ((text, None) for text in re.findall(INTERVAL, line))
            continue
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        head, labels = head or cells, [cells[0] or above, *cells[1:]]
        above = labels[0]
        for title, cell in zip(head, cells, strict=True):
            if re.fullmatch(INTERVAL, cell):
                own = labels[:1] if title == "success" else labels
                yield cell, set(re.findall(r"[\w-]+", " ".join([title, *own]).lower()))


def misquoted(page, known):
    for section in page.split("\n## "):
        runs = {run for run in known["run"].unique() if re.search(rf"[` ]{run}`", section)}
        ours = known[known["run"].isin(runs | ({"default"} if "`./run`" in section else set()))]
        for text, words in quotations(section):
            found = ours[ours["text"] == text]
            if words is not None:
                found = found[found["column"].str.startswith("net") == ("net" in words)]
                for key in (key for key in NAMING if words & set(ours[key])):
                    found = found[found[key].isin(words) | found[key].isna()]
            if found.empty:
                yield text


def test_every_interval_on_the_results_page_is_that_of_its_run_row_and_column():
    page, known = (ROOT / "docs/results.md").read_text(), committed()
    assert list(misquoted(page, known)) == []
    pair = rf"(\| SFT \| {INTERVAL} \| recovery \| )({INTERVAL})( \| )({INTERVAL})"
    assert len(list(misquoted(re.sub(pair, r"\1\4\3\2", page, count=1), known))) == 2
