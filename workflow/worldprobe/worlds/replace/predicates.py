"""The predicates of sections 4 and 5 and of appendix K."""

from dataclasses import replace
from typing import Any

from worldprobe.worlds.base import Predicate
from worldprobe.worlds.replace.planner import plan
from worldprobe.worlds.replace.state import COLORS, HAND, LINE, State

Offset = int | tuple[int, int]


def _offset(state: State, place: int) -> Offset:
    rows, columns = state.grid.offset(state.agent, place)
    return columns if state.grid.directions == LINE else (rows, columns)


def store_u(state: State) -> list[list[str]]:
    return [state.now_at(place) for place in range(len(state.containers))]


def store_g(state: State) -> list[list[str]]:
    return [state.wanted_at(place) for place in range(len(state.containers))]


def subgoal(state: State) -> list[Offset | str]:
    """Where each grab, put or paint of the optimal plan happens, seen from here."""
    slots: list[Offset | str] = []
    place = state.agent
    for i, action in enumerate(plan(state)):
        verb, _, rest = action.partition(" ")
        if verb != "move":
            slots.append("put" if (i, verb) == (0, "put") else _offset(state, place))
        elif (following := state.grid.neighbour(place, rest)) is not None:
            place = following
    return slots


def _next_action(state: State) -> tuple[str, str]:
    verb, _, rest = next(iter(plan(state)), "").partition(" ")
    return verb, rest.rpartition(" ")[0] if verb == "paint" else rest


def next_obj(state: State) -> str | None:
    verb, name = _next_action(state)
    return name if verb in ("grab", "put", "paint") else None


def next_obj_direct(state: State) -> str | None:
    verb, direction = _next_action(state)
    return {"move": direction, "grab": "nearby", "paint": "nearby", "put": "agent"}.get(verb)


def _by_color(state: State, colors: tuple[str | None, ...]) -> list[list[str]] | None:
    """A slot for each colour, holding the objects that have it."""
    if not any(colors):
        return None
    pairs = sorted(zip(state.objects, colors, strict=True))
    return [[name for name, own in pairs if own == color] for color in COLORS]


def near_not_color(state: State) -> list[list[str]] | None:
    """A slot for each colour, holding the nearby objects that could be painted in it."""
    slots = _by_color(state, state.colors)
    return slots and [[n for n in state.now_at(state.agent) if n not in slot] for slot in slots]


def intermediates(state: State) -> dict[str, Any]:
    """The grey squares of Figure 3."""
    others = [place for place in range(len(state.containers)) if place != state.agent]
    return {
        "nearby_g": state.wanted_at(state.agent),
        "distant_u": {str(_offset(state, place)): state.now_at(place) for place in others},
        "distant_g": {str(_offset(state, place)): state.wanted_at(place) for place in others},
    }


GLOSSES = {
    "boxName": "the containers' names",
    "store_u": "what each container holds",
    "store_g": "what each container should hold",
    "held_g": "what should end in the hand",
    "agentLoc": "where the agent is",
    "held_u": "what is in the hand",
    "nearby": "what is within reach",
    "subgoal": "where it must go next",
    "nextObj": "which object it handles next",
    "nextObjDirect": "the kind of its next action",
    "color": "each object's colour",
    "color_g": "the colour each object should have",
    "nearNotColor": "what could be painted here",
}
GENERAL = ("raw", "world")
PAPER = (
    Predicate("boxName", "choice", lambda s: s.containers, ("raw",), "containers", slotted=True),
    Predicate("store_u", "set", store_u, GENERAL, "objects", slotted=True),
    Predicate("store_g", "set", store_g, GENERAL, "objects", slotted=True),
    Predicate("held_g", "set", lambda s: s.wanted_at(HAND), GENERAL, "objects"),
    Predicate("agentLoc", "class", lambda s: s.agent, (*GENERAL, "q")),
    Predicate("held_u", "set", lambda s: s.now_at(HAND), (*GENERAL, "q"), "objects"),
    Predicate(
        "nearby", "set", lambda s: s.now_at(s.agent), ("q",), "objects", embedding="contextual"
    ),
    Predicate("subgoal", "class", subgoal, ("q",), slotted=True, slots=4, padding="stop"),
    Predicate("nextObj", "choice", next_obj, ("q", "pi"), "objects", position="verb"),
    Predicate("nextObjDirect", "class", next_obj_direct, ("pi",)),
)
_COLOR = Predicate(
    "color", "set", lambda s: _by_color(s, s.colors), GENERAL, "objects", slotted=True
)
_NEAR_NOT_COLOR = Predicate(
    "nearNotColor", "set", near_not_color, ("q",), "objects", slotted=True, embedding="contextual"
)

WITHOUT_PAINT = (*PAPER, *(replace(p, levels=(), optional=True) for p in (_COLOR, _NEAR_NOT_COLOR)))
# The paper files `color` under raw alone. It decides which paints are legal, and `color_g` decides
# the reward, so the world-irrelevant abstraction needs both.
WITH_PAINT = (
    *PAPER,
    _COLOR,
    replace(_COLOR, name="color_g", value=lambda s: _by_color(s, s.goal_colors)),
    _NEAR_NOT_COLOR,
)
