import pytest

from worldprobe.worlds.catalogue import BUILT_IN
from worldprobe.worlds.play import parse
from worldprobe.worlds.text import render

GRIPPER = BUILT_IN["gripper"]
PROBLEM = {
    "containers": ["Box A", "Box B"],
    "agent": 0,
    "initial": [["monkey", "key", "jack in the box"], ["St. John's wort", "crème brûlée"]],
    "goal": [["monkey"], ["key"]],
    "colors": {"key": "red"},
}


@pytest.mark.parametrize(
    ("answer", "actions"),
    [
        ("Grab key. Done. Grab monkey.", ["grab key"]),
        (
            "Sure! Here is the plan:\n- **Grab the key**\n- Go to the right",
            ["grab key", "move right"],
        ),
        (
            "Pick up the red key, then move right and put it down.",
            ["grab key", "move right", "put key"],
        ),
        ("Step 1: You move left for 2 steps", ["move left"] * 2),
        ("Walk three steps to the right.", ["move right"] * 3),
        ("Grab keys. Grab blue key. Grab ke.", ["grab keys", "grab blue key", "grab ke"]),
        ("Grab jack in the box from nearby container.", ["grab jack in the box"]),
        (
            "GRAB ST. JOHN'S WORT. Put Crème Brûlée in Box B.",
            ["grab St. John's wort", "put crème brûlée at Box B"],
        ),
        ("Move up. Move to Box B.", ["move up", "move right"]),
        ("", []),
    ],
)
def test_parsing(answer, actions):
    assert [
        said.action for said in parse(GRIPPER, GRIPPER.start(PROBLEM), PROBLEM, answer)
    ] == actions


def test_mentions_are_spans_and_not_matches():
    text, spans = render(GRIPPER.describe(PROBLEM))
    assert all(text[start:end] == name for name, start, end in spans)
    assert [text[start - 1] for name, start, _ in spans if name == "key"] == [" ", " "]


def test_only_the_partial_variants_leave_the_hand_out():
    texts = {v: render(GRIPPER.describe(PROBLEM | {"variant": v}))[0] for v in GRIPPER.variants}
    assert [v for v, text in texts.items() if "You hold jack" in text] == ["base", "lexical"]
