"""What a world declares. Every later stage works from these declarations alone."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from heapq import heappop, heappush
from random import Random
from typing import Any, Generic, Literal, Protocol, TypeVar

from worldprobe.errors import InputError
from worldprobe.worlds.text import Unread, plain

Problem = dict[str, Any]
S = TypeVar("S", bound=Hashable)

ABSTRACTIONS = ("raw", "world", "q", "pi")
MAX_PLAN = 40
MAX_SEARCH = 100_000
MAX_OWN_PLAN = 1000
"""The longest `plan_length` for a world that has a planner of its own."""
SPARED_SEARCHES = 2
"""So many searches may run into their limit before sampling must have something to show."""


class PlanError(InputError):
    """The planner gives no plan. `NoPlan` and `BeyondLimit` tell why."""

    @staticmethod
    def beyond_limit(
        limit: str = f"{MAX_PLAN} actions and {MAX_SEARCH:,} searched states",
    ) -> "BeyondLimit":
        return BeyondLimit(f"the problem is beyond the planner's limit of {limit}; make it smaller")


class NoPlan(PlanError):
    """The search has shown that the goal cannot be reached."""

    def __init__(
        self, message: str = "the goal is impossible: no sequence of actions reaches it"
    ) -> None:
        super().__init__(message)


class BeyondLimit(PlanError):
    """The search stopped before it knew whether the goal can be reached."""


@dataclass(frozen=True)
class Predicate:
    """A fact about a state, which a probe learns to read. Its arguments are the attributes below."""

    name: str
    """Its name in the config and in the tables."""
    kind: Literal["class", "choice", "set", "number"]
    """Whether the value is any JSON value (class), an entity's name (choice) or several (set).
    A recording's facts may also be numbers, whose slots are the components of a vector."""
    value: Callable[[Any], Any]
    """Gives the value for a state, or None where the predicate does not apply."""
    levels: tuple[str, ...] = ()
    """The abstractions that it belongs to."""
    candidates: str | None = None
    """For a choice or a set: a key of `World.entities`."""
    slotted: bool = False
    """Whether `value` gives a list of values, such as one for each container. Each is a slot."""
    slots: int | None = None
    """Cut or pad the list of slots to this length."""
    padding: Any = None
    """The value of the slots that `slots` adds."""
    position: Literal["state", "verb"] = "state"
    """With `activations.after_verb`, a `verb` predicate is read after the action's first word."""
    embedding: Literal["word", "contextual"] = "word"
    """The embedding of the candidates that the tables report, with `probe.embedding: declared`."""
    optional: bool = False
    """Probed only when `probe.predicates` names it."""
    names: tuple[str, ...] = ()
    """For a set without `candidates`: every name that it can hold. This is not public."""
    gloss: str = ""
    """The fact in words that can follow "the model holds", such as "where the agent is"."""

    def read(self, state: Any) -> Any:
        """The value, cut or padded to `slots`. This is not public."""
        value = self.value(state)
        if self.slots is None or value is None:
            return value
        return [*value, *[self.padding] * self.slots][: self.slots]


class ProblemSource(Protocol[S]):
    """Derives new problems from those that the user gave, for a world that cannot invent its own."""

    given: Sequence[S]
    """The start of each given problem."""

    def draw(self, rng: Random, length: int) -> S:
        """A start whose plan may have about this length. It may also be solved, or impossible."""

    def length_within(self, state: S, longest: int) -> int:
        """The optimal plan's length, or 0 if it is longer or unknown.

        Raises InputError where sampling needs too much search.
        """

    def rename(self, rng: Random, state: S) -> S:
        """A start with the same structure, whose entities may have other names."""

    def problem(self, state: S) -> Problem:
        """The problem that starts in this state."""


