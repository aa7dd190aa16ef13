"""Counterfactual pairs: two problems that differ in one fact, where the right action differs."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from random import Random
from typing import Any, NamedTuple

from worldprobe.config import Dataset, Site
from worldprobe.data.tasks.planning import make_episode
from worldprobe.errors import InputError, unknown
from worldprobe.formats.episodes import Episode
from worldprobe.formats.trials import Drop
from worldprobe.worlds import Predicate, Problem, World
from worldprobe.worlds.play import current, walk
from worldprobe.worlds.text import render

MAX_EDITS = 12
"""The most edits of one problem that are tried for a fact, since each needs the planner."""
Members = frozenset[str]
"""A predicate's value, as the statements that make it up: a slot with its class or a member."""


@dataclass(frozen=True)
class Reading:
    """A fact's value in one state."""

    value: Any = field(compare=False)
    """What the predicate reads."""
    members: Members


class Side(NamedTuple):
    """One of a pair's problems, at the step that is tested."""

    episode: Episode
    sentences: tuple[str, ...]
    """The sentence of each optimal action."""
    stated: Reading
    """The fact at the problem's start, which is what the prompt states."""
    current: Reading
    """The fact at the tested step."""

    def at(self, site: Site) -> Reading:
        """The fact as a site can know it. The mention comes before any action."""
        return self.stated if site == "mention" else self.current

    @property
    def words(self) -> frozenset[str]:
        """The words of the optimal actions."""
        return _words(self.sentences)


@lru_cache(maxsize=4096)
def _words(sentences: tuple[str, ...]) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", " ".join(sentences)))


@dataclass(frozen=True)
class Pair:
    base: Side
    edited: Side
    shared: tuple[str, ...]
    """The actions that are optimal in both problems, before their plans part."""
    opening: str
    """The answer up to the sentence that is tested."""
    irrelevant: Side | None = None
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


def reading(predicate: Predicate | None, state: Any) -> Reading:
    """The predicate's value in the state. It is empty if no predicate is given."""
    if predicate is None:
        return Reading(None, frozenset())
    value = predicate.read(state)
    members = (
        json.dumps([slot, member])
        for slot, held in enumerate((value or ()) if predicate.slotted else [value])
        for member in ((held or ()) if predicate.kind == "set" else [held])
    )
    return Reading(value, frozenset(members))


class Pairs(ABC):
    """A way to make counterfactual pairs from episodes."""

    @abstractmethod
    def draw(self, episode: Episode, fact: str, controlled: bool = False) -> Drawn:
        """Tries the episode's edits of the fact in a seeded order, until one gives a pair.

        A `controlled` pair also gets an irrelevant edit, if there is one.
        """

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


@dataclass(frozen=True)
class Pairing(Pairs):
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
        return tuple(self.world.say(action, self.dataset.wording != "full") for action in actions)

    def _side(self, episode: Episode, state: Any, fact: Predicate | None) -> Side:
        start = self.world.start(json.loads(episode.problem))
        sentences = self._say(self.world.optimal_actions(state))
        return Side(episode, sentences, reading(fact, start), reading(fact, state))

    def _until_plans_part(self, ours: Any, theirs: Any) -> list[str] | None:
        """Actions that are optimal in both states, for as long as there is one.

        Actions that cost nothing can lead in a circle, and then the result is None.
        """
        world, seen = self.world, {(ours, theirs)}
        shared: list[str] = []
        while True:
            also = world.optimal_actions(theirs)
            common = [action for action in world.optimal_actions(ours) if action in also]
            if not common:
                return shared
            free = {action: world.action_cost(ours, action) == 0 for action in common}
            for action in sorted(common, key=free.__getitem__):
                following = world.step(ours, action), world.step(theirs, action)
                if following not in seen:
                    break
            else:
                return None
            shared.append(action)
            seen.add(following)
            ours, theirs = following

    def pair(self, base: Episode, problem: Problem, fact: Predicate | None = None) -> Pair | Drop:
        """The pair at the first step where no action is optimal in both, or why there is none."""
        try:
            episodes = base, self._episode(base, problem)
            starts = [self._state(episode) for episode in episodes]
            shared = self._until_plans_part(*starts)
        except InputError:
            return "impossible"
        if shared is None:
            return "no_contrast"
        ours, theirs = (
            self._side(episode, walk(self.world, start, shared)[-1], fact)
            for episode, start in zip(episodes, starts, strict=True)
        )
        if not (ours.sentences and theirs.sentences) or (fact and ours.current == theirs.current):
            return "no_contrast"
        if not self.aligned(*episodes):
            return "unaligned"
        opening = "".join(f"{sentence} " for sentence in self._say(shared))
        return Pair(ours, theirs, tuple(shared), opening)

    def _irrelevant(self, pair: Pair, problems: Iterable[Problem], fact: Predicate) -> Side | None:
        base = pair.base.episode
        for problem in problems:
            with suppress(InputError):
                episode = self._episode(base, problem)
                states = walk(self.world, self._state(episode), pair.shared)
                if len(states) > len(pair.shared) and episode.prompt != base.prompt:
                    side = self._side(episode, states[-1], fact)
                    if {*side.sentences} == {*pair.base.sentences} and self.aligned(base, episode):
                        return side
        return None

    def draw(self, episode: Episode, fact: str, controlled: bool = False) -> Drawn:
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
                if controlled:
                    irrelevant = self._irrelevant(pair, [*others, *own], predicates[fact])
                    pair = replace(pair, irrelevant=irrelevant)
                return Drawn(episode.episode, dropped, pair)
            dropped.append(pair)
        return Drawn(episode.episode, dropped, None)
