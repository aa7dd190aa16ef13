"""The page of a PDDL world, in a real browser. The model's part is made up, and the rest is real."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from tests.made import Store
from tests.report.browser import opened
from worldprobe.audit.stage import audit
from worldprobe.config import PROBED_SPLITS, SPLITS, Dataset, Interventions, Probe
from worldprobe.data.episodes import synthesize
from worldprobe.data.judging import judge
from worldprobe.data.labels import label
from worldprobe.formats import dumps
from worldprobe.formats.episodes import Answer, read_episodes, write_answers
from worldprobe.formats.rehearsal import Rehearsal, write_rehearsal
from worldprobe.formats.trials import Results, write_results
from worldprobe.probes.stage import train_probes
from worldprobe.report.figures import figures
from worldprobe.report.outputs import figure_names
from worldprobe.report.page import report
from worldprobe.verdicts.stage import judge_probes
from worldprobe.worlds.catalogue import reference

pytestmark = pytest.mark.slow
NAME = "<b>" + "long" * 15


def dump_noise(folder, episodes):
    rows = []
    for e in episodes:
        rows += [(e.episode, "state", step, "", -1) for step in range(len(e.plan))]
        rows += [(e.episode, "entity", -1, name, 0) for name in {m.name for m in e.mentions}]
    index = pd.DataFrame(rows, columns=["episode", "role", "step", "name", "word"])
    index.to_parquet(folder / dumps.INDEX)
    noise = np.random.default_rng(0).random((len(rows), 4), np.float32)
    np.save(dumps.layer_file(folder, 1), noise)
    np.save(folder / dumps.WORDS, noise[:1])


def write_trials(folder, splits):
    """A patch of `on` always gives the edited action, and one of `held` never does."""
    pairs = {split: [e.episode for e in read_episodes(own)] for split, own in splits.items()}
    batches = [
        Results(
            fact=fact,
            split=split,
            behaviours=[(pair, 2, True, True) for pair in pairs[split]],
            trials=[
                (pair, "patch", "state", 1, control, "base" if control else outcome)
                for pair in pairs[split]
                for control in ("", "self", "random")
            ],
        )
        for fact, outcome in (("on", "edited"), ("held", "base"))
        for split in ("validation", "test")
    ]
    write_results(folder, batches)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The page, and the test episodes. The model gives the gold answer to all but the second."""
    sizes = dict.fromkeys(SPLITS, 12) | {"test": 40}
    dataset = Dataset(world="blocksworld", plan_length=[2, 4], wording="short", **sizes)
    world, new = reference(dataset), tmp_path_factory.mktemp
    splits = {split: new(split) for split in SPLITS}
    for split, folder in splits.items():
        synthesize(folder, dataset, split)
    plans, labels, dump, probes, other = (new("stage") for _ in range(5))
    test = read_episodes(splits["test"])
    texts = ["Hm." if i == 1 else e.answer for i, e in enumerate(test)]
    write_answers(plans, [Answer(e.episode, t, False) for e, t in zip(test, texts, strict=True)])
    judge(plans, world, splits["test"], [plans])
    label(labels, world, {split: splits[split] for split in PROBED_SPLITS}, {})
    dump_noise(dump, [e for split in PROBED_SPLITS for e in read_episodes(splits[split])])
    probed = ["on", "held", "uncovered", "optimalVerbs", "optimal"]
    train_probes(probes, labels, [dump], Probe(width=4, epochs=1, seeds=[0], predicates=probed))
    judged = new("stage")
    judge_probes(judged, labels, {split: splits[split] for split in PROBED_SPLITS}, [dump], probes)
    store = Store(other, episodes=2)
    write_trials(other, splits)
    tests = Interventions(facts=["on", "held"], methods=["patch"], sites=["state"], layers=[1])
    arm = store.arm({}, experiment=NAME, world=world, interventions=tests)
    stored = {
        "plans": plans,
        "labels": labels,
        "probes": probes,
        "verdicts": judged,
        "trials": [other],
    }
    run = arm.runs[0].model_copy(update=stored)
    arms = [arm.model_copy(update={"episodes": splits, "train": splits["train"], "runs": [run]})]
    store.tables(arms)
    figures(store.output, [store.output], figure_names(arms))
    audit(other, world)
    seconds = {"case": {"finetune": None, "plan": 0.25, "dump_activations": 1}}
    tried = {"peak_memory_mb": 1, "loading_seconds": 1, "seconds": seconds}
    write_rehearsal(other, Rehearsal(device="Card 9", precision="bf16", **tried))
    report(store.output, [store.output], store.output, arms, {"blocksworld": other}, 3, {}, [other])
    return store.output / "report.html", test


