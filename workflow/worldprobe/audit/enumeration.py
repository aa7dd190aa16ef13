"""A small instance of a world with all its states, its exact Q*, and the tests of section 3.1.

Q* is undiscounted, goals are terminal, and an illegal action leaves the state as it is.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from worldprobe.errors import InputError
from worldprobe.worlds import Predicate, World
from worldprobe.worlds.base import PlanError

MAX_STATES = 30_000
PENALTY = 0.5
"""The paper's r', in steps. As it is no whole number, an illegal action never ties a legal one."""
Ints = npt.NDArray[np.int64]


class Violation(NamedTuple):
    """States that an abstraction merges, and an action that tells them apart."""

    states: tuple[int, ...]
    action: int


def _closure(world: World[Any], seeds: Iterable[Any]) -> dict[Any, dict[str, Any]]:
    """Every reachable state, with the state after each of its legal actions."""
    pending = list(islice(seeds, MAX_STATES + 1))[::-1]
    moves: dict[Any, dict[str, Any]] = {}
    while pending:
        if (state := pending.pop()) in moves:
            continue
        if len(moves) == MAX_STATES:
            raise InputError(f"it has over {MAX_STATES:,} states, the audit's limit")
        actions = () if world.solved(state) else world.actions(state)
        moves[state] = {a: after for a in actions if (after := world.step(state, a)) is not None}
        pending += moves[state].values()
    return moves


def _value(predicate: Predicate, state: Any) -> str:
    try:
        value = predicate.read(state)
    except PlanError:
        return "no plan"
    if predicate.kind == "set" and value is not None:
        value = [slot and sorted(slot) for slot in (value if predicate.slotted else [value])]
    return json.dumps(value)


class Instance:
    def __init__(self, world: World[Any], title: str, seeds: Iterable[Any]) -> None:
        self.world, self.title = world, title
        moves = _closure(world, seeds)
        if all(map(world.solved, moves)):
            raise InputError("it has no state in which there is anything to do")
        self.states = list(moves)
        self.actions = list(dict.fromkeys(a for state in moves for a in world.actions(state)))
        place = {state: i for i, state in enumerate(moves)}
        self.legal = np.array([[a in moves[s] for a in self.actions] for s in moves])
        self.after = np.array([[place[moves[s].get(a, s)] for a in self.actions] for s in moves])
        self.goal = np.array([world.solved(state) for state in moves])
        self.distance = np.where(self.goal, 0, np.inf)
        while not np.array_equal(
            self.distance, better := np.minimum(self.distance, 1 + self.distance[self.after].min(1))
        ):
            self.distance = better
        self.cost = 1 + self.distance[self.after] + PENALTY * ~self.legal
        """(states, actions): the steps to the goal after each action, which fix Q*."""
        self.nearest_first = np.argsort(self.distance, kind="stable")
        # Each value gets a random 64-bit code, so that a sum of codes stands for a tuple of values.
        rng = np.random.default_rng(0)
        self._codes = {}
        for p in world.predicates:
            _, which = np.unique([_value(p, state) for state in moves], return_inverse=True)
            self._codes[p.name] = rng.integers(0, 2**64, len(moves), np.uint64)[which]

    def classes(self, predicates: Sequence[str]) -> Ints:
        """Each state's abstract state, numbered from 0."""
        total = sum(
            (self._codes[name] for name in predicates), np.zeros(len(self.states), np.uint64)
        )
        return np.unique(total, return_inverse=True)[1]

    def violation(self, level: str, predicates: Sequence[str]) -> Violation | None:
        """The violation nearest to a goal, or None if the predicates satisfy the definition."""
        classes, order = self.classes(predicates), self.nearest_first
        if level == "world":
            reward = np.where(self.legal, self.goal[self.after], 2)
            outcomes = np.where(self.goal[:, None], -1, 3 * classes[self.after] + reward)
            return _first_difference(order, classes, outcomes)
        order = order[~self.goal[order]]
        if level == "q":
            return _first_difference(order, classes, self.cost)
        return self._no_shared_action(order[np.isfinite(self.distance[order])], classes)

    def refutation(
        self, level: str, predicates: set[str], found: Violation
    ) -> Callable[[set[str]], bool]:
        """A test for other sets of predicates that this violation by `predicates` rules out too."""

        def equal_in(states: Iterable[int]) -> set[str]:
            rows = list(states)
            return {name for name, codes in self._codes.items() if len({*codes[rows]}) == 1}

        now = equal_in(found.states)
        afterwards = equal_in(self.after[list(found.states), found.action])
        if level == "world" and not predicates <= afterwards:  # the rewards may be equal
            return lambda others: others <= now and not others <= afterwards
        return now.issuperset

    def _no_shared_action(self, order: Ints, classes: Ints) -> Violation | None:
        optimal = self.cost == self.distance[:, None]
        spoilt = np.zeros((classes.max() + 1, len(self.actions)), bool)
        np.logical_or.at(spoilt, classes[order], ~optimal[order])
        failing = order[spoilt[classes[order]].all(1)]
        if not len(failing):
            return None
        members = failing[classes[failing] == classes[failing[0]]]
        kinds = members[np.sort(np.unique(optimal[members], axis=0, return_index=True)[1])].tolist()
        # Usually two states suffice, but three may agree in pairs and still share no action.
        groups = (group for size in range(2, len(kinds) + 1) for group in combinations(kinds, size))
        group = next(g for g in groups if not optimal[list(g)].all(0).any())
        return Violation(group, int(optimal[group[0]].argmax()))


def _first_difference(order: Ints, classes: Ints, outcomes: npt.NDArray[Any]) -> Violation | None:
    _, first, which = np.unique(classes[order], return_index=True, return_inverse=True)
    leaders = order[first[which]]
    rows, actions = np.nonzero(outcomes[order] != outcomes[leaders])
    return (
        Violation((int(leaders[rows[0]]), int(order[rows[0]])), int(actions[0]))
        if len(rows)
        else None
    )
