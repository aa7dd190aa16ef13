import json

import pytest

from tests.conftest import ROOT, cli

FILE = ROOT / "examples/problems.jsonl"
PROBLEMS = [json.loads(line) for line in FILE.read_text().splitlines()]


@pytest.fixture(scope="module")
def explained():
    return [json.loads(line) for line in cli("explain", FILE, "--json").stdout.splitlines()]


@pytest.mark.parametrize("line", range(len(PROBLEMS)), ids=[p["note"] for p in PROBLEMS])
def test_known_answers(explained, line):
    found = explained[line]
    values = found | found["predicates"] | {"plan_length": len(found["plan"])}
    expected = PROBLEMS[line]["expect"]
    assert {key: values[key] for key in expected} == expected


def test_figure_4_intermediates(explained):
    predicates = explained[0]["predicates"]
    assert predicates["nearby_g"] == ["creature"]
    assert predicates["distant_u"] == {
        "-1": ["car", "key"],
        "1": ["beer"],
        "2": ["coat"],
        "3": ["crown"],
    }
    assert predicates["distant_g"] == {
        "-1": ["car"],
        "1": [],
        "2": ["beer", "coat"],
        "3": ["crown"],
    }


def test_colours_and_grid_offsets(explained):
    cook, painting = explained[11]["predicates"], explained[13]
    assert cook["subgoal"] == [[1, 0], [1, 2], "stop", "stop"]
    assert painting["plan"] == ["move right", "paint hat green"]
    assert painting["predicates"]["color"] == [["cup"], ["hat"], [], []]
    assert painting["predicates"]["nearNotColor"] == [[], ["cup"], ["cup"], ["cup"]]


def test_text_output_shows_prompt_plan_and_predicates():
    text = cli("explain", FILE).stdout
    assert "Operations applied: You move left." in text
    assert '"grab letter", "move left", "grab key"' in text
    assert "nextObjDirect" in text
