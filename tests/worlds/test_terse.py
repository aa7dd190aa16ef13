"""The terse wording tells the same problems in fewer words."""

import json

import pytest

from tests.conftest import SMALL
from worldprobe.config import Dataset
from worldprobe.data.tasks.catalogue import load_task
from worldprobe.formats.examples import Answer
from worldprobe.verdicts.text import last_words
from worldprobe.worlds.catalogue import load_world
from worldprobe.worlds.contract import check_world
from worldprobe.worlds.text import render

WORLDS = ("gripper", "cook", "colorgripper")


def episodes(world, **settings):
    dataset = Dataset(world=world, test=12, **settings)
    return list(load_task(dataset).episodes(dataset, "test"))


def test_a_problem_is_three_lines():
    problem = {
        "containers": ["B", "D", "F"],
        "agent": 1,
        "initial": [["belt"], ["chair", "note"], []],
        "goal": [["belt"], ["note"], []],
    }
    assert render(load_world("gripper").tersely().describe(problem))[0] == (
        "Now: B belt, D chair note, F empty, hand empty.\n"
        "Goal: B belt, D note, F empty, hand chair.\n"
        "You are at D. Plan:"
    )


def test_the_last_words_do_not_tell_the_control_what_a_container_should_hold():
    for episode in episodes("gripper", **SMALL | {"wording": "terse"}):
        problem = json.loads(episode.problem)
        goals = zip(problem["containers"], problem["goal"], strict=True)
        seen = set(last_words(episode.prompt))
        assert not any(
            seen >= {container, *names} for container, names in list(goals)[:-1] if names
        )


@pytest.mark.parametrize("world", WORLDS)
def test_a_terse_world_keeps_the_contract_and_reads_its_own_answers(world):
    assert [fault for _, fault in check_world(load_world(world).tersely(), {}) if fault] == []
    task = load_task(Dataset(world=world, wording="terse"))
    for episode in episodes(world, wording="terse", plan_length=[2, 4]):
        assert episode.instruction == ""
        assert task.judge(episode, Answer(episode.episode, episode.answer, False)).optimal


def test_the_problems_are_those_of_the_sentences_in_under_half_the_characters():
    short, terse = (episodes("gripper", **SMALL | {"wording": w}) for w in ("short", "terse"))
    assert [(e.identity, e.answer) for e in short] == [(e.identity, e.answer) for e in terse]
    assert 2 * sum(len(e.prompt) for e in terse) < sum(len(e.prompt) for e in short)


def test_a_world_without_a_terse_form_keeps_its_short_wording_and_its_instruction():
    short, terse = (episodes("blocksworld", wording=w, plan_length=2) for w in ("short", "terse"))
    assert short == terse
    assert terse[0].instruction
