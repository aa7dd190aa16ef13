"""The JSON form of a problem, checked and turned into a state."""

from collections import Counter
from typing import Annotated, Any

from pydantic import Field, PositiveInt, StrictInt, ValidationError

from worldprobe.errors import InputError, Record, in_words, unknown
from worldprobe.worlds.base import Problem
from worldprobe.worlds.replace.state import COLORS, HAND, LINE, Grid, Places, State

MAX_CONTAINERS = 26
MAX_OBJECTS = 200
Name = Annotated[str, Field(min_length=1, max_length=100)]


class Layout(Record, frozen=True):
    world: str = ""
    containers: list[Name] = Field(min_length=1, max_length=MAX_CONTAINERS)
    agent: StrictInt
    initial: list[list[Name]]
    goal: list[list[Name]]
    held: list[Name] = []
    history: list[str] = []
    grid: tuple[PositiveInt, PositiveInt] | None = None
    variant: str = "base"
    modifiers: dict[str, str] = {}
    colors: dict[str, str] = {}
    goal_colors: dict[str, str] = {}


def start(problem: Problem, directions: tuple[str, ...], paints: bool) -> State:
    try:
        layout = Layout.model_validate(problem)
    except ValidationError as error:
        raise in_words(error) from None
    grid = _grid(layout, directions)
    if max(sum(map(len, c)) for c in ([*layout.initial, layout.held], layout.goal)) > MAX_OBJECTS:
        raise InputError(f"a problem may have at most {MAX_OBJECTS} objects")
    now, wanted = _places([*layout.initial, layout.held]), _places([*layout.goal, []])
    _check_names(layout, now)
    for name, places in wanted.items():
        if len(places) > len(now.get(name, ())):
            raise InputError(
                f"the goal is impossible: it wants {len(places)} of {name!r}, "
                f"and the world has {len(now.get(name, ()))}"
            )
    for name, color in layout.goal_colors.items():
        if color != layout.colors.get(name) and not (paints and color in COLORS):
            reason = f"the paints are {', '.join(COLORS)}" if paints else "this world has no paint"
            raise InputError(f"the goal is impossible: it wants {name!r} {color}, but {reason}")
    goal = [wanted.get(name, ()) for name in now]
    return State(
        grid=grid,
        containers=tuple(layout.containers),
        agent=layout.agent,
        objects=tuple(now),
        places=tuple(now.values()),
        goal=tuple(
            (HAND,) * (len(a) - len(b)) + b for a, b in zip(now.values(), goal, strict=True)
        ),
        colors=tuple(map(layout.colors.get, now)),
        goal_colors=tuple(map(layout.goal_colors.get, now)),
    )


def _grid(layout: Layout, directions: tuple[str, ...]) -> Grid:
    count = len(layout.containers)
    if layout.grid is None and directions != LINE:
        raise InputError('grid: is required in this world, as in "grid": [2, 3]')
    rows, columns = layout.grid or (1, count)
    if rows * columns != count or (rows > 1 and directions == LINE):
        raise InputError(f"grid: {rows} x {columns} does not fit {count} containers in this world")
    for key, contents in (("initial", layout.initial), ("goal", layout.goal)):
        if len(contents) != count:
            raise InputError(f"{key}: has {len(contents)} lists for {count} containers")
    if not 0 <= layout.agent < count:
        raise InputError(f"agent: {layout.agent} is not a position from 0 to {count - 1}")
    return Grid(rows, columns, directions)


def _places(contents: list[list[str]]) -> dict[str, Places]:
    """Each object's places, in the order of first mention. The last list is the hand."""
    places: dict[str, Places] = {}
    for place, names in zip([*range(len(contents) - 1), HAND], contents, strict=True):
        for name in names:
            places[name] = tuple(sorted((*places[name], place))) if name in places else (place,)
    return places


def _check_names(layout: Layout, objects: dict[str, Any]) -> None:
    names = Counter(map(str.casefold, (*layout.containers, *objects)))
    if len(names) < names.total():
        raise InputError(
            f"{names.most_common(1)[0][0]!r} names two different things; letter case is ignored"
        )
    for key in ("modifiers", "colors", "goal_colors"):
        for name in getattr(layout, key).keys() - objects.keys():
            raise unknown(f"object in {key}:", name, objects)
