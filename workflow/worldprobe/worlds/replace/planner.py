"""The exact planner: iterative deepening over the objects that are not yet as the goal wants.

Among shortest plans it returns the first in this order: put, paint, grab, move; objects by their
first mention; directions as the grid lists them.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from worldprobe.worlds.base import MAX_PLAN, MAX_SEARCH, PlanError
from worldprobe.worlds.replace.state import HAND, Grid, Places, State, carried


class Task(NamedTuple):
    """One object, without its name, so that problems of one shape share a cached plan."""

    places: Places
    goal: Places
    paint: bool

    @property
    def open(self) -> bool:
        return self.paint or self.places != self.goal


Tasks = tuple[Task, ...]
Move = tuple[str, int]
"""A verb, and the index of a task or of a direction."""


@lru_cache(maxsize=64)
def plan(state: State, longest: int | None = None) -> tuple[str, ...]:
    """With `longest`, the search stops there, and a longer plan is given as none."""
    columns = zip(state.places, state.goal, state.colors, state.goal_colors, strict=True)
    tasks = {
        i: Task(places, goal, wanted not in (None, color))
        for i, (places, goal, color, wanted) in enumerate(columns)
        if places != goal or wanted not in (None, color)
    }
    objects = list(tasks)

    def named(verb: str, index: int) -> str:
        if verb == "move":
            return f"move {state.grid.directions[index]}"
        color = f" {state.goal_colors[objects[index]]}" if verb == "paint" else ""
        return f"{verb} {state.objects[objects[index]]}{color}"

    moves = _solve(state.grid, state.agent, tuple(tasks.values()), longest)
    return tuple(named(*move) for move in moves)


@lru_cache(maxsize=200_000)
def _solve(grid: Grid, agent: int, tasks: Tasks, longest: int | None) -> tuple[Move, ...]:
    at_least: dict[tuple[int, Tasks], int] = {}

    def search(agent: int, tasks: Tasks, budget: int) -> tuple[Move, ...] | None:
        if (agent, tasks) not in at_least:
            if len(at_least) >= MAX_SEARCH:
                raise PlanError.beyond_limit()
            at_least[agent, tasks] = _lower_bound(grid, agent, tasks)
        if at_least[agent, tasks] > budget:
            return None
        if at_least[agent, tasks] == 0:
            return ()
        for move, there, remaining in _options(grid, agent, tasks):
            if (rest := search(there, remaining, budget - 1)) is not None:
                return (move, *rest)
        at_least[agent, tasks] = budget + 1
        return None

    for budget in range(_lower_bound(grid, agent, tasks), (longest or MAX_PLAN) + 1):
        if (moves := search(agent, tasks, budget)) is not None:
            return moves
    if longest:
        return ()
    raise PlanError.beyond_limit()


def _options(grid: Grid, agent: int, tasks: Tasks) -> Iterator[tuple[Move, int, Tasks]]:
    """The moves worth trying, in order.

    Useful work on an object with one copy is always optimal, and ends the list. With several
    copies even undoing work can pay: borrowing a twin that is already in place may save a trip.
    """
    for verb in ("put", "paint", "grab"):
        for i, task in enumerate(tasks):
            if task.open and (after := _handled(task, verb, agent)):
                yield (verb, i), agent, (*tasks[:i], after, *tasks[i + 1 :])
                if verb == "paint" or len(task.places) == 1:
                    return
    for i, direction in enumerate(grid.directions):
        if (there := grid.neighbour(agent, direction)) is not None:
            yield ("move", i), there, tasks


def _handled(task: Task, verb: str, agent: int) -> Task | None:
    """The task after the verb, unless that is illegal or surely useless."""
    origin, target = (HAND, agent) if verb == "put" else (agent, HAND)
    if origin not in task.places:
        return None
    if verb == "paint":
        return task._replace(paint=False) if task.paint else None
    put_to_paint = task.paint and task.goal == (HAND,)
    if verb == "put" and len(task.places) == 1 and task.goal != (agent,) and not put_to_paint:
        return None
    return task._replace(places=carried(task.places, origin, target))


@lru_cache(maxsize=100_000)
def _work(task: Task) -> tuple[int, frozenset[int]]:
    """The fewest grabs, puts and paints that a task takes, and the containers it must visit."""
    now, wanted = Counter(task.places), Counter(task.goal)
    wrong = (now - wanted) + (wanted - now)
    del wrong[HAND]
    visits = {*wrong, *(task.places if task.paint and len(task.places) == 1 else ())}
    return wrong.total() + task.paint, frozenset(visits - {HAND})


@lru_cache(maxsize=100_000)
def _travel(grid: Grid, agent: int, visits: frozenset[int]) -> int:
    """Along each axis the agent reaches both extremes, and walks the nearer stretch twice."""
    axes = zip(*(grid.offset(agent, place) for place in {agent, *visits}), strict=True)
    steps = sum(max(axis) - min(axis) + min(max(axis), -min(axis)) for axis in axes)
    return max(steps, len(visits - {agent}))


def _lower_bound(grid: Grid, agent: int, tasks: Tasks) -> int:
    actions, visits = 0, frozenset[int]()
    for count, containers in map(_work, tasks):
        actions, visits = actions + count, visits | containers
    return actions + _travel(grid, agent, visits)
