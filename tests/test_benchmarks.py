"""That the benchmark's sides compute the same, on a tiny model. Nothing here is timed."""

import pytest
import torch

from benchmarks import probes, search
from benchmarks.models import Course
from benchmarks.race import race
from benchmarks.stages import WITH_MODEL
from tests import tiny
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("stage", "baselines"), [("activations", 3), ("finetune", 1), ("plan", 1), ("intervene", 1)]
)
def test_each_baseline_gives_our_result(tmp_path, monkeypatch, stage, baselines):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # so in fp32
    course = Course(tmp_path, str(tiny.save(tmp_path / "model")), short=True)
    differences = [row["difference"] for row in race(WITH_MODEL[stage](course))]
    assert differences == pytest.approx([0] * baselines, abs=0.01)
    assert not hasattr(object(), "save")  # nnsight has left other libraries alone


def test_a_plain_loop_trains_the_same_probe(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    [row] = race(probes.probes(train=256, size=16, width=32))
    assert row["difference"] < 1e-4


def test_plain_search_finds_the_same_plan():
    [row] = search.measure(blocks=4)
    assert row["difference"] == 0
    assert 100 < search.expanded_states(4) < 125  # four blocks have 125 states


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
