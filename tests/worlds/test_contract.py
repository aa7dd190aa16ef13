import pytest

from tests.conftest import ROOT, cli
from worldprobe.config import Dataset
from worldprobe.data.episodes import synthesize
from worldprobe.errors import InputError
from worldprobe.worlds.catalogue import BUILT_IN, load_world
from worldprobe.worlds.contract import check_declarations, check_world

TAXI = ROOT / "examples/taxi.py"


@pytest.mark.parametrize("name", [*BUILT_IN, str(TAXI)])
def test_every_world_keeps_the_contract(name):
    world = load_world(name)
    check_declarations(world)
    results = dict(check_world(world, {}, count=8))
    assert results == dict.fromkeys(results)
    assert len(results) == 7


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
def test_the_command_finds_a_broken_world(tmp_path, old, new, check):
    result = cli("check", broken_taxi(tmp_path, old, new))
    assert result.returncode == 1
    assert f"FAILED  {check}" in result.stdout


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
    ],
)
def test_a_faulty_world_file_is_refused_with_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_world(str(broken_taxi(tmp_path, old, new)))
