"""Drawing the problems of a split, and their gold plans."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice, product
from random import Random
from typing import Any, TypeVar

from worldprobe.config import Dataset, Split
from worldprobe.errors import InputError
from worldprobe.worlds import Problem, World
from worldprobe.worlds.base import SPARED_SEARCHES, BeyondLimit, PlanError, plan_cost
from worldprobe.worlds.play import current

T = TypeVar("T")
PATIENCE = 30_000
"""A split is given up after this many draws in a row bring nothing new."""
SEARCHES_PER_PROBLEM = 10
"""For each problem that is found, so many further searches may run into the planner's limit."""
_OWNERS: tuple[Split, ...] = (*["train"] * 4, "probe", "probe", "validation", "test")  # type: ignore[arg-type]


def split_of(identity: str) -> Split:
    """A problem belongs to one split by its hash, whatever the seed and the sizes.

    So no split depends on another's size, and no dataset tests on what another trains on.
    """
    return _OWNERS[zlib.crc32(identity.encode()) % 251 % len(_OWNERS)]


def share_of(split: Split) -> str:
    return f"{_OWNERS.count(split)}/{len(_OWNERS)}"


def distinct_draws(
    draw: Callable[[Random], T],
    identity: Callable[[T], str],
    dataset: Dataset,
    split: Split,
    size: str,
) -> Iterator[T]:
    """As many problems as the split should have, which it owns and of which no two are alike.

    Args:
        draw: Gives a random problem.
        identity: Equal for problems that are alike.
        dataset: It has the seed, and the size of the split.
        split: The split to fill.
        size: The settings that make more problems possible, for the error if they run out.
    """
    rng, seen, misses = Random(f"{dataset.seed} {split}"), set[str](), 0
    while len(seen) < getattr(dataset, split):
        name = identity(problem := draw(rng))
        if split_of(name) == split and name not in seen:
            seen.add(name)
            misses = 0
            yield problem
        elif (misses := misses + 1) >= PATIENCE:
            raise InputError(
                f"{split}: after {len(seen)} problems no new one is found; lower `{split}`, or "
                f"raise {size} (this split owns {share_of(split)} of all problems)"
            )


def wanted_lengths(world: World[Any], dataset: Dataset) -> range:
    """The dataset's `plan_length`, unless the world is sure not to fill it."""
    shortest, longest = dataset.plan_length
    for variant in dataset.variants or world.variants:
        possible = world.plan_lengths(variant, dataset.world_options())
        if longest >= possible.stop:
            raise InputError(
                f"plan_length: {longest} is beyond the planner's limit of {possible.stop - 1} actions"
            )
        if shortest < possible.start:
            raise InputError(
                f"plan_length: starts at {shortest}, but every plan here has at least "
                f"{possible.start} actions, and the planner's limit is {possible.stop - 1}; "
                "lower `moved`, or raise `plan_length`"
            )
    return range(shortest, longest + 1)


@dataclass
class Measure:
    """Finds the lengths of plans, and gives up where too many searches run into their limit."""

    world: World[Any]
    split: Split
    beyond: int = 0

    def __call__(self, state: Any, longest: int, found: int) -> int:
        """It is 0 where no plan is this short. `found` counts the problems kept so far."""
        try:
            return self.world.length_within(state, longest)
        except PlanError as error:
            self.beyond += isinstance(error, BeyondLimit)
            if self.beyond > SPARED_SEARCHES + SEARCHES_PER_PROBLEM * found:
                raise InputError(f"{self.split}: in {self.beyond} draws, {error}") from None
            return 0


def sample_split(world: World[Any], dataset: Dataset, split: Split) -> list[Problem]:
    """Distinct problems, with equal shares of each variant and plan length."""
    count = getattr(dataset, split)
    rng = Random(f"{dataset.seed} {split}")
    options = dataset.world_options()
    variants = dataset.variants or world.variants
    lengths = wanted_lengths(world, dataset)
    wanted = Counter(islice(cycle(product(lengths, variants)), count))
    found: dict[str, Problem] = {}
    measure = Measure(world, split)
    for variant in variants:
        misses = 0
        while missing := [length for length in lengths if wanted[length, variant]]:
            if misses > PATIENCE:
                raise InputError(
                    f"{split}: {count} problems were asked for, but after {len(found)} the world "
                    f"gives no new one with a plan of {missing[0]} actions within the limit of "
                    f"{PATIENCE:,} draws; lower `{split}`, change `plan_length`, or enlarge the "
                    f"world (this split owns {share_of(split)} of all problems)"
                )
            misses += 1
            problem = {
                **world.sample(rng, variant, options),
                "world": world.name,
                "variant": variant,
            }
            identity = world.identity(problem)
            if split_of(identity) != split or identity in found:
                continue
            length = measure(current(world, problem), missing[-1], len(found))
            if length in missing:
                wanted[length, variant] -= 1
                found[identity] = problem
                misses = 0
    return rng.sample(list(found.values()), count)


def _plan_or_none(world: World[Any], state: Any) -> list[str] | None:
    try:
        return world.plan(state)
    except PlanError:
        return None


def gold_plan(world: World[Any], state: Any, detours: float, rng: Random) -> list[str]:
    """The optimal plan, with at most as many random detours as it has actions."""
    remaining = world.plan(state)
    allowance = len(remaining) if detours else 0
    plan: list[str] = []
    while remaining and allowance:
        options = {remaining[0]: remaining[1:]}
        if rng.random() < detours and (worse := _detours(world, state, remaining)):
            options, allowance = worse, allowance - 1
        action, remaining = rng.choice(list(options.items()))
        plan.append(action)
        state = world.step(state, action)
    return plan + remaining


def _detours(world: World[Any], state: Any, best: list[str]) -> dict[str, list[str]]:
    """Each legal action that starts no optimal plan, with the optimal plan after it."""
    following = {action: world.step(state, action) for action in world.actions(state)}
    plans = {a: _plan_or_none(world, s) for a, s in following.items() if s is not None}
    cheapest = plan_cost(world, state, best)
    return {
        action: plan
        for action, plan in plans.items()
        if plan and plan_cost(world, state, [action, *plan]) > cheapest
    }
