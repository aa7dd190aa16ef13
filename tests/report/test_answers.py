"""The first screen, on made-up runs in which each claim, its opposite, or nothing is true."""

import pandas as pd
import pytest

from tests.made import Fact, Store
from worldprobe.report import findings, overview, sentences
from worldprobe.report.answers import agreements, answers
from worldprobe.report.facts import Standing
from worldprobe.report.summary import headline

GOAL = {"near": Fact("q pi", 0.95), "store": Fact("raw world", 0.2)}


def first_screen(folder, facts, failure=lambda number, length: "", **sizes):
    store = Store(folder, **{"episodes": 400} | sizes)
    [answer] = answers(store.tables([store.arm(facts, failure)]))
    summary = (store.output / "summary.txt").read_text()
    assert summary.splitlines() == [
        f"m SFT on d: {answer.task}",
        *(f"  {s}" for s in answer.findings),
    ]
    assert len(summary.splitlines()) <= 5
    return f"{summary}{answer.lead}\n{answer.lengths}"


def test_a_model_that_holds_what_the_goal_needs(tmp_path):
    text = first_screen(tmp_path, GOAL)
    assert text.startswith("m SFT on d: It can do the task: it solves 100% of 400 test")
    assert "problems (95% interval 99 to 100) without reasoning first." in text
    assert "Its hidden state holds near (layer 1)." in text
    assert "do not find store, but could miss a code with under 10% of its variance" in text
    assert "are ahead of the general ones (raw, world): a lead of 94 points" in text
    assert "does not show which facts the model uses" in text
    assert (
        "one trained model; its test problems are new, but 100% are training problems with" in text
    )
    assert (
        "Training had only plans of 2 and 3 actions, and the scored problems have no other" in text
    )
    assert "but it" not in text


def test_the_picture_is_dark_where_a_fact_is_held_whichever_probe_reads_it(tmp_path):
    store = Store(tmp_path, episodes=400)
    [answer] = answers(store.tables([store.arm(GOAL)]))
    depth = answer.tables["depth"]
    both = pd.concat([depth, depth.assign(reader="linear", net_recovery=0.0)])
    [strips] = overview.draw(answer.tables | {"depth": both}).axes[0].images
    near, stored = strips.get_array()[:, 1]
    assert near > 90
    assert stored < 10


def test_a_model_that_holds_the_opposite(tmp_path):
    facts = {"near": Fact("q pi", 0.2), "store": Fact("raw world", 0.95), "name": Fact("raw", 0.48)}
    text = first_screen(tmp_path, facts, structures=0)
    assert "holds store (layer 1), and in part name (layer 1)." in text
    assert "do not find near, but" in text
    assert "are behind the general ones" in text
    assert "are ahead" not in text
    assert "and its test problems are new." in text


@pytest.mark.parametrize(
    ("failure", "said"),
    [("unreadable", "100% could not be read"), ("cut off", "100% were cut off")],
)
def test_answers_that_cannot_be_scored_do_not_fail_the_task(tmp_path, failure, said):
    text = first_screen(tmp_path, {"near": Fact("q pi", 0.2)}, lambda number, length: failure)
    assert said in text
    assert "It fails the task" not in text


def test_a_model_that_learnt_nothing(tmp_path):
    facts = {"near": Fact("q pi", 0.2), "store": Fact("raw world", 0.2)}
    text = first_screen(tmp_path, facts, lambda number, length: "illegal action")
    assert "It fails the task" in text
    assert "is not shown to hold any fact" in text
    assert "do not find near or store" in text
    assert "No analysis tells the goal-oriented predicates (q, pi) from" in text


@pytest.mark.parametrize(
    "facts",
    [
        GOAL | {"near": Fact("q pi", 0.2, contextual=0.95, embedding="contextual")},
        GOAL | {"near": Fact("q pi", 0.8, history=0.8)},
        {"near": Fact("q", 0.2), "store": Fact("raw", 0.2), "place": Fact("raw q pi", 0.95)},
    ],
    ids=["one embedding", "a control", "a shared predicate"],
)
def test_a_lead_that_rests_on_one_choice_is_not_claimed(tmp_path, facts):
    text = first_screen(tmp_path, facts)
    assert "No lead of the goal-oriented predicates (q, pi) is claimed" in text
    assert "are ahead" not in text


def test_what_cannot_be_measured_is_said_instead(tmp_path):
    text = first_screen(tmp_path / "a", GOAL | {"near": Fact("q pi", 1, history=1)})
    assert (
        "for 1 fact this run cannot tell, as the answer can be guessed without the model." in text
    )
    assert "is claimed: of 12 analyses, 6 put them ahead and 0 behind (100 points)." in text
    text = first_screen(tmp_path / "b", {"near": Fact("q", 1)}, episodes=8)
    assert "For 1 fact this run cannot tell" in text
    assert "is not shown to hold any fact" in text
    assert "cannot be compared with the general ones" in text


def test_a_length_that_fails_is_named_beside_a_high_rate(tmp_path):
    def failure(number, length):
        return "illegal action" if length == 1 else ""

    lengths = (1, *[2, 3, 4] * 3)
    text = first_screen(tmp_path, {}, failure, episodes=260, lengths=lengths, trained=(2, 3, 4))
    assert "It can do the task: it solves 90" in text
    assert ", but it fails at plans of 1 action (it solves 0% of 26 problems)." in text
    assert "only plans of 2 to 4 actions; with plans of 1 action, which it never saw" in text


