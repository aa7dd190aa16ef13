"""From the stage `intervene` to its tables, on a network whose mechanism is known."""

import os
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
import torch

from tests.causal.conftest import synthesized
from tests.conftest import ROOT
from tests.made import Fact, Store
from worldprobe.analysis import interventions as analysis
from worldprobe.analysis.effects import NO_EFFECT, PASSES, UNDECIDED, USED
from worldprobe.config import Dataset, Interventions, Loading
from worldprobe.errors import InputError
from worldprobe.formats.tables import read_csv, write_csv
from worldprobe.formats.trials import RESULTS, Results, read_results, write_results
from worldprobe.io import progress
from worldprobe.lm.interventions import intervener
from worldprobe.lm.interventions.stage import intervene
from worldprobe.report import interventions as report

pytestmark = pytest.mark.slow
METHODS = ("patch", "swap", "das", "erase")
FEW = Interventions(
    facts=["sign", "lamp"], methods=METHODS, sites="state", layers=[1], pairs=10, steps=2
)


def run(folder, subject, dataset, episodes, settings, shards=1):
    outs = [folder / f"shard-{i}" for i in range(shards)]
    for i, out in enumerate(outs):
        out.mkdir(parents=True, exist_ok=True)
        intervene(out, subject, dataset, episodes, settings, (i, shards))
    return outs


def tables_of(folder, shards, settings, episodes, *other_seeds):
    """The tables as they are read back from their files."""
    arm = Store(folder / "made", episodes=4).arm({"x": Fact("world", 1)}, interventions=settings)
    runs = [
        arm.runs[0].model_copy(update={"trials": own, "seed": seed})
        for seed, own in enumerate([shards, *other_seeds])
    ]
    arm = arm.model_copy(update={"runs": runs, "episodes": episodes})
    for name, table in analysis.build([arm], 100).items():
        write_csv(table, folder / f"{name}.csv")
    probed = {"recovery": pd.DataFrame({"predicate": ["lamp"], "gloss": ["the lamp's colour"]})}
    return probed | {file.stem: read_csv(file) for file in folder.glob("*.csv")}


@pytest.fixture(scope="module")
def tables(tmp_path_factory, signs):
    folder = tmp_path_factory.mktemp("tables")
    settings = FEW.model_copy(update={"sites": ("mention", "state"), "layers": (0, 1), "pairs": 48})
    return tables_of(folder, run(folder, *signs, settings), settings, signs[2])


@pytest.fixture(scope="module")
def few(tmp_path_factory, signs):
    return run(tmp_path_factory.mktemp("few"), *signs, FEW)


def test_of_two_decodable_facts_only_the_used_one_is_found_used(tables):
    tests = analysis.tests_of(tables["interventions"])
    here = tests.query("site == 'state' and layer == 1").set_index(["fact", "method"])
    assert list(here["decodable"]) == [100] * 8
    assert list(here.loc["sign", "verdict"]) == [PASSES, USED, USED, PASSES]
    assert list(here.loc["sign", "edited"][:3]) == [100] * 3
    assert list(here.loc["sign", "shift"][:3]) == pytest.approx([100] * 3, abs=2)
    assert list(here.loc["lamp", "shift"]) == pytest.approx([0] * 4, abs=2)
    assert list(here.loc["lamp", "verdict"][:3]) == [NO_EFFECT] * 3
    assert list(here.loc["lamp", "base"]) == [100] * 4
    # An erasure that leaves the action alone counts only if it has removed the fact.
    erased = here.loc["lamp", "erase"]
    assert erased["verdict"] == (UNDECIDED if erased["left_low"] > 60 else NO_EFFECT)


def test_steering_moves_the_action_only_for_the_used_fact(tmp_path, signs):
    settings = FEW.model_copy(update={"methods": ("steer",), "pairs": 40})
    rows = tables_of(tmp_path, run(tmp_path, *signs, settings), settings, signs[2])["interventions"]
    tests = analysis.tests_of(rows).set_index("fact").loc[["sign", "lamp"]]
    assert list(tests["verdict"]) == [PASSES, NO_EFFECT]
    assert list(tests["edited"]) == [100, 0]
    assert set(rows["control"].dropna()) == {"shuffled", "random"}