@pytest.fixture(scope="module")
def page(study):
    with opened(study[0]) as page:
        yield page


@pytest.mark.parametrize(("width", "height"), [(390, 844), (1366, 768)])
def test_the_answer_is_on_the_first_screen_and_nothing_spills_sideways(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    bottoms = "all => all.map(e => e.getBoundingClientRect().bottom + scrollY)"
    example, picture, words = page.eval_on_selector_all("#first > *", bottoms)
    assert example < min(picture, words) <= max(picture, words) < height
    assert page.locator("#first .words p").count() <= 5
    for part in (".answer", ".answer .scroll"):
        assert page.eval_on_selector_all(
            part, "all => all.every(e => e.scrollWidth <= e.clientWidth)"
        )
    # At this scale a figure's 9-point labels are still over 7 pixels high.
    shown = "all => all.map(e => e.getBoundingClientRect().width / e.naturalWidth)"
    assert min(page.eval_on_selector_all("figure img", shown)) >= 0.4
    assert page.eval_on_selector(".overview", "e => e.clientWidth") >= 360


def test_the_page_says_what_coincides_and_what_the_model_ran_on(page):
    assert "the abstractions raw and world coincide" in page.inner_text("#answer .warning")
    assert "is not shown to hold any fact" in page.inner_text(".words")
    assert "would help" in page.inner_text(".answer")
    assert "Failed answers: unreadable 1." in page.inner_text(".answer")
    assert NAME in page.inner_text(".answer h3")
    assert page.locator("b").all_inner_texts() == ["Its answer (right):"]
    assert "Card 9bf16" in page.text_content("#provenance")


def test_the_causal_verdict_stands_beside_the_probes(page):
    rows = page.eval_on_selector_all(
        ".predicates tbody tr",
        "all => all.map(row => [row.querySelector('code'), row.cells[4]].map(e => e.textContent))",
    )
    found = dict(rows)
    assert (found["on"], found["held"]) == ("passes through", "undecided")  # for want of structures
    assert found["optimal"] == "not tested"
    passing = "\u201cX on Y\u201d passes through the state before an action (layer 1)"
    assert passing in page.inner_text(".words")


def test_the_first_screen_shows_the_first_problem_with_the_models_answer(page, study):
    shown = page.inner_text("#first .example").partition("\n")[2].strip()
    assert shown.startswith(study[1][0].prompt)
    assert shown.endswith(study[1][0].answer)


def test_the_viewer_walks_a_pddl_plan_and_shows_relations(page, study):
    episode, drawings = study[1][0], []
    for step, action in enumerate(episode.plan):
        if step:
            page.click("#next")
        assert page.inner_text("#position").endswith(f"before: {action}")
        drawings.append(page.inner_text("#world"))
    assert len(set(drawings)) == len(episode.plan) > 1
    holding = ["(held " in drawing.partition("Goal")[0] for drawing in drawings]
    assert all(before != after for before, after in pairwise(holding))
    assert " → " in page.inner_text("#probes")
    page.select_option("#episode", index=1)
    assert page.inner_text("#verdict") == "unreadable"
