"""What every world must satisfy. Ours pass these checks, and `worldprobe check` runs them on yours."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import Any

from worldprobe.errors import InputError, unknown
from worldprobe.worlds.base import ABSTRACTIONS, Problem, World
from worldprobe.worlds.play import current, parse, walk, write_answer
from worldprobe.worlds.relations import members
from worldprobe.worlds.text import render

SEARCHED_LENGTH = 4
"""A world's own planner is compared with breadth-first search on plans up to this length."""


def check_declarations(world: World[Any]) -> None:
    for attribute in ("name", "instruction", "predicates"):
        _require(getattr(world, attribute, None), f"the world must set `{attribute}`")
    names = [predicate.name for predicate in world.predicates]
    for p in world.predicates:
        _require(re.fullmatch(r"\w+", p.name), f"{p.name!r} may have letters, digits and _ only")
        _require(names.count(p.name) == 1, f"two predicates are called {p.name}")
        if p.kind not in ("class", "choice", "set"):
            raise unknown(f"kind of {p.name}:", p.kind, ("class", "choice", "set"))
        for level in {*p.levels} - {*ABSTRACTIONS}:
            raise unknown(f"level of {p.name}:", level, ABSTRACTIONS)
        _require(
            (p.kind == "class") == (p.candidates is None),
            f"{p.name}: choices and sets name their `candidates`, and classes have none",
        )
        _require(p.slotted or p.slots is None, f"{p.name}: `slots` needs `slotted=True`")


def _require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def _along_plan(world: World[Any], problem: Problem) -> list[Any]:
    state = current(world, problem)
    return walk(world, state, world.plan(state))


def problems_survive_json(world: World[Any], problem: Problem) -> None:
    copy = json.loads(json.dumps(problem))
    _require({current(world, copy)} == {current(world, problem)}, "the state changed")
    _require(render(world.describe(copy)) == render(world.describe(problem)), "the prompt changed")


def plans_are_legal_and_shortest(world: World[Any], problem: Problem) -> None:
    states = _along_plan(world, problem)
    plan = world.plan(states[0])
    _require(len(states) == len(plan) + 1, f"the plan {plan} has an illegal action")
    _require(world.solved(states[-1]), f"the plan {plan} does not reach the goal")
    for i, state in enumerate(states):
        _require(world.plan(state) == plan[i:], f"after {i} of {plan} the planner changes its mind")
    tail = plan[-SEARCHED_LENGTH:]
    shortest = World.plan(world, states[len(plan) - len(tail)])
    _require(len(shortest) == len(tail), f"{shortest} is shorter than {tail}")


def actions_are_listed(world: World[Any], problem: Problem) -> None:
    state = current(world, problem)
    missing = {*world.plan(state)} - {*world.actions(state)}
    _require(not missing, f"`actions` lacks {sorted(missing)}")
    _require(world.step(state, "no such action") is None, "`step` accepts an unknown action")


def answers_parse_back(world: World[Any], problem: Problem) -> None:
    state = current(world, problem)
    for actions in (world.plan(state), list(world.actions(state))):
        for short in (False, True):
            answer = write_answer(world, actions, short)
            parsed = [said.action for said in parse(world, state, problem, answer)]
            _require(parsed == actions, f"{answer!r} parses as {parsed}")


def entities_are_mentioned(world: World[Any], problem: Problem) -> None:
    mentioned = {span.name for span in render(world.describe(problem))[1]}
    states = _along_plan(world, problem)
    for state in states:
        _require(
            world.entities(state) == world.entities(states[0]), "an action changes the entities"
        )
    for names in world.entities(states[0]).values():
        missing = {name for candidate in names for name in members(candidate)} - mentioned
        _require(not missing, f"no Mention of {sorted(missing)}")


def predicates_fit_their_kind(world: World[Any], problem: Problem) -> None:
    for state in _along_plan(world, problem):
        for p in world.predicates:
            value = json.loads(json.dumps(p.read(state)))
            if value is None or p.candidates is None:
                continue
            candidates = world.entities(state).get(p.candidates, ())
            for slot in value if p.slotted else [value]:
                _require(
                    slot is None or isinstance(slot, list) == (p.kind == "set"),
                    f"{p.name} is a {p.kind}, but gives {slot!r}",
                )
                names = [] if slot is None else slot if p.kind == "set" else [slot]
                _require({*names} <= {*candidates}, f"{p.name} gives {slot!r}, not of {candidates}")


CHECKS: tuple[Callable[[World[Any], Problem], None], ...] = (
    problems_survive_json,
    plans_are_legal_and_shortest,
    actions_are_listed,
    answers_parse_back,
    entities_are_mentioned,
    predicates_fit_their_kind,
)


def check_world(
    world: World[Any], options: Mapping[str, Any], count: int = 20
) -> Iterator[tuple[str, str | None]]:
    """Each check's name and its first failure, on `count` problems of every variant."""

    def draw() -> list[Problem]:
        rng = Random(0)
        return [
            {**world.sample(rng, variant, options), "world": world.name, "variant": variant}
            for variant in world.variants
            for _ in range(count)
        ]

    problems = draw()
    yield "sampling is seeded", None if problems == draw() else "one seed gives different problems"
    yield from check_problems(world, problems)


def check_problems(world: World[Any], problems: list[Problem]) -> Iterator[tuple[str, str | None]]:
    for check in CHECKS:
        failure = None
        for problem in problems:
            try:
                check(world, problem)
            except Exception as error:
                failure = f"{type(error).__name__}: {error}, for the problem {problem}"
                break
        yield check.__name__.replace("_", " "), failure