def test_a_length_that_only_edits_reach_is_named_where_a_good_model_fails_it():
    ceilings = pd.DataFrame(
        [(None, 60, 70, 81), (1, 16, 0, 21), (2, 40, 100, 100), (6, 4, 50, 93)],
        columns=["plan_length", "pairs", "ceiling", "ceiling_high"],
    )
    good, bad = ({"success_low": low, "success_high": low + 5} for low in (95, 5))
    assert sentences.edited_failures(good, ceilings) == (
        "On edited problems it fails at plans of 1 action (the tested action is right in 0% of 16 cases)."
    )
    assert sentences.edited_failures(good, ceilings.drop(index=1)) == ""
    assert sentences.edited_failures(bad, ceilings) == ""


def standing(gloss, source="state", verdict="held", use=""):
    return Standing(gloss, gloss, source, verdict, 3, None, use, "verb", 2)


def test_each_source_has_its_own_clause_and_an_implied_fact_is_not_called_held():
    facts = [standing("a"), standing("b", verdict="implied"), standing("c", "entity")]
    assert findings.holds(facts) == (
        "Its hidden state holds a (layer 3); the states at the entities' names hold c (layer 3)."
    )
    assert findings.lacks(facts) == ""


@pytest.mark.slow
def test_a_sentence_counts_the_models_that_agree(tmp_path):
    store = Store(tmp_path, episodes=400)
    arms = [store.arm(GOAL, seed=seed) for seed in (0, 1)]
    arms.append(store.arm(GOAL | {"near": Fact("q pi", 0.2)}, lambda *_: "cut off", seed=2))
    tables = store.tables([arms[0].model_copy(update={"runs": [arm.runs[0] for arm in arms]})])
    assert agreements(tables) == [
        "m SFT on d: Across training seeds, `store` is not found in 3 of 3 models; the task is "
        "solved and `near` is held in 2 of 3 models; the task is failed and `near` is not found "
        "in 1 of 3 models."
    ]
    assert [answer.title for answer in answers(tables)] == [
        f"m SFT, seed {s} on d" for s in range(3)
    ]
    assert "one of 3 trained models" in answers(tables)[0].findings[-1]
    assert agreements(store.tables(arms[:1])) == []


def test_causal_verdicts_are_said_only_where_they_decide():
    uses = {"a": "used here", "b": "no effect here", "c": "undecided", "d": "passes through"}
    facts = [standing(name, use=use) for name, use in uses.items()]
    assert findings.uses(facts[:3]) == (
        "Changing a fact's own code shows that it uses a at the action's verb (layer 2); "
        "changing b has no effect where tested."
    )
    assert findings.uses(facts[2:]).startswith("No test shows that it uses a fact's own code; ")
    assert "d passes through the action's verb (layer 2)" in findings.uses(facts[2:])


def test_test_problems_that_another_split_has_are_not_called_new():
    model = {"adaptation": "sft", "split": "test", "seen_structures": 0}
    assert "one of 3 trained models, and some" in findings.scope(model, 3, is_held_out=False)
    assert "new in more than their names" in findings.scope(model, 1, is_held_out=True)


@pytest.mark.parametrize("side", ["", "other_"])
def test_an_overlap_counts_whichever_side_of_its_row_the_test_split_is_on(tmp_path, side):
    store = Store(tmp_path, episodes=20)
    tables = store.tables([store.arm(GOAL)])
    row = {"dataset": "big", "split": "train", "other_dataset": "big", "other_split": "train"}
    shared = row | {f"{side}dataset": "d", f"{side}split": "test", "shared": 7}
    assert answers(tables)[0].is_held_out
    assert not answers(tables | {"overlap": pd.DataFrame([shared])})[0].is_held_out


def test_the_latex_table_has_each_verdict_with_its_control_and_its_interval(tmp_path):
    store = Store(tmp_path, episodes=400)
    near = store.tables([store.arm(GOAL)])["verdicts"].iloc[0]
    low, high = (round(near[f"net_recovery_{end}"]) for end in ("low", "high"))
    lines = (store.output / "tables/verdicts.tex").read_text().splitlines()
    assert rf"near & state & held & 1 & history 20 & 94 {{[}}{low}, {high}{{]}} \\" in lines
    assert any(line.startswith(r"store & state & not found (10\%)") for line in lines)


@pytest.mark.slow
def test_the_best_planner_leads_and_the_summary_stays_short(tmp_path):
    store = Store(tmp_path, episodes=20)
    tables = store.tables([store.arm(GOAL, lambda *_: "cut off", "icl"), store.arm(GOAL)])
    tuned, prompted = answers(tables)
    assert (tuned.title, prompted.title) == ("m SFT on d", "m ICL on d")
    assert tuned.comparisons[0].startswith("Success is higher than with ICL: 100 [")
    assert prompted.failures == "Failed answers: cut off 20."
    tables["overlap"]["shared"] = 1
    for copies in (1, 7):
        many = {
            name: pd.concat(rows.assign(experiment=f"e{i}\n") for i in range(copies))
            for name, rows in tables.items()
        }
        lines = headline({n: t.reset_index(drop=True) for n, t in many.items()}).splitlines()
        assert len(lines) < 15
        assert lines[-1].startswith("warning: ")
    assert lines[-2] == "The tables have 6 more models."
