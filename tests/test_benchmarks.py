"""That the benchmark's sides compute the same, on a tiny model. Nothing here is timed."""

import json

import pytest
import torch

from benchmarks import probes, projection, search
from benchmarks.models import Course
from benchmarks.probe_stage import probes_stage
from benchmarks.projection import paper_hours
from benchmarks.race import difference, operations, race
from benchmarks.shapes import save_random
from benchmarks.stages import OTHERS, TOLERANCE, WITH_MODEL
from benchmarks.sweep import sweep
from tests.conftest import ROOT
from worldprobe.config.files import read_yaml
from worldprobe.formats.rehearsal import Rehearsal, Seconds


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The shape that comes with the benchmark, made small."""
    folder = tmp_path_factory.mktemp("shape")
    sizes = {"vocab_size": 2000, "hidden_size": 64, "intermediate_size": 128}
    sizes |= {"num_hidden_layers": 6, "num_attention_heads": 4, "num_key_value_heads": 2}
    shape = read_yaml(ROOT / "benchmarks/llama3-8b.yaml") | sizes
    (folder / "shape.json").write_text(json.dumps(shape))
    save_random(folder / "shape.json", folder / "model")
    return str(folder / "model")


@pytest.mark.slow
@pytest.mark.parametrize("stage", [*WITH_MODEL, "finetune-paper"])
def test_each_baseline_gives_our_result(tmp_path, monkeypatch, source, stage):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # so in fp32
    rows = race(
        (WITH_MODEL | OTHERS)[stage](Course(tmp_path, source, short=stage != "finetune-paper")), 1
    )
    expected = [0] * (3 if stage == "activations" else 1)
    tolerance = 1e-4 if stage == "finetune-paper" else 0.01
    assert [row["difference"] for row in rows] == pytest.approx(expected, abs=tolerance)
    assert not hasattr(object(), "save")  # nnsight has left other libraries alone


@pytest.mark.slow
def test_both_sides_of_the_sweep_get_like_scores(tmp_path, monkeypatch, source):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # so in fp32
    sides = dict(
        sweep(Course(tmp_path, source, short=True), {"probe": 40, "validation": 12, "test": 20})
    )
    ours, theirs = sides["ours"](), sides["nnsight"]()
    assert ours.shape == (10, 7)
    assert difference(ours, theirs) < TOLERANCE["sweep"][0]


@pytest.mark.slow
def test_the_papers_settings_are_rehearsed_with_and_without_training(tmp_path, source):
    seconds = projection._rehearsed(Course(tmp_path, source, short=False)).rehearsal.seconds
    assert (seconds["icl"].finetune, seconds["sft"].finetune > 0) == (None, True)


def test_the_papers_hours_are_its_episodes_and_its_probes_at_the_rehearsed_rates(monkeypatch):
    def hours(**rates):
        seconds = Seconds(**{"finetune": 0, "plan": 0, "dump_activations": 0} | rates)
        rehearsal = Rehearsal(
            device="A100",
            precision="bf16",
            peak_memory_mb=1,
            loading_seconds=0,
            seconds=dict.fromkeys(("icl", "sft"), seconds),
        )
        monkeypatch.setattr(projection, "_rehearsed", lambda _: (rehearsal, 1e9, 4096))
        return paper_hours(None)

    idle, busy = hours(train_probes=0), hours(finetune=3.6, train_probes=1e-4)
    gripper, cook, colours, detours = 6.7 + 13 + 7.2 + 8 + 14, 6.7 + 13 + 7.2 + 8, 2 * 13, 8
    tuned, scratch = 10 * (gripper + cook + colours + detours), 200 * 2 * 0.07
    assert busy["finetune"] - idle["finetune"] == pytest.approx(tuned + scratch)
    probes = busy["train_probes"] - idle["train_probes"]
    assert probes > 0
    assert hours(train_probes=2e-4)["train_probes"] - busy["train_probes"] == pytest.approx(probes)


def test_products_are_counted_also_in_place_and_in_inference_mode():
    x, weight = torch.ones(2, 3), torch.ones(5, 3)

    @torch.inference_mode()
    def side():
        return torch.nn.functional.linear(x, weight).addmm_(x, weight.T)

    assert operations(side) == 2 * (2 * 2 * 3 * 5)


def test_a_plain_loop_trains_the_same_probe(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    [row] = race(probes.probes(train=256, size=16, width=32))
    assert row["difference"] < 1e-4


@pytest.mark.slow
def test_plain_loops_give_the_scores_of_all_of_an_experiments_probes(tmp_path, monkeypatch, source):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    sides = probes_stage(Course(tmp_path, source, short=True), probe=16, validation=8, test=8)
    [row] = race(sides, 1)
    assert row["difference"] < 0.02


def test_plain_search_finds_the_same_plan():
    [row] = search.measure(blocks=4)
    assert row["difference"] == 0
    assert 125 / 2 < search.expanded_states(4) < 125  # four blocks have 125 states


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        ([[1, 2], [3, 5]], 1 / 4),
        ([[1, 2], [5, 4]], 1 / 3),
        ([[1, 2]], 1),
        ([[1.0, 2.0], [3.0, 9.0]], 5 / 95**0.5),
    ],
)
def test_another_result_is_noticed(other, difference):
    theirs = torch.tensor(other)
    ours = torch.tensor([[1, 2], [3, 4]], dtype=theirs.dtype)
    [row] = race(iter([("ours", lambda: ours), ("other", lambda: theirs)]))
    assert row["difference"] == pytest.approx(difference)
