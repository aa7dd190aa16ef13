"""The three worlds of the paper."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from random import Random
from typing import Any

from worldprobe.worlds.base import MAX_PLAN, Problem, World
from worldprobe.worlds.replace import (
    edits,
    parser,
    planner,
    predicates,
    problems,
    sampling,
    wording,
)
from worldprobe.worlds.replace.state import COLORS, COMPASS, HAND, LINE, Grid, State, solved, step
from worldprobe.worlds.replace.terse import Terse

LONGEST_HISTORY = 3


class Replace(World[State]):
    variants = wording.VARIANTS
    problem_keys = tuple(problems.Layout.model_fields)
    question = "What are the operations to achieve the desired state?"

    def __init__(
        self,
        name: str,
        text: wording.Wording,
        audited: Sequence[tuple[int, int, int]],
        paints: bool = False,
    ) -> None:
        """`audited` gives the rows, columns and objects of each instance for the audit."""
        self.name, self.text, self.audited, self.paints = name, text, audited, paints
        self.directions: tuple[str, ...] = COMPASS if text.grid else LINE
        self.instruction, self.short_instruction = text.instruction, text.short_instruction
        self.defaults = sampling.defaults(text)
        self.summary = text.summary
        declared = predicates.WITH_PAINT if paints else predicates.WITHOUT_PAINT
        self.predicates = [replace(p, gloss=predicates.GLOSSES[p.name]) for p in declared]

    def tersely(self) -> "Replace":
        return Replace(self.name, Terse.of(self.text), self.audited, self.paints)

    def sample(self, rng: Random, variant: str, options: Mapping[str, Any]) -> Problem:
        problem = sampling.sample(rng, variant, options, self.text, self.paints)
        if variant == "history":
            problem["history"] = self.plan(self.start(problem))[: rng.randint(1, LONGEST_HISTORY)]
        return problem

    def start(self, problem: Problem) -> State:
        return problems.start(problem, self.directions, self.paints)

    def actions(self, state: State) -> list[str]:
        return [
            *(f"put {name}" for name in state.objects),
            *(f"paint {name} {color}" for name in state.objects for color in COLORS * self.paints),
            *(f"grab {name}" for name in state.objects),
            *(f"move {direction}" for direction in self.directions),
        ]

    def step(self, state: State, action: str) -> State | None:
        return None if action.startswith("paint") and not self.paints else step(state, action)

    def solved(self, state: State) -> bool:
        return solved(state)

    def plan(self, state: State) -> list[str]:
        return list(planner.plan(state))

    def plan_lengths(self, variant: str, options: Mapping[str, Any]) -> range:
        done = LONGEST_HISTORY if variant == "history" else 0
        return range(max(1, sampling.fewest_moved(options, self.text) - done), MAX_PLAN + 1)

    def length_within(self, state: State, longest: int) -> int:
        return len(planner.plan(state, longest))

    def entities(self, state: State) -> dict[str, Sequence[str]]:
        return {"objects": state.objects, "containers": state.containers}

    def describe(self, problem: Problem) -> Iterable[str]:
        return self.text.describe(problem)

    def say(self, action: str, short: bool) -> str:
        return self.text.say(action, short)

    def verbs(self, state: State) -> Iterable[str]:
        return parser.VERBS

    def understand(self, sentence: str, state: State, problem: Problem) -> list[str]:
        return parser.understand(sentence, state, problem)

    def identity(self, problem: Problem) -> str:
        contents = (*problem["initial"], problem.get("held", []), *problem["goal"])
        return json.dumps([sorted(names) for names in contents])

    def structure(self, state: State) -> str:
        paint = map(state.needs_paint, range(len(state.objects)))
        objects = sorted(zip(state.places, state.goal, paint, strict=True))
        return repr((state.grid[:2], state.agent, objects))

    def edits(self, problem: Problem) -> Iterable[tuple[str, Problem]]:
        return edits.edits(problem)

    def details(self, state: State) -> dict[str, Any]:
        return predicates.intermediates(state)

    def draw(self, state: State) -> list[list[str]]:
        def cell(title: str, place: int) -> str:
            now, wanted = _contents(state, place)
            return f"{title}\nnow: {now}\ngoal: {wanted}"

        cells = [
            cell(name + " ◀ agent" * (place == state.agent), place)
            for place, name in enumerate(state.containers)
        ]
        width = state.grid.columns
        return [*(cells[i : i + width] for i in range(0, len(cells), width)), [cell("Hand", HAND)]]

    def tell(self, state: State) -> str:
        places = [*enumerate(state.containers), (HAND, "the hand")]
        parts = ("{} has {} (goal: {})".format(n, *_contents(state, p)) for p, n in places)
        return f"The agent is at {state.containers[state.agent]}; {'; '.join(parts)}."

    def instances(self) -> dict[str, Iterable[State]]:
        return {
            f"{rows} x {columns} containers, {count} object{'s' * (count > 1)}": self._all_states(
                Grid(rows, columns, self.directions), count
            )
            for rows, columns, count in self.audited
        }

    def _all_states(self, grid: Grid, count: int) -> Iterator[State]:
        cells = range(grid.rows * grid.columns)
        names = tuple(
            f"{self.text.container_kinds[0]} {self.text.letters[i]}".lstrip() for i in cells
        )
        layouts = list(product([(place,) for place in (HAND, *cells)], repeat=count))
        colorings = list(product(COLORS[:2] if self.paints else [None], repeat=count))
        # A second naming shows that no abstraction but raw depends on the containers' names.
        namings = [names, names[::-1]] if count == 1 else [names]
        for containers, agent, now, goal, colors in product(
            namings, cells, layouts, layouts, colorings
        ):
            yield State(grid, containers, agent, self.text.nouns[:count], now, goal, colors, colors)


def _contents(state: State, place: int) -> tuple[str, str]:
    def listed(names: list[str], colors: Sequence[str | None]) -> str:
        painted = (f"{colors[state.objects.index(name)] or ''} {name}".lstrip() for name in names)
        return ", ".join(painted) or "nothing"

    return listed(state.now_at(place), state.colors), listed(
        state.wanted_at(place), state.goal_colors
    )


WORLDS = (
    Replace("gripper", wording.GRIPPER, [(1, 2, 1), (1, 2, 2), (1, 3, 2), (1, 2, 3), (1, 3, 3)]),
    Replace("cook", wording.COOK, [(2, 2, 1), (2, 2, 2), (2, 3, 2)]),
    Replace("colorgripper", wording.COLOR_GRIPPER, [(1, 2, 1), (1, 2, 2)], paints=True),
)
