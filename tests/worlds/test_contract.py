import re

import pytest

from tests.conftest import ROOT
from worldprobe.cli import main
from worldprobe.config import Dataset
from worldprobe.data.episodes import synthesize
from worldprobe.errors import InputError
from worldprobe.formats.episodes import read_episodes
from worldprobe.worlds import base
from worldprobe.worlds.catalogue import BUILT_IN, load_world
from worldprobe.worlds.contract import check_declarations, check_world

TAXI = ROOT / "examples/taxi.py"


@pytest.mark.parametrize("name", [*BUILT_IN, str(TAXI)])
def test_every_world_keeps_the_contract(name):
    world = load_world(name)
    check_declarations(world)
    results = dict(check_world(world, {}, count=8))
    assert results == dict.fromkeys(results)
    assert len(results) == 9


@pytest.mark.parametrize("world", BUILT_IN.values(), ids=BUILT_IN)
def test_there_are_a_hundred_frequent_and_a_hundred_rare_nouns(world):
    assert len({*world.text.nouns}) >= 100
    assert len({*world.text.rare_nouns} - {*world.text.nouns}) >= 100


def broken_taxi(tmp_path, old, new):
    assert old in TAXI.read_text()
    path = tmp_path / "broken.py"
    path.write_text(TAXI.read_text().replace(old, new))
    return path


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [
        ("rng.choice(RIDERS)", "Random().choice(RIDERS)", "sampling is seeded"),
        ("Mention(name)", "name", "entities are mentioned"),
        ('"choice", target', '"set", target', "predicates fit their kind"),
        (
            "    def solved",
            "    def plan(self, state): return ['pick up']\n    def solved",
            "plans are legal",
        ),
        (
            "    def solved",
            "    def say(self, action, short): return 'Go.'\n    def solved",
            "answers parse back",
        ),
    ],
)
def test_the_command_finds_a_broken_world(tmp_path, capsys, old, new, check):
    assert main(["check", str(broken_taxi(tmp_path, old, new))]) == 1
    assert f"FAILED  {check}" in capsys.readouterr().out


def method(text):
    return "    def solved", f"    def {text}\n    def solved"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rng.choice(RIDERS)", "RIDERS[99]", r"`sample` \(broken.py, line \d+\) raises IndexError"),
        ("s.rider,", "s.name,", r"the predicate rider \(broken.py, line \d+\) raises Attribute"),
        ("s.rider,", "{s.rider},", r"rider gives \{'\w+'\}, which is not JSON"),
        ("[s.row, s.column]", "s.row", r"position gives \d, not a list of slots"),
        ('("q",), "stands"', '("q",), "stand"', "`entities` in target: 'stand'; did you mean"),
        ("list(STANDS)}", "[0, 1]}", "`entities` must give a list of names for 'stands'"),
        ("        return state\n", "        return [*state]\n", "`start`.* unhashable"),
        ("state.passenger == state.destination", "True", "`solved` holds in every problem"),
        ("state.passenger == state.destination", "False", "`sample` gives no problem that has a"),
        (*method("identity(self, problem): return ''"), "by `identity`, `sample` gives 1 distinct"),
        (*method("tell(self, state): return state[9]"), "`tell` .* raises IndexError"),
        ("parts = product(", "parts = missing(", "`instances` .* raises NameError"),
        (
            "\n    def sample",
            "        self.predicates = [Predicate('same', 'class', lambda s: 1)]\n    def sample",
            r"none of the predicates \['same'\] varies",
        ),
    ],
)
def test_the_command_names_the_predicate_or_method_at_fault(tmp_path, capsys, old, new, message):
    assert main(["check", str(broken_taxi(tmp_path, old, new))]) == 1
    assert re.search(f"FAILED .*{message}", capsys.readouterr().out)


def test_a_study_names_a_sampler_that_raises(tmp_path):
    dataset = Dataset(world=str(broken_taxi(tmp_path, "rng.choice(RIDERS)", "RIDERS[99]")))
    with pytest.raises(InputError, match=r"^`sample` \(broken.py, line \d+\) raises IndexError"):
        synthesize(tmp_path, dataset, "test")


def test_a_world_beyond_the_planners_limit_is_refused_with_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "MAX_SEARCH", 2)
    with pytest.raises(InputError, match=r"test: in 3 draws, .* 100,000 searched states"):
        synthesize(tmp_path, Dataset(world=str(TAXI), plan_length=5), "test")
    [(_, failure)] = check_world(load_world(str(TAXI)), {}, count=3)
    assert "beyond the planner's limit" in failure


def test_a_world_that_gives_no_structure_has_an_empty_one(tmp_path):
    for world, known in ((TAXI, True), (broken_taxi(tmp_path, "def structure", "def _"), False)):
        synthesize(tmp_path, Dataset(world=str(world), plan_length=5, test=3), "test")
        assert [bool(episode.structure) for episode in read_episodes(tmp_path)] == [known] * 3


def test_a_study_refuses_a_broken_world_before_any_training(tmp_path):
    dataset = Dataset(
        world=str(broken_taxi(tmp_path, "Mention(name)", "name")), plan_length=5, test=3
    )
    with pytest.raises(InputError, match="fails the check that entities are mentioned"):
        synthesize(tmp_path, dataset, "test")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('ABOARD = "taxi"', "ABOARD = taxi", r"broken.py, line \d+: NameError"),
        ("def solved", "def finished", "abstract method.*solved"),
        ('("pi",)', '("pie",)', "did you mean 'pi'"),
        ('("pi",)', '("pi",), position="verbs"', "position of nextAction: .*did you mean 'verb'"),
        ('name = "taxi"', 'name = variants = "taxi"', "`variants` must be a list of strings"),
    ],
)
def test_a_faulty_world_file_is_refused_with_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_world(str(broken_taxi(tmp_path, old, new)))
