"""The simulator: containers on a grid, objects in them or in the agent's hand."""

from functools import lru_cache
from typing import NamedTuple

HAND = -1
COLORS = ("red", "blue", "green", "yellow")
LINE = ("left", "right")
COMPASS = ("north", "south", "east", "west")
OFFSETS = {
    "left": (0, -1),
    "right": (0, 1),
    "north": (-1, 0),
    "south": (1, 0),
    "east": (0, 1),
    "west": (0, -1),
}

Places = tuple[int, ...]
"""Where the copies of one object are, sorted: container positions or HAND."""


class Grid(NamedTuple):
    rows: int
    columns: int
    directions: tuple[str, ...]

    def offset(self, origin: int, target: int) -> tuple[int, int]:
        (row, column), (to_row, to_column) = (divmod(p, self.columns) for p in (origin, target))
        return to_row - row, to_column - column

    def neighbour(self, position: int, direction: str) -> int | None:
        down, across = OFFSETS[direction]
        row, column = position // self.columns + down, position % self.columns + across
        inside = 0 <= row < self.rows and 0 <= column < self.columns
        return row * self.columns + column if inside else None


class State(NamedTuple):
    """`objects` is in the order of first mention, and the last four fields follow it."""

    grid: Grid
    containers: tuple[str, ...]
    agent: int
    objects: tuple[str, ...]
    places: tuple[Places, ...]
    goal: tuple[Places, ...]
    colors: tuple[str | None, ...]
    goal_colors: tuple[str | None, ...]
    """None where any colour will do."""

    def now_at(self, place: int) -> list[str]:
        return sorted(_by_place(self.objects, self.places).get(place, ()))

    def wanted_at(self, place: int) -> list[str]:
        return sorted(_by_place(self.objects, self.goal).get(place, ()))

    def needs_paint(self, index: int) -> bool:
        return self.goal_colors[index] not in (None, self.colors[index])


@lru_cache(maxsize=16)
def _by_place(objects: tuple[str, ...], places: tuple[Places, ...]) -> dict[int, list[str]]:
    contents: dict[int, list[str]] = {}
    for name, copies in zip(objects, places, strict=True):
        for place in copies:
            contents.setdefault(place, []).append(name)
    return contents


def carried(places: Places, origin: int, target: int) -> Places:
    """The places after one copy has gone from `origin` to `target`."""
    index = places.index(origin)
    return tuple(sorted((*places[:index], *places[index + 1 :], target)))


def solved(state: State) -> bool:
    return state.places == state.goal and not any(map(state.needs_paint, range(len(state.objects))))


def step(state: State, action: str) -> State | None:
    verb, _, name = action.partition(" ")
    if verb == "move" and name in state.grid.directions:
        agent = state.grid.neighbour(state.agent, name)
        return None if agent is None else state._replace(agent=agent)
    color = None
    if verb == "paint":
        name, _, color = name.rpartition(" ")
    if verb not in ("grab", "put", "paint") or name not in state.objects:
        return None
    i = state.objects.index(name)
    origin, target = (HAND, state.agent) if verb == "put" else (state.agent, HAND)
    if origin not in state.places[i]:
        return None
    if verb != "paint":
        places = carried(state.places[i], origin, target)
        return state._replace(places=(*state.places[:i], places, *state.places[i + 1 :]))
    if color not in COLORS or color == state.colors[i]:
        return None
    return state._replace(colors=(*state.colors[:i], color, *state.colors[i + 1 :]))