def test_the_map_follows_each_fact_through_the_network(tables):
    patches = analysis.tests_of(tables["interventions"]).query("method == 'patch'")
    used = patches.query("verdict == @PASSES")[["fact", "site", "layer"]]
    assert set(used.itertuples(index=False, name=None)) == {
        ("sign", "mention", 0),
        ("sign", "state", 1),
        ("lamp", "mention", 0),
        ("lamp", "mention", 1),
    }
    assert set(patches["verdict"]) == {PASSES, NO_EFFECT}
    assert set(patches.query("site == 'state' and layer == 0")["decodable"]) == {50}
    assert dict(analysis.causal_verdicts(tables)[["predicate", "where"]].to_numpy()) == {
        "lamp": "at the mention in layer 1",
        "sign": "at the mention in layer 0, the state in layer 1",
    }


def test_each_method_has_its_controls_and_a_self_patch_changes_nothing(tables):
    rows = tables["interventions"]
    assert rows.dropna(subset="control").groupby("method")["control"].agg(set).to_dict() == {
        "patch": {"self", "random"},
        "swap": {"same", "random", "shuffled", "guess"},
        "das": {"same", "random", "shuffled", "guess"},
        "erase": {"random", "shuffled"},
    }
    assert set(rows.query("control in ('self', 'same')")["base"]) == {100}
    assert set(rows["ceiling"]) == {100}


def test_an_erasure_is_checked_by_a_fresh_probe(tables):
    erased = analysis.tests_of(tables["interventions"]).query("method == 'erase'")
    words = erased.query("site == 'mention' and layer == 0")
    assert list(words["decodable"]) == [100, 100]
    assert list(words["left"]) == [50, 50]


def test_the_figure_and_the_section_show_each_fact(tables):
    figure = report.draw(tables)
    titles = [strip.get_suptitle() for strip in figure.subfigs]
    assert titles == ["the lamp's colour, in m SFT", "sign, in m SFT"]
    assert [len(strip.axes) for strip in figure.subfigs] == [5, 5]
    lamp, _ = report.section(tables)["cards"]
    assert (lamp["verdict"], lamp["tested"], lamp["ceiling"]) == (USED, 48, "100 [93, 100]")


def test_at_the_verb_only_pairs_that_share_it_are_tested(tmp_path, signs):
    settings = Interventions(
        facts="sign", methods="patch", sites=["state", "verb"], layers=[1], pairs=24
    )
    tests = analysis.tests_of(
        tables_of(tmp_path, run(tmp_path, *signs, settings), settings, signs[2])["interventions"]
    )
    assert (list(tests["pairs"]), list(tests["verdict"])) == ([24, 0], [PASSES, UNDECIDED])
    assert "both actions must share their verb" in tests["reason"].iloc[1]


def rewritten(shards, folder, change):
    """A copy of the results in which `change` has been applied to each batch."""
    folder.mkdir()
    lines = (shards[0] / RESULTS).read_text().splitlines()
    write_results(folder, [change(Results.model_validate_json(line)) for line in lines])
    return [folder]


def never_right(batch):
    behaviours = [row._replace(edited_right=False) for row in batch.behaviours]
    return batch.model_copy(update={"behaviours": behaviours})


def test_each_training_seed_has_its_rows_and_the_shift_needs_no_right_answer(tmp_path, signs, few):
    wrong = rewritten(few, tmp_path / "wrong", never_right)
    tables = tables_of(tmp_path, few, FEW, signs[2], wrong)
    totals = tables["ceilings"].query("fact == 'sign' and plan_length.isna()")
    assert totals[["seed", "pairs", "tested"]].to_numpy().tolist() == [[0, 10, 10], [1, 10, 0]]
    patches = analysis.tests_of(tables["interventions"]).query(
        "method == 'patch' and fact == 'sign'"
    )
    assert patches[["seed", "pairs"]].to_numpy().tolist() == [[0, 10], [1, 0]]
    assert list(patches["shift"]) == pytest.approx([100, 100], abs=2)
    assert list(analysis.causal_verdicts(tables)["seed"]) == [0, 0, 1, 1]
    assert [card["tested"] for card in report.section(tables)["cards"]] == [10, 10, 0, 0]


def test_a_patch_alone_never_makes_a_fact_used(tables):
    patches = {"interventions": tables["interventions"].query("method in ('patch', 'erase')")}
    causal = analysis.causal_verdicts(patches)
    assert list(causal["causal"]) == [PASSES] * 2
    lamp = analysis.causal_verdicts(tables).set_index("predicate").loc["lamp"]
    assert (lamp["causal"], lamp["where"][:14]) == (USED, "at the mention")