class World(ABC, Generic[S]):
    """A deterministic planning task. Subclass it to define a world of your own.

    The methods share these arguments.

    Args:
        problem: A JSON object, as `sample` returns it or as a user's file holds it.
        state: A hashable value of your choice, which includes the goal.
        action: The name of an action, as `actions` lists it.
    """

    name: str
    """The world's name, which its problems hold under `world`."""
    instruction: str
    """The text that explains the task to the model, before every problem."""
    predicates: Sequence[Predicate]
    """The facts to probe."""
    summary: str = "The model writes the actions that lead from a start to a goal."
    """One sentence that tells a reader of the report what the task is."""
    short_instruction: str | None = None
    """Takes the place of `instruction` under `wording: short`."""
    question: str = ""
    """Follows the problem's text, except under `wording: short` or `terse`."""
    variants: Sequence[str] = ("base",)
    """The kinds of problem that `sample` can draw. A dataset has them in equal shares."""
    stop: str = "Done."
    """The sentence that ends an answer."""
    defaults: Mapping[str, Any] = {}
    """The options that `sample` assumes. To spell one out reruns nothing. This is not public."""
    problem_keys: Sequence[str] = ()
    """The keys of a problem, besides `world`, `variant` and `history`. If they are declared, a
    file's other columns are dropped, and a misspelt key is refused. If not, every key is kept."""

    @abstractmethod
    def sample(self, rng: Random, variant: str, options: Mapping[str, Any]) -> Problem:
        """A random problem. The caller keeps those whose plans have the lengths it wants.

        Args:
            rng: The only source of randomness to use, so that a seed decides the problems.
            variant: One of `variants`.
            options: The dataset's `options`, and those of its keys from `containers` to `colors`
                that are set.
        """

    @abstractmethod
    def start(self, problem: Problem) -> S:
        """The state before the problem's history. Raises InputError for a malformed problem."""

    @abstractmethod
    def actions(self, state: S) -> Sequence[str]:
        """Every action, legal or not, in the order that breaks ties between optimal plans."""

    @abstractmethod
    def step(self, state: S, action: str) -> S | None:
        """The next state, or None if the action is illegal or unknown."""

    @abstractmethod
    def solved(self, state: S) -> bool:
        """Whether the goal holds."""

    @abstractmethod
    def describe(self, problem: Problem) -> Iterable[str]:
        """The prompt, history included, in pieces. Each entity's name is a `Mention`."""

    @abstractmethod
    def instances(self) -> Mapping[str, Iterable[S]]:
        """States for the audit to start from, under a description of their size, smallest first."""

    def tersely(self) -> "World[S]":
        """The world under `wording: terse`. Unless you override this, that is the same as `short`."""
        return self

    def entities(self, state: S) -> Mapping[str, Sequence[str]]:
        """The candidates of choices and sets, by kind. No action changes them."""
        return {}

    def say(self, action: str, short: bool) -> str:
        """The sentence for an action. It starts with the verb.

        Args:
            short: Whether the dataset has `wording: short` or `terse`.
        """
        return f"{action[0].upper()}{action[1:]}."

    def verbs(self, state: S) -> Iterable[str]:
        """The words with which an action's sentence can start."""
        said = (self.say(a, short) for a in self.actions(state) for short in (True, False))
        return {plain(sentence).split()[0] for sentence in said}

    def verbatim(self, state: S) -> Iterable[str]:
        """Phrases, besides the entities' names, in which nothing is markup. This is not public."""
        return {plain(self.say(a, short)) for a in self.actions(state) for short in (True, False)}

    def understand(self, sentence: str, state: S, problem: Problem) -> Sequence[str]:
        """The actions in a sentence that starts with a verb. An unknown one stays unknown.

        A sentence without actions is passed over.

        Args:
            sentence: One sentence of the model's answer.
            state: The state that the answer has reached.
        """
        for action in self.actions(state):
            if plain(sentence) in (plain(self.say(action, True)), plain(self.say(action, False))):
                return [action]
        return [Unread(plain(sentence))]

    def action_cost(self, state: S, action: str) -> int:
        """What a legal action costs in this state: a whole number, which may be 0.

        A plan is optimal if no plan has a lower sum of costs.
        """
        return 1

    def plan(self, state: S) -> list[str]:
        """An optimal plan from this state, found by uniform-cost search.

        Among the cheapest plans it is one with the fewest actions, and among those the first in
        the order of `actions`. Raises `NoPlan` or `BeyondLimit`.
        """
        # A path ranks by its cost, its length, and the place of each of its actions in `actions`.
        best: dict[S, tuple[int, int, tuple[int, ...]]] = {state: (0, 0, ())}
        queue: list[tuple[tuple[int, int, tuple[int, ...]], S, list[str]]]
        queue = [(best[state], state, [])]
        while queue:
            rank, here, plan = heappop(queue)
            if rank != best[here]:
                continue
            if len(plan) > MAX_PLAN or len(best) > MAX_SEARCH:
                raise PlanError.beyond_limit()
            if self.solved(here):
                return plan
            cost, length, places = rank
            for place, action in enumerate(self.actions(here)):
                if (there := self.step(here, action)) is None:
                    continue
                rank = cost + self.action_cost(here, action), length + 1, (*places, place)
                if there not in best or rank < best[there]:
                    best[there] = rank
                    heappush(queue, (rank, there, [*plan, action]))
        raise NoPlan

    def optimal_actions(self, state: S) -> list[str]:
        """Every action that starts an optimal plan, in the order of `actions`.

        A state in which the goal holds has none. Actions that cost nothing can be optimal and yet
        lead in a circle. Raises `NoPlan` or `BeyondLimit`, as `plan` does.
        """
        cheapest = optimal_cost(self, state)
        found = []
        for action in () if self.solved(state) else self.actions(state):
            if (after := self.step(state, action)) is not None:
                with suppress(PlanError):  # the action leads to a dead end
                    if self.action_cost(state, action) + optimal_cost(self, after) == cheapest:
                        found.append(action)
        return found

    def plan_lengths(self, variant: str, options: Mapping[str, Any]) -> range:
        """No plan of a sampled problem has a length outside these. This is not public."""
        return range(1, 1 + (MAX_PLAN if type(self).plan is World.plan else MAX_OWN_PLAN))

    def length_within(self, state: S, longest: int) -> int:
        """The optimal plan's length, or 0 if it is longer than this. This is not public."""
        length = len(self.plan(state))
        return length if length <= longest else 0

    def identity(self, problem: Problem) -> str:
        """Equal for problems that must not be in two splits."""
        apart = ("world", "variant", "history")
        return json.dumps({k: v for k, v in problem.items() if k not in apart}, sort_keys=True)

    def structure(self, state: S) -> str:
        """Equal for states that differ in their names alone. It is empty where it is unknown."""
        return ""

    def problem_source(self, options: Mapping[str, Any]) -> ProblemSource[S] | None:
        """What derives a dataset's problems in place of `sample`, if any. This is not public."""
        return None

    def with_entity_names(self, action: str) -> str:
        """The action, with its entities named as in `entities`. This is not public."""
        return action

    def edits(self, problem: Problem) -> Iterable[tuple[str, Problem]]:
        """Counterfactuals: a predicate's name, and the problem with that one fact changed.

        Offer only primitive facts, which the prompt states, and change as little text as you can.
        """
        return ()

    def details(self, state: S) -> Mapping[str, Any]:
        """Further values for `explain` to show. They are not probed. This is not public."""
        return {}

    def draw(self, state: S) -> Sequence[Sequence[str]]:
        """Rows of cells of text, for the episode viewer."""
        return [[self.tell(state)]]

    def tell(self, state: S) -> str:
        """The state in words, for the audit's counterexamples."""
        return repr(state)


def plan_cost(world: World[S], state: S, actions: Iterable[str]) -> int:
    """The summed cost of the actions, taken from this state, before the first illegal one."""
    total = 0
    for action in actions:
        if (after := world.step(state, action)) is None:
            break
        total += world.action_cost(state, action)
        state = after
    return total


def optimal_cost(world: World[S], state: S) -> int:
    """The cost of an optimal plan from this state. Raises `NoPlan` or `BeyondLimit`."""
    return plan_cost(world, state, world.plan(state))
