"""Random problems."""

from collections.abc import Mapping
from math import prod
from random import Random
from typing import Any

from worldprobe.errors import InputError, unknown
from worldprobe.worlds.base import Problem
from worldprobe.worlds.replace.state import COLORS, HAND
from worldprobe.worlds.replace.wording import Wording


def defaults(wording: Wording) -> dict[str, Any]:
    return {
        "containers": None if wording.grid else 5,
        "grid": wording.grid,
        "objects": (1, 4),
        "moved": (1, 2),
        "nouns": None,
        "letters": "shuffled",
        "colors": False,
    }


def _completed(options: Mapping[str, Any], wording: Wording) -> dict[str, Any]:
    assumed = defaults(wording)
    for key in options.keys() - assumed.keys():
        raise unknown("option", key, assumed)
    return assumed | dict(options)


def fewest_moved(options: Mapping[str, Any], wording: Wording) -> int:
    """The goal of every sampled problem changes at least this many objects."""
    options = _completed(options, wording)
    return int(min(options["moved"][0], prod(_shape(options, wording)) * options["objects"][0]))


def sample(
    rng: Random, variant: str, options: Mapping[str, Any], wording: Wording, paints: bool
) -> Problem:
    options = _completed(options, wording)
    rows, columns = _shape(options, wording)
    count = rows * columns
    lexical = variant == "lexical"
    pool = wording.nouns[: options["nouns"]] + wording.rare_nouns[: options["nouns"]] * lexical
    if count * options["objects"][1] > len(pool):
        raise InputError(
            f"{count} containers of up to {options['objects'][1]} objects need more than "
            f"{len(pool)} nouns; lower `objects` or raise `nouns`"
        )
    sizes = [rng.randint(*options["objects"]) for _ in range(count)]
    names = rng.sample(pool, sum(sizes))
    supply = iter(names)
    initial = [[next(supply) for _ in range(size)] for size in sizes]
    chosen = rng.sample(names, min(len(names), rng.randint(*options["moved"])))
    painted = [name for name in chosen if paints and rng.random() < 0.5]
    problem: Problem = {
        "containers": _containers(rng, wording, count, options["letters"]),
        "agent": rng.randrange(count),
        "initial": initial,
        "goal": _goal(rng, initial, [name for name in chosen if name not in painted]),
    }
    if wording.grid:
        problem["grid"] = [rows, columns]
    if lexical:
        problem["modifiers"] = {n: " ".join(map(rng.choice, wording.modifiers)) for n in names}
    if paints or options["colors"] or (lexical and wording.colorful):
        problem["colors"] = colors = {name: rng.choice(COLORS) for name in names}
        if paints:
            changes = {n: rng.choice([c for c in COLORS if c != colors[n]]) for n in painted}
            problem["goal_colors"] = colors | changes
    return problem


def _shape(options: Mapping[str, Any], wording: Wording) -> tuple[int, int]:
    if wording.grid is None:
        if options["grid"]:
            raise InputError("this world is a row: set `containers`, not `grid`")
        return 1, options["containers"]
    rows, columns = options["grid"]
    if options["containers"] not in (None, rows * columns) or rows * columns > len(wording.letters):
        raise InputError("this world is a grid of at most 26 rooms: set `grid`, not `containers`")
    return rows, columns


def _containers(rng: Random, wording: Wording, count: int, letters: str) -> list[str]:
    kinds = rng.choices(wording.container_kinds, k=count)
    if letters == "shuffled":
        drawn = rng.sample(wording.letters[: max(count, 5)], count)
    else:
        drawn = [wording.letters[kinds[:i].count(kind)] for i, kind in enumerate(kinds)]
    return [f"{kind} {letter}".lstrip() for kind, letter in zip(kinds, drawn, strict=True)]


def _goal(rng: Random, initial: list[list[str]], moved: list[str]) -> list[list[str]]:
    goal = [[name for name in names if name not in moved] for names in initial]
    for name in moved:
        target = rng.choice([HAND, *(i for i, names in enumerate(initial) if name not in names)])
        if target != HAND:
            goal[target].append(name)
    return goal