def test_results_and_tables_without_seed_and_shift_still_open(tmp_path, tables):
    (tmp_path / RESULTS).write_text(
        '{"fact":"f","split":"test","behaviours":[["e",1,true,true]],'
        '"trials":[["e","patch","state",1,"","base"]]}\n'
    )
    assert list(read_results([tmp_path]).trials["outcome"]) == ["base"]
    earlier = {name: rows.filter(regex="^(?!seed|shift)") for name, rows in tables.items()}
    assert [len(strip.axes) for strip in report.draw(earlier).subfigs] == [5, 5]


def test_shards_give_the_results_of_one_job(tmp_path, signs, few):
    def lines(shards):
        return sorted(line for out in shards for line in (out / RESULTS).read_text().splitlines())

    assert lines(run(tmp_path, *signs, FEW, shards=2)) == lines(few)


def test_a_job_that_pauses_after_every_batch_ends_with_the_same_file(
    tmp_path, signs, few, monkeypatch
):
    monkeypatch.setattr(progress, "deadline", 0)
    umask = os.umask(0o027)
    try:
        for pauses in count():
            try:
                [out] = run(tmp_path, *signs, FEW)
                break
            except progress.Paused:
                assert len(list(tmp_path.glob("*/resume.*"))) == pauses + 1
    finally:
        os.umask(umask)
    assert pauses == 15  # a fact has 3 batches to fit on, 2 steps, 1 of validation and 2 of test
    assert (out / RESULTS).read_bytes() == (few[0] / RESULTS).read_bytes()
    assert {file.stat().st_mode & 0o777 for file in out.iterdir()} == {0o640}


def test_without_memory_it_goes_on_in_smaller_pieces(tmp_path, signs, few, monkeypatch):
    def limited(network, pairs, *others, batch=intervener.Batch):
        if len(pairs) > room:
            raise torch.OutOfMemoryError
        return batch(network, pairs, *others)

    monkeypatch.setattr(intervener, "Batch", limited)
    room = 4
    ours, whole = read_results(run(tmp_path, *signs, FEW)), read_results(few)
    for found, wanted in zip(ours, whole, strict=True):
        keys = [name for name in found if not name.endswith("log_odds")]
        pd.testing.assert_frame_equal(
            *(frame.sort_values(keys, ignore_index=True) for frame in (found, wanted)), atol=1e-2
        )
    room = 0
    with pytest.raises(InputError, match="ran out of memory; give the model more `gpus`"):
        run(tmp_path / "none", *signs, FEW)


@pytest.mark.parametrize("quantization", ["4bit", "8bit"])
@torch.compiler.set_stance("force_eager")  # bitsandbytes would compile a kernel for each shape
def test_a_quantised_model_gets_the_same_answers(tmp_path, signs, quantization):
    subject, *data = signs
    loading = Loading(precision="fp32", quantization=quantization)
    subject = subject.model_copy(update={"loading": loading})
    settings = FEW.model_copy(update={"methods": ("patch", "das"), "pairs": 5, "steps": 1})
    trials = read_results(run(tmp_path, subject, *data, settings)).trials
    assert set(trials["method"]) == {"patch", "das"}
    trials = trials.query("control == '' and method == 'patch'")
    assert trials.groupby("fact")["outcome"].agg(set).to_dict() == {
        "sign": {"edited"},
        "lamp": {"base"},
    }


@pytest.mark.parametrize(
    ("world", "fact", "reason"),
    [
        ("gripper", "agentLoc", "the model is right on both texts in 0 of 3 pairs"),
        ("blocksworld", "on", "the model is right on both texts in 0 of 3 pairs"),
        (str(ROOT / "examples/taxi.py"), "rider", "the world offers no edit of this fact"),
    ],
    ids=lambda value: Path(value).stem[:11],
)
def test_where_nothing_can_be_tested_the_verdict_is_undecided(
    tmp_path, subjects, world, fact, reason
):
    sizes = {"probe": 8, "validation": 4, "test": 8}
    dataset = Dataset(world=world, wording="short", plan_length=[2, 4], **sizes)
    settings = Interventions(facts=fact, methods=METHODS, sites="state", layers=[1], pairs=3)
    episodes = synthesized(tmp_path, dataset)
    shards = run(tmp_path, subjects["llama"], dataset, episodes, settings)
    tables = tables_of(tmp_path, shards, settings, episodes)
    tests = analysis.tests_of(tables["interventions"])
    assert list(tests["verdict"]) == [UNDECIDED] * 4
    assert tests["reason"].str.startswith(reason).all()
    assert list(analysis.causal_verdicts(tables)["causal"]) == [UNDECIDED]
    assert report.section(tables)["cards"][0]["reasons"][0]["reason"].startswith(reason)
    assert [strip.get_suptitle() for strip in report.draw(tables).subfigs] == [f"{fact}, in m SFT"]
