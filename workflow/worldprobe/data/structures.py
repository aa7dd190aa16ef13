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

PATIENCE = 5_000
"""A split is given up after this many draws in a row bring nothing new."""


def sample_by_structure(world: PddlWorld, dataset: Dataset, split: Split) -> list[Problem]:
    """The given problems that the split owns, and then new ones, with equal shares of each length.

    A structure may come several times, each time with other names.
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
    wanted = Counter(islice(cycle(range(shortest, longest + 1)), count))
    sampler, given = world.sampler, list(world.given.values())
    found: dict[State, int] = {}
    misses = 0
    while missing := sorted(+wanted):
        if misses > PATIENCE:
            raise _too_few(world, split, count, found, missing[0])
        misses += 1
        new = not given
        state = sampler.draw(rng, rng.choice(missing)) if new else given.pop()
        if state.solved or split_of(world.structure(state)) != split:
            continue
        length = search.length_within(state, missing[-1])
        if (
            length in missing
            and (state := sampler.rename(rng, state) if new else state) not in found
        ):
            wanted[length] -= 1
            found[state], misses = length, 0
    structures = len(set(map(world.structure, found)))
    print(f"{split}: {count} problems of {structures} structures")
    return [world.problem(state) for state in rng.sample(list(found), count)]


def _too_few(
    world: PddlWorld, split: Split, count: int, found: dict[State, int], length: int
) -> InputError:
    own = [state for state, steps in found.items() if steps == length]
    return InputError(
        f"{split}: the domain has too few structures for {count} problems: for plans of {length} "
        f"actions, sampling finds {len(own)} problems of {len(set(map(world.structure, own)))} "
        f"structures in this split, which owns {share_of(split)} of all; lower `{split}`, change "
        "`plan_length`, or add larger `problems`"
    )
