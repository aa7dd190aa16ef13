"""The one-line options, the report in a browser and the API, on one study with awkward names."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

from tests import tiny
from tests.conftest import SMALL, needs
from tests.workflow.conftest import WITHOUT_CONDA, clone, run_here, snakemake
from worldprobe import api

NAME = "=HYPERLINK(\"x\") $(touch pwned) 'q' <img src=x onerror=alert(1)> $\\frac$"
THING = "</script><b>cup</b>"
MODEL = "my 'model' $(touch pwned)"
FILE = 'my "test" `touch pwned`.jsonl'


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = clone(tmp_path_factory.mktemp("options"))
    tiny.save(folder / MODEL, num_hidden_layers=2)
    problem = {
        "containers": ["Box A", "Box B", "Box C"],
        "initial": [[THING], ["hat"], []],
        "goal": [[], ["hat"], [THING]],
    }
    lines = [
        json.dumps(problem | {"agent": i % 3, "variant": ("base", "partial")[i % 2]})
        for i in range(6)
    ]
    (folder / FILE).write_text("\n".join(lines))
    study = {
        "inherit": False,
        "output": "my $(touch pwned) results",
        "datasets": {
            "mine": SMALL | {"train": 4, "probe": 40, "files": {"test": FILE, "validation": FILE}},
            "other": SMALL | {"train": 160, "seed": 1},
        },
        "models": {
            "tiny": {"source": MODEL, "precision": "fp32"},
            "small": {"source": MODEL, "quantization": "4bit"},
        },
        "experiments": [
            {
                "name": NAME,
                "dataset": "mine",
                "train_on": "other",
                "model": "tiny",
                "adaptations": ["untrained", "scratch"],
            },
            {
                "name": "own",
                "dataset": "mine",
                "train_on": "other",
                "model": "tiny",
                "adaptations": "scratch",
                "scratch": {"checkpoints": []},
                "activations": {"along": "own"},
            },
            {
                "name": "实" * 90,
                "dataset": "mine",
                "model": "small",
                "adaptations": "none",
                "plan": {"shards": 2},
                "activations": {"shards": 2, "layers": -1, "sites": ["state", "verb"]},
            },
        ],
        "scratch": {"learning_rate": 1e-2, "epochs": 6, "checkpoints": [20]},
        "plan": {"max_new_tokens": 20},
        "activations": {"layers": "all"},
        "probe": {
            "width": 16,
            "epochs": 3,
            "seeds": [0],
            "control_task": True,
            "predicates": ["nearby", "held_g", "agentLoc", "nextObjDirect"],
        },
        "report": {
            "bootstrap": 100,
            "breakdowns": ["variant", "step", "solved", "seen", "changed"],
            "tables": {"mine": {"of": "recovery"}},
        },
    }
    (folder / "study.json").write_text(json.dumps(study))
    run_here(folder, "study.json")
    snakemake(folder, *WITHOUT_CONDA, "--configfile", "study.json")
    assert not list(folder.rglob("pwned"))
    return folder / study["output"]


@pytest.fixture(scope="module")
def study(results):
    return api.Study(results)


def test_names_stay_text_in_every_csv(results, study):
    assert NAME in set(study.tables["recovery"]["experiment"])
    for file in (*results.glob("tables/*.csv"), *results.glob("figures/*.csv")):
        cells = pd.read_csv(file, dtype=str).stack().dropna()
        assert not cells.str.startswith("=").any()


def test_each_option_reaches_its_table_and_figure(study):
    tables = study.tables
    arms = tables["planning"].fillna({"step": 0})[["adaptation", "step", "train_on", "episodes"]]
    assert arms.to_numpy().tolist() == [
        ["scratch", 20, "other", 6],
        ["scratch", 120, "other", 6],
        ["untrained", 0, "other", 6],
        ["scratch", 0, "other", 6],
        ["none", 0, "mine", 6],
    ]
    assert tables["recovery"].dropna(subset="score")["selectivity"].notna().all()
    assert set(tables["probes"].query("adaptation == 'untrained'")["layer"].dropna()) == {0, 1, 2}
    assert set(tables["breakdowns"]["by"]) == {"variant", "step", "solved", "seen", "changed"}
    assert "untrained" in set(tables["differences"]["versus"])
    assert set(tables["sites"].query("adaptation == 'none'")["site"]) == {"state", "verb"}
    assert {"series-mine", "layers-mine", "loss-mine"} <= set(study.figures)


def test_a_breakdown_adds_up_to_the_whole(study):
    mine = "adaptation == 'none' and predicate == 'nearby'"
    parts = study.tables["breakdowns"].query(f"{mine} and by == 'variant'")
    assert list(parts["episodes"]) == [3, 3]
    # Each variant has each start once, so the two have equally many states.
    assert parts["per_candidate"].mean() == pytest.approx(
        study.tables["recovery"].query(mine)["per_candidate"].item(), abs=0.002
    )


def test_the_own_plan_is_followed_up_to_its_first_illegal_action(results, study):
    plans = pd.read_parquet(results / "experiments/own/scratch/plans.parquet")
    states = study.run("scratch", "own").labels().query("split == 'test'").groupby("episode").size()
    assert plans["actions"].map(len).min() > 0
    followed = np.minimum(plans["legal_actions"] + 1, plans["actions"].map(len))
    assert list(plans["plan"].map(len)) == list(followed)
    # A garbled step, whose verb is no word of its own, has no place at which to probe.
    assert list(states) == [sum(starts >= 0) for starts in plans["starts"]]


@pytest.mark.parametrize("predicate", ["nearby", "held_g", "agentLoc"])
def test_the_api_gives_a_probes_stored_predictions_from_problems_alone(results, study, predicate):
    run = study.run("scratch", NAME)
    probe = run.probe(predicate)
    [folder] = results.glob("experiments/HYPERLINK*/scratch/probes")
    stored = pd.read_parquet(
        next(folder.glob(f"predictions/{predicate}_state_{probe.layer}_{probe.embedding}_*"))
    )
    problems = pd.read_parquet(results / "datasets/mine/test.parquet")["problem"].map(json.loads)
    expected = stored.query("split == 'test' and step == 0")["predicted"].map(json.loads)
    assert [found[0] for found in run.predict(predicate, list(problems))] == list(expected)


def test_the_api_reads_shards_draws_on_an_ax_and_refuses_unknown_names(study):
    index, rows = study.run("none").activations()
    assert rows.shape == (len(index), 64)
    assert len(index.query("role == 'state'").merge(study.run("none").labels())) == len(
        study.run("none").labels()
    )
    ax = Figure().add_subplot()
    levels = study.tables["abstractions"].query("adaptation == 'none'")
    api.plot_abstractions(levels, ax)
    assert [bar.get_height() for bar in ax.patches] == list(levels["recovery"])
    with pytest.raises(api.InputError, match="did you mean 'series-mine'"):
        study.figure("serie-mine")
    with pytest.raises(api.InputError, match="give the adaptation and the experiment"):
        study.run("scratch")


def test_the_report_and_its_viewer_work_offline_and_keep_text_as_text(results, tmp_path):
    chromium = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    needs(chromium, "there is no Chromium on PATH")
    alone = shutil.copy(results / "report.html", tmp_path)
    errors, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"file://{alone}")
        answer = page.inner_text("#first") + page.inner_text("#answer")
        assert NAME in answer
        assert "solves 0% of " in answer
        assert "share 1 problem, so scores on them are not held out" in answer
        assert "DOES NOT HOLD" in page.inner_text("#audit")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert THING in page.inner_text("#texts")
        assert f"Box A ◀ agent\nnow: {THING}" in page.inner_text("#world")
        assert page.is_disabled("#previous")
        page.click("#next")
        assert f"Hand\nnow: {THING}" in page.inner_text("#world")
        page.click("#next")
        assert "agentLoc\t1\t" in page.inner_text("#probes")
        page.select_option("#arm", index=3)
        page.select_option("#episode", index=2)
        assert page.inner_text("#position") == "State 1 of 6, before: move left"
        assert page.locator("b").count() == page.locator("#first pre > b:first-child").count() == 1
    assert errors == []
    assert requests == [f"file://{alone}"]
