"""Counterfactual pairs: two problems that differ in one fact, where the right action differs."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random
from typing import Any, NamedTuple

from worldprobe.config import Dataset
from worldprobe.data.episodes import make_episode
from worldprobe.errors import InputError, unknown
from worldprobe.formats.episodes import Episode
from worldprobe.formats.trials import Drop
from worldprobe.worlds import Predicate, Problem, World
from worldprobe.worlds.base import PlanError
from worldprobe.worlds.play import current, walk
from worldprobe.worlds.text import render

MAX_EDITS = 12
"""The most edits of one problem that are tried for a fact, since each needs the planner."""
Value = frozenset[str]
"""A predicate's value, as the statements that make it up: a slot with its class or a member."""


class Side(NamedTuple):
    """One of a pair's problems, at the step that is tested."""

    episode: Episode
    sentences: tuple[str, ...]
    """The sentence of each optimal action."""
    value: Value


@dataclass(frozen=True)
class Pair:
    base: Side
    edited: Side
    shared: tuple[str, ...]
    """The actions that are optimal in both problems, before their plans part."""
    opening: str
    """The answer up to the sentence that is tested."""
    irrelevant: Episode | None = None
    """The base with an edit that leaves its optimal actions as they are."""

    @property
    def name(self) -> str:
        return self.base.episode.episode

    @property
    def shares_verb(self) -> bool:
        """Whether the two actions can start with one word, and so part only after it."""
        base, edited = ({s.split()[0] for s in side.sentences} for side in (self.base, self.edited))
        return bool(base & edited)


class Drawn(NamedTuple):
    """What one episode gave: the edits that were dropped, and then a pair, if any."""

    episode: str
    dropped: list[Drop]
    pair: Pair | None


def _alike(ours: Sequence[object], theirs: Sequence[object]) -> int:
    """How many leading items are equal."""
    limit = min(len(ours), len(theirs))
    return next((i for i in range(limit) if ours[i] != theirs[i]), limit)


def stretch(ours: Sequence[object], theirs: Sequence[object]) -> range:
    """Our items from the first to the last that differ. For an insertion it is the next item."""
    start = min(_alike(ours, theirs), len(ours) - 1)
    stop = len(ours) - _alike(ours[start:][::-1], theirs[start:][::-1])
    return range(start, max(stop, start + 1))


def statements(world: World[Any], problem: Problem) -> dict[str, range]:
    """For each fact that the world can edit, the characters of the prompt that its edits change."""
    text = render(world.describe(problem))[0]
    found: dict[str, range] = {}
    for fact, edited in world.edits(problem):
        changed = stretch(text, render(world.describe(edited))[0])
        known = found.get(fact, changed)
        found[fact] = range(min(known.start, changed.start), max(known.stop, changed.stop))
    return found


def _value(predicate: Predicate | None, state: Any) -> Value:
    if predicate is None:
        return frozenset()
    value = predicate.read(state)
    return frozenset(
        json.dumps([slot, member])
        for slot, held in enumerate((value or ()) if predicate.slotted else [value])
        for member in ((held or ()) if predicate.kind == "set" else [held])
    )


def optimal_actions(world: World[Any], state: Any) -> list[str]:
    """Every action that starts a shortest plan."""
    length = len(world.plan(state))
    actions = []
    for action in world.actions(state):
        following = world.step(state, action)
        with suppress(PlanError):  # the action leads to a dead end
            if following is not None and len(world.plan(following)) < length:
                actions.append(action)
    return actions


@dataclass(frozen=True)
class Pairing:
    """Makes the pairs of one world."""

    world: World[Any]
    dataset: Dataset
    aligned: Callable[[Episode, Episode], bool]
    """Whether two prompts can be patched token for token."""

    def _episode(self, base: Episode, problem: Problem) -> Episode:
        problem = {"variant": base.variant} | problem
        return make_episode(self.world, problem, self.dataset, base.episode)

    def _state(self, episode: Episode) -> Any:
        return current(self.world, json.loads(episode.problem))

    def _say(self, actions: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.world.say(action, self.dataset.wording == "short") for action in actions)

    def pair(self, base: Episode, problem: Problem, fact: Predicate | None = None) -> Pair | Drop:
        """The pair at the first step where no action is optimal in both, or why there is none."""
        try:
            episodes = base, self._episode(base, problem)
        except InputError:
            return "impossible"
        states = [self._state(episode) for episode in episodes]
        shared = []
        while True:
            ours, theirs = options = [optimal_actions(self.world, state) for state in states]
            common = [action for action in ours if action in theirs]
            if not common:
                break
            shared.append(common[0])
            states = [self.world.step(state, common[0]) for state in states]
        values = [_value(fact, state) for state in states]
        if not (ours and theirs) or (fact and values[0] == values[1]):
            return "no_contrast"
        if not self.aligned(*episodes):
            return "unaligned"
        first, second = map(Side, episodes, map(self._say, options), values)
        opening = "".join(f"{sentence} " for sentence in self._say(shared))
        return Pair(first, second, tuple(shared), opening)

    def _irrelevant(self, pair: Pair, problems: Iterable[Problem]) -> Episode | None:
        for problem in problems:
            with suppress(InputError):
                episode = self._episode(pair.base.episode, problem)
                states = walk(self.world, self._state(episode), pair.shared)
                if (
                    len(states) > len(pair.shared)
                    and {*self._say(optimal_actions(self.world, states[-1]))}
                    == {*pair.base.sentences}
                    and episode.prompt != pair.base.episode.prompt
                    and self.aligned(pair.base.episode, episode)
                ):
                    return episode
        return None

    def draw(self, episode: Episode, fact: str, controlled: bool = False) -> Drawn:
        """Tries the fact's edits in a random order, until one gives a pair.

        A `controlled` pair also gets an irrelevant edit, if there is one.
        """
        predicates = {predicate.name: predicate for predicate in self.world.predicates}
        if fact not in predicates:
            raise unknown("predicate", fact, predicates)
        edits = list(self.world.edits(json.loads(episode.problem)))
        Random(f"{fact} {episode.episode}").shuffle(edits)
        own = [problem for name, problem in edits if name == fact][:MAX_EDITS]
        others = [problem for name, problem in edits if name != fact][:MAX_EDITS]
        dropped: list[Drop] = []
        for problem in own:
            pair = self.pair(episode, problem, predicates[fact])
            if isinstance(pair, Pair):
                irrelevant = self._irrelevant(pair, [*others, *own]) if controlled else None
                return Drawn(episode.episode, dropped, replace(pair, irrelevant=irrelevant))
            dropped.append(pair)
        return Drawn(episode.episode, dropped, None)

    def batches(
        self, episodes: Iterable[Episode], fact: str, pairs: int, size: int, controlled: bool
    ) -> Iterator[list[Drawn]]:
        """Up to `pairs` pairs, `size` at a time. No two share an episode, so they are independent."""
        batch: list[Drawn] = []
        found = 0
        for episode in episodes:
            batch.append(self.draw(episode, fact, controlled))
            if batch[-1].pair:
                found += 1
                if found == pairs:
                    break
                if found % size == 0:
                    yield batch
                    batch = []
        if batch:
            yield batch
