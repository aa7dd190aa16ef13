"""What a task declares. The stages call this interface, and never ask which task they have.

A task must give episodes with marks, and the state at each mark, from which its predicates read the
labels. It may also score a model's answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from worldprobe.config import SPLITS, Dataset, Split
from worldprobe.config.keys import without
from worldprobe.formats.examples import PROMPT, Answer, Episode, Judged
from worldprobe.worlds import Predicate, World

S = TypeVar("S")


class Marked(NamedTuple, Generic[S]):
    """What is true at one of an episode's marks."""

    step: int
    """The mark's number in the episode."""
    state: S
    """Any value from which the task's predicates can read their labels."""
    action: str = ""
    """What happens next, if the task has actions."""
    history: Sequence[str] = ()
    """The actions so far. The control `history` knows them, and nothing else."""


class Situation(NamedTuple, Generic[S]):
    """A prompt, with what is true at its end."""

    prompt: str
    state: S
    answers: tuple[str, ...]
    """Each text with which a right answer can start."""


class Task(ABC, Generic[S]):
    """A source of examples whose marked positions carry labels."""

    name: str
    summary: str
    """One sentence that tells a reader of the report what the task is."""
    predicates: Sequence[Predicate]
    """The facts to probe. It is empty if only the data can say what they are: see `declare`."""
    variants: Sequence[str] = ("base",)
    """The kinds of episode that a dataset can choose from."""
    keys: Collection[str] = ("world", *SPLITS, "variants", "instruction", "options", "seed")
    """The keys of a dataset that apply to this task. A config that sets another is refused."""
    scores_answers: bool = False
    """Whether the episodes have prompts for a model to answer, and `judge` scores the answers."""
    has_traces: bool = False
    """Whether its episodes have a `trace`, from which a trained model learns to reason."""
    has_edits: bool = False
    """Whether interventions can be tested, on the edits of its `world` or on its `situations`."""
    world: World[Any] | None = None
    """The rules behind a task of planning. The audit and the further sites need them."""

    @abstractmethod
    def episodes(self, dataset: Dataset, split: Split) -> Iterable[Episode]:
        """The episodes of one split, of which there is at least one."""

    @abstractmethod
    def states(self, episode: Episode) -> Iterable[Marked[S]]:
        """The state at each of the episode's marks."""

    def with_options(self, options: Mapping[str, Any]) -> "Task[S]":
        """The task under a dataset's `options`, where those decide its predicates or its rules."""
        return self

    def declare(self) -> Sequence[Predicate]:
        """The predicates, for which the task may have to read all its data."""
        return self.predicates

    def settings_of(self, dataset: Dataset, split: Split) -> Dataset:
        """The dataset without the settings that cannot change this split's episodes."""
        return without(dataset, *(other for other in SPLITS if other != split))

    def start(self, episode: Episode) -> S:
        """The state against which a label counts as `changed`. By default it is the first one."""
        return next(iter(self.states(episode))).state

    def posed(self, episode: Episode) -> Marked[S]:
        """What is true when the model starts to answer. By default it is the prompt's last mark."""
        last = max(step for step, mark in episode.positions.items() if mark.message == PROMPT)
        return next(marked for marked in self.states(episode) if marked.step == last)

    def entities(self, episode: Episode) -> Mapping[str, Sequence[str]]:
        """The candidates of choices and sets, by kind. The episode's `mentions` must name them."""
        return {}

    def with_entity_names(self, action: str) -> str:
        """The action, with its entities named as in `entities`."""
        return action

    def judge(self, episode: Episode, answer: Answer) -> Judged:
        """Scores a model's answer. Only a task with `scores_answers` is asked to."""
        raise NotImplementedError

    def situations(self, episode: Episode) -> Iterable[Situation[S]]:
        """The episode's own prompt, and then each edit of it that interventions may test."""
        raise NotImplementedError

    def draw(self, episode: Episode, history: Sequence[str]) -> Sequence[Sequence[str]]:
        """The state after these actions as rows of cells of text, for the episode viewer."""
        return []


def judged(
    episode: Episode,
    answer: Answer,
    success: bool,
    chance: float | None = None,
    readable: bool = True,
) -> Judged:
    """The verdict on an answer that is simply right or wrong.

    Args:
        episode: The episode that was answered.
        answer: What the model wrote.
        success: Whether it is right.
        chance: The probability that a guess would have been right.
        readable: Whether it has the form of an answer at all.
    """
    failure = "wrong answer" if readable else "cut off" if answer.cut_off else "unreadable"
    marks = [mark for mark in episode.marks if mark.message == PROMPT]  # the rest were the gold's
    columns: dict[str, Any] = vars(episode) | answer._asdict() | {"marks": marks}
    return Judged(
        **columns,
        success=success,
        failure="" if success else failure,
        chance=chance,
        readable=readable,
    )
