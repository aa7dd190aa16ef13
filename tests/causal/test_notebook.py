"""The how-to docs/notebook.md, and what it promises, on studies whose jobs are run in this process."""

import re
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from tests import tiny
from tests.causal.conftest import SIGNS
from tests.conftest import ROOT
from tests.pipeline import studies
from worldprobe import api

pytestmark = pytest.mark.slow
PROBLEM = {"sign": "north", "lamp": "red", "walker": "walker3", "day": 0}


def finish(study, *rules):
    for rule in rules:
        studies.make(studies.job_of(study, rule))
    studies.finish(study)
    return api.Study(study["output"])


def test_the_how_to_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tiny.save(tmp_path / "model")
    small = {"finetune": {"examples": 4}, "activations": {"layers": [1]}}
    small["datasets"] = {"d": {"wording": "terse"}}
    finish(studies.settings(tmp_path / "store", model, output="results", **small), "tables")
    found = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/notebook.md").read_text(), re.S):
        exec(code, found)
    assert "You are at B." in found["tokenizer"].decode(found["prompt"][0])
    assert found["patched"].attrs == {
        "after": (),
        "base": ("Move right.",),
        "edited": ("Move left.",),
    }
    for name, cells in (("patched", 4), ("erased", 2)):
        assert list(found[name]["control"][:2]) == ["base text", "edited text"]
        assert (found[name]["control"] == "").sum() == cells
    assert set(found["scored"]["control"]) >= {""}
    assert set(found["scored"]["verdict"].dropna()) == {"undecided"}  # the model is untrained
    with pytest.raises(api.InputError, match="prompts differ in their number of tokens"):
        found["run"].patch(found["problem"], found["problem"] | {"history": ["move right"]})


@pytest.fixture(scope="module")
def study(tmp_path_factory, signs):
    folder = tmp_path_factory.mktemp("study")
    settings = studies.settings(
        folder,
        signs[0].record.parent / "m",
        experiments=[{"dataset": "signs", "model": "m", "adaptations": ["none"]}],
        activations={"layers": [1], "sites": ["state", "mention"]},
        probe={"predicates": ["sign", "lamp"]},
        interventions={"facts": ["sign", "lamp"], "sites": "state", "layers": [1], "pairs": 48},
    )
    settings["datasets"] = {"signs": SIGNS.model_dump(exclude_unset=True) | {"train": 8}}
    with chdir(folder):
        finish(settings, "rehearse", "report")
    return folder / "output"


def test_a_studys_outputs_say_which_fact_is_used(study):
    rows = pd.read_csv(study / "tables/interventions.csv").dropna(subset="verdict")
    assert rows.groupby("fact")["verdict"].agg(list).to_dict() == {
        "sign": ["passes through", "used here"],
        "lamp": ["no effect here"] * 2,
    }
    assert set(pd.read_csv(study / "tables/sites.csv")["site"]) == {"state", "mention"}
    first_screen, _, section = (study / "report.html").read_text().partition('id="interventions"')
    assert "uses sign at the state before an action (layer 1)" in first_screen
    assert "No effect here" in section
    figure = api.Study(study).figure("interventions-signs")
    assert "the probes' recovery (%)" in [ax.get_title() for ax in figure.axes]


def test_patching_and_erasing_move_only_the_fact_that_is_used(study):
    run = api.Study(study).run("none")

    def tested(table):
        assert list(table["outcome"][:2]) == ["base", "edited"]
        [row] = table.query("control == ''").itertuples()
        return row

    here = {"sites": "state", "layers": 1}
    assert tested(run.patch(PROBLEM, PROBLEM | {"sign": "east"}, **here)).edited > 99
    assert tested(run.patch(PROBLEM, PROBLEM | {"lamp": "green"}, **here)).base > 99
    assert tested(run.erase(PROBLEM, "sign", **here, pairs=48)).base < 70
    assert tested(run.erase(PROBLEM, "lamp", **here, pairs=48)).base > 99


def test_a_users_own_edit_is_scored_with_the_controls(study):
    run = api.Study(study).run("none")
    index, states = run.activations(1)
    states, labels = states[index["role"] == "state"], run.labels()
    labels = index[index["role"] == "state"].merge(labels, on=["episode", "step"])

    def steering(fact):
        values = labels[fact].str[0].to_numpy()
        means = {value: states[values == value].mean(0) for value in set(values)}

        def steer(states, source):
            now = min(means, key=lambda value: np.linalg.norm(states.numpy() - means[value]))
            return states.numpy() + means[source.value] - means[now]

        return steer

    def copy(states, source):
        states[:] = source.states
        return states

    def tested(edit, fact, **options):
        table = run.intervene(edit, fact, sites="state", layers=1, pairs=48, **options)
        return table.set_index("control")

    steered = tested(steering("sign"), "sign")
    assert list(steered.index) == ["", "same", "random", "shuffled", "guess"]
    assert list(steered.loc["", ["pairs", "edited", "verdict"]]) == [48, 100, "used here"]
    assert steered.loc["", "edited_low"] == pytest.approx(92.6, abs=0.1)
    assert tested(steering("lamp"), "lamp").loc["", "verdict"] == "no effect here"
    assert tested(copy, "sign", source="edited").loc["", "verdict"] == "passes through"


def own(run, edit, fact="sign", **options):
    return run.intervene(edit, fact, sites="state", layers=1, pairs=8, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.patch(PROBLEM, PROBLEM), "no step has another right action"),
        (lambda run: run.patch(PROBLEM, PROBLEM, sites="stat"), "did you mean 'state'"),
        (lambda run: run.patch(PROBLEM, PROBLEM, layers=7), "layers: .* has no layer 7"),
        (lambda run: run.erase(PROBLEM, "sing"), "did you mean 'sign'"),
        (lambda run: run.erase(PROBLEM, "gone"), "the world offers none"),
        (lambda run: own(run, "patch"), "must be a function"),
        (lambda run: own(run, lambda states, _: None), r"shape \(1, 128\), not NoneType"),
        (lambda run: own(run, lambda states, _: states[0]), r"not \(128,\)"),
        (lambda run: own(run, lambda states, _: states / 0), "not finite at the state in layer 1"),
        (lambda run: own(run, lambda states, _: states, "gone"), "the world offers none"),
        (lambda run: own(run, lambda states, _: states, source="edit"), "did you mean 'edited'"),
    ],
)
def test_wrong_input_is_named(study, call, message):
    with pytest.raises(api.InputError, match=message):
        call(api.Study(study).run("none"))
