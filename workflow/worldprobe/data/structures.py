"""Drawing a split of a PDDL world, in which no structure belongs to two splits."""

from collections import Counter
from itertools import cycle, islice
from random import Random

from worldprobe.config import Dataset, Split
from worldprobe.data.sampling import share_of, split_of
from worldprobe.errors import InputError, unknown
from worldprobe.worlds import Problem
from worldprobe.worlds.pddl import search
from worldprobe.worlds.pddl.state import State
from worldprobe.worlds.pddl.world import PddlWorld

PATIENCE = 3_000
"""The lengths that are still wanted are given up after this many draws in a row bring nothing new."""


def sample_by_structure(world: PddlWorld, dataset: Dataset, split: Split) -> list[Problem]:
    """The given problems that the split owns, and then new ones, with equal shares of each length.

    A structure may come several times, each time with other names. The share of a length that
    has too few structures goes to the others.
    """
    for option in dataset.world_options():
        raise InputError(f"{option}: is not an option of a PDDL world; remove it")
    for variant in {*(dataset.variants or ())} - {*world.variants}:
        raise unknown("variant", variant, world.variants)
    shortest, longest = dataset.plan_length
    if longest > search.MAX_LENGTH:
        raise InputError(
            f"plan_length: is beyond the planner's limit of {search.MAX_LENGTH} actions"
        )
    count, rng = getattr(dataset, split), Random(f"{dataset.seed} {split}")
    lengths = list(range(shortest, longest + 1))
    given = rng.sample(list(world.given.values()), len(world.given))
    found: dict[State, None] = {}
    while lengths and len(found) < count:
        wanted = Counter(islice(cycle(lengths), count - len(found)))
        _fill(world, split, rng, given, wanted, found)
        lengths = [length for length in lengths if not wanted[length]]
    structures = len(set(map(world.structure, found)))
    if len(found) < count:
        raise InputError(
            f"{split}: the domain has too few structures for {count} problems: sampling finds "
            f"{len(found)} of {structures} structures in this split, which owns {share_of(split)} "
            f"of all; lower `{split}`, widen `plan_length`, or add larger `problems`"
        )
    print(f"{split}: {count} problems of {structures} structures")
    if scarce := sorted({*range(shortest, longest + 1)} - {*lengths}):
        print(f"{split}: too few structures have plans of {scarce} actions; other lengths fill in")
    return [world.problem(state) for state in rng.sample(list(found), count)]


def _fill(
    world: PddlWorld,
    split: Split,
    rng: Random,
    given: list[State],
    wanted: Counter[int],
    found: dict[State, None],
) -> None:
    """Counts `wanted` down for each new problem, which comes from `given` while that lasts."""
    sampler, misses = world.sampler, 0
    while (missing := sorted(+wanted)) and misses < PATIENCE:
        new = not given
        state = sampler.draw(rng, rng.choice(missing)) if new else given.pop()
        misses += new
        if state.solved or split_of(world.structure(state)) != split:
            continue
        if (length := search.length_within(state, missing[-1])) in missing:
            state = sampler.rename(rng, state) if new else state
            if state not in found:
                wanted[length] -= 1
                found[state], misses = None, 0
