"""The known answer for the site `reasoning`: a model that follows permutations on a scratchpad."""

import json
import re

import pandas as pd
import pytest

from tests.pipeline.studies import finish, make
from tests.report.browser import opened
from worldprobe import api
from worldprobe.analysis.intervals import Resamples, interval
from worldprobe.config.files import merge, preset_file, read_yaml
from worldprobe.data.tasks.permutations import ORDERS, orders
from worldprobe.errors import InputError
from worldprobe.formats.examples import sample_name
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.settings import resolve
from worldprobe.report.findings import reasons

PRESET = read_yaml(preset_file("permutations-small"))
PROBED = (2, 5, 9)


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scratchpad")
    smaller = {
        "store": str(folder / "store"),
        "output": str(folder / "output"),
        "datasets": {"permutations": {"probe": 150, "validation": 40, "test": 60}},
        "models": {"tiny": {"precision": "fp32"}},
        "plan": {"temperature": 0.3, "samples": 2},
        "probe": {"predicates": [f"order_{move}" for move in PROBED], "epochs": 1},
        "report": {"bootstrap": 100, "episodes": 2, "breakdowns": ["variant"]},
    }
    study = merge(PRESET, smaller)
    for job in Graph(resolve(study)).jobs:
        make(job)
    return finish(study, "report").output


@pytest.mark.slow
def test_the_model_solves_the_task_by_reasoning(output):
    [row] = api.Study(output).tables["planning"].to_dict("records")
    assert (row["thinking"], row["episodes"], row["samples"]) == ("instruction", 60, 2)
    assert (row["success"] > 95, row["trace_cut_off"]) == (True, 0)


@pytest.mark.slow
@pytest.mark.parametrize("move", PROBED)
def test_a_state_is_read_before_it_is_written_and_adds_nothing_to_the_text_after(output, move):
    rows = api.Study(output).tables["reasoning"].query(f"predicate == 'order_{move}'")
    rows, written_at = rows.set_index("progress"), 10 * move
    assert rows.at[written_at - 10, "verdict"] == "held"
    assert list(rows.index[rows["written"]]) == list(range(written_at, 101, 10))
    assert set(rows.loc[written_at:, "verdict"]) == {"no room to measure"}


@pytest.mark.slow
def test_an_edited_state_changes_the_answer_as_the_task_says(output):
    run, followed = api.Study(output).run("scratch"), []
    test = pd.read_parquet(output / "datasets/permutations/test.parquet")[:20]
    for i, (name, problem) in enumerate(zip(test["episode"], test["problem"], strict=True)):
        start, moves = map(json.loads(problem).get, ("start", "moves"))
        *kept, true = orders(start, moves)[: 1 + i % 9]
        edited = ORDERS[(ORDERS.index(true) + 1 + i % 5) % 6]
        found = run.reason(name, "".join(f" {order}" for order in (*kept, edited)))
        expected = orders(edited, moves[len(kept) + 1 :])[-1]
        followed.append(found["answer"] == f" {expected}." and not found["success"])
    assert sum(followed) >= 19
    assert run.reason("test-0")["success"]
    with pytest.raises(InputError, match="test episode"):
        run.reason("test-999")


@pytest.mark.slow
def test_the_page_says_from_when_and_the_viewer_walks_the_trace(output):
    with opened(output / "report.html") as page:
        said = page.inner_text("#first .words")
        assert re.search(r"order after move 5 at [1-4]?0% \(before it is written at 50%\)", said)
        page.click("#next")
        page.click("#next")
        assert "after 20% of the reasoning" in page.inner_text("#position")
        assert len(page.inner_text("#texts mark").split()) == 2
        assert re.search(r"order_2\s+(\w+)\s+\1", page.inner_text("#probes"))
    assert api.Study(output).figure("reasoning-permutations").axes


def test_all_samples_of_a_problem_are_one_unit():
    resamples = Resamples({f"test-{i}": i for i in range(20)}, 400)

    def width(samples):
        names = pd.Series([sample_name(f"test-{i}", k) for i in range(20) for k in range(samples)])
        hits = [i % 2 for i in range(20) for _ in range(samples)]
        return interval(resamples.share(names, hits, "success"))

    assert width(8) == pytest.approx(width(1))


@pytest.mark.parametrize(
    ("verdicts", "written", "words"),
    [
        ("-H-", "001", "first holds x at 50% (before it is written at 100%)"),
        ("--P", "000", "holds in part x at 100% (it is not shown to be written)"),
        ("--H", "010", "holds x at 100% (after it is written at 50%)"),
        ("P-H", "010", "holds in part x at 0% (before it is written at 50%)"),
        ("--H", "100", "holds x at 100% (the prompt gives it away)"),
        (
            "---",
            "011",
            "no fact is shown to be held beyond what the words give away; it writes x (at 50%)",
        ),
    ],
)
def test_the_sentence_tells_holding_from_writing(verdicts, written, words):
    names = {"H": "held", "P": "partly held", "-": "not found"}
    rows = pd.DataFrame({"predicate": "x", "gloss": "x", "progress": [0, 50, 100]})
    rows = rows.assign(verdict=[names[v] for v in verdicts], written=[w == "1" for w in written])
    assert words in reasons(rows)
    assert reasons(rows[:0]) == ""
    assert reasons(rows.assign(verdict="too few cases")).startswith("Too few of its traces")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"plan": {"samples": 2}}, "set `plan.temperature`"),
        ({"plan": {"thinking": False}}, "needs `plan.thinking`"),
        ({"plan": {"temperature": -1}}, "plan.temperature"),
        ({"interventions": {"sites": ["reasoning"]}}, "interventions.sites"),
    ],
)
def test_settings_that_cannot_work_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        resolve(merge(PRESET, changes))
