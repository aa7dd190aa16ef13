import copy
import json
from dataclasses import replace

import pytest

from tests.conftest import ROOT, cli
from worldprobe.audit.enumeration import Instance
from worldprobe.audit.stage import audit_world, in_words
from worldprobe.worlds import Predicate
from worldprobe.worlds.catalogue import BUILT_IN, load_world

LEVELS = ("world", "q", "pi")


def small_gripper(predicates):
    world = copy.copy(BUILT_IN["gripper"])
    world.predicates, world.audited = predicates, world.audited[:3]
    return world


def test_on_gripper_world_and_pi_hold_and_the_papers_q_does_not():
    result = cli("audit", "gripper", "--json")
    found = json.loads(result.stdout)
    assert result.returncode == 0
    assert [found[level]["holds"] for level in LEVELS] == [True, False, True]
    assert ["nextObj", "nextObjDirect"] in found["pi"]["minimal_sets"]
    assert (
        found["world"]["abstract_states"]
        > found["q"]["abstract_states"]
        > found["pi"]["abstract_states"]
    )
    assert found["q"]["counterexample"]["action"] in in_words(found)
    assert "no proof for larger worlds" in in_words(found)


def test_a_counterexample_to_q_is_one_by_the_planner_too():
    world = BUILT_IN["gripper"]
    q = [p for p in world.predicates if "q" in p.levels]
    title, seeds = list(world.instances().items())[3]
    instance = Instance(world, title, seeds)
    found = instance.violation("q", [p.name for p in q])
    first, second = (instance.states[i] for i in found.states)
    action = instance.actions[found.action]
    assert [p.read(first) for p in q] == [p.read(second) for p in q]
    assert len(world.plan(world.step(first, action))) != len(world.plan(world.step(second, action)))
    assert list(instance.distance) == [len(world.plan(state)) for state in instance.states]


@pytest.mark.parametrize(
    ("level", "name"),
    [("world", "agentLoc"), ("world", "store_g"), ("pi", "nextObj"), ("pi", "nextObjDirect")],
)
def test_an_abstraction_without_a_needed_predicate_is_rejected(level, name):
    predicates = [
        replace(p, levels=()) if p.name == name else p for p in BUILT_IN["gripper"].predicates
    ]
    found = audit_world(small_gripper(predicates))[level]
    assert not found["holds"]
    assert len(found["counterexample"]["states"]) >= 2


def test_the_full_state_holds_at_every_level_and_the_levels_coincide():
    found = audit_world(small_gripper([Predicate("all", "class", repr, ("raw", *LEVELS))]))
    assert all(
        found[level]["holds"] and found[level]["minimal_sets"] == [["all"]] for level in LEVELS
    )
    assert len(found["warnings"]) == len(found["coincide"]) == 6


def test_it_says_when_no_set_of_predicates_will_do():
    found = audit_world(small_gripper([Predicate("agentLoc", "class", lambda s: s.agent, LEVELS)]))
    assert [found[level]["minimal_sets"] for level in LEVELS] == [[], [], []]
    assert "No set of the predicates does" in in_words(found)


def test_taxis_abstractions_hold():
    found = audit_world(load_world(str(ROOT / "examples/taxi.py")))
    assert all(found[level]["holds"] for level in LEVELS)
    assert found["world"]["abstract_states"] == 500
