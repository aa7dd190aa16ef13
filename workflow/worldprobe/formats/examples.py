"""The records of a task's examples, and of a model's answers to them.

An example is called an episode, whatever its task. It is a text with marks, which say where the
model's state is probed. `formats.episodes` stores these records. This module needs no library, so
that the Snakefile can load the tasks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from worldprobe.worlds.text import WORD, Span

PROMPT, ANSWER = 0, 1
"""The two texts of an episode that has no `messages`, as a `Mark` numbers them."""
PROGRESS = tuple(range(0, 101, 10))
"""The site `reasoning` is probed after these percentages of a trace's words."""
_SAMPLE = " sample "


class Mark(NamedTuple):
    """A place at which the model is probed. Its state is that of the last token that ends by then."""

    message: int
    """Which of the episode's `texts` it lies in."""
    at: int
    """The number of that text's characters before it."""


class Message(NamedTuple):
    """One turn of a conversation."""

    role: str
    """It is empty for plain text, which the model reads as it stands, with no chat template."""
    content: str


@dataclass(frozen=True, kw_only=True)
class Episode:
    """One example. It has either a prompt with its right answer, or recorded `messages`."""

    episode: str
    """Its name, which is unique in a dataset."""
    variant: str = ""
    problem: str = ""
    """All that its task needs to label it and to score an answer, as JSON."""
    instruction: str = ""
    prompt: str = ""
    mentions: list[Span] = field(default_factory=list)
    """Where the prompt names the candidates of its predicates."""
    separator: str = "\n"
    """What stands between the prompt and the answer where no chat template parts them."""
    trace: str = ""
    """The reasoning that comes before the answer."""
    answer: str = ""
    trace_tokens: Sequence[int] = ()
    """If a model wrote the trace, its tokens, with those that close it."""
    answer_tokens: Sequence[int] = ()
    """If a model wrote the answer, its tokens. There are none after a trace that was cut off."""
    stop: str = ""
    """The text that ends an answer. If it is empty, only the model's end token does."""
    messages: list[Message] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    identity: str = ""
    """Equal for episodes that must not be in two splits."""
    group: str = ""
    """Equal for episodes that are not independent. Intervals then resample whole groups."""
    columns: str = "{}"
    """Further values by which the results can be broken down, as a JSON object."""

    # Only an episode whose answer is a plan has the rest.
    plan: list[str] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    """Where each action of `plan` starts in `answer`, or -1 if it has no sentence of its own."""
    verb_ends: list[int] = field(default_factory=list)
    optimal_length: int = 0
    """The number of actions in the optimal plan. Where actions have costs, that is the cheapest."""
    structure: str = ""
    lesson: int = 0
    """Its place in the curriculum, from 1, or 0 for one of the dataset's own problems."""

    @property
    def texts(self) -> list[str]:
        """The content of each message, or else the prompt and the answer."""
        return [message.content for message in self.messages] or [self.prompt, self.answer]

    @property
    def positions(self) -> dict[int, Mark]:
        """Where the episode is probed, by step. A plan has a mark before each of its actions."""
        marks = self.marks or [Mark(ANSWER, start) for start in self.starts]
        return {step: mark for step, mark in enumerate(marks) if mark.at >= 0}

    @property
    def has_trace(self) -> bool:
        """Whether reasoning comes before the answer, even if a model left it empty."""
        return bool(self.trace or self.trace_tokens)

    @property
    def trace_marks(self) -> dict[int, int]:
        """For each `PROGRESS`, the characters of the trace before it. Only a model's whole trace has any."""
        ends = [0, *(word.end() for word in WORD.finditer(self.trace))]
        words = len(ends) - 1 if self.answer_tokens else 0
        return {percent: ends[words * percent // 100] for percent in PROGRESS if words}

    def before(self, mark: Mark) -> str:
        """All the text up to a mark, with a line break between two texts."""
        texts = self.texts
        return "\n".join([*texts[: mark.message], texts[mark.message][: mark.at]])


@dataclass(frozen=True, kw_only=True)
class Judged(Episode):
    """An episode with the model's answer in place of the gold one.

    Its `plan` stops with the first illegal action, or at the goal, so that the state before each of
    its actions can be probed.
    """

    cut_off: bool
    sample: int = 0
    """Which of the answers to its problem this is, from 0. See `sample_name`."""
    thinking: str = "off"
    """How the model was led to reason: by its `template`, by an `instruction`, or `off`."""
    success: bool
    failure: str
    """Empty for a success, and else one of `PLAN_FAILURES` or of `ANSWER_FAILURES`."""
    chance: float | None = None
    """The probability that a guess would have succeeded, if the task knows it."""

    # Only a plan has the rest.
    actions: list[str] = field(default_factory=list)
    """All the actions that were parsed."""
    legal: bool | None = None
    optimal: bool | None = None
    legal_actions: int = 0
    readable: bool = True


PLAN_FAILURES = ("unreadable", "cut off", "illegal action", "goal not reached")
ANSWER_FAILURES = ("unreadable", "cut off", "wrong answer")


class Answer(NamedTuple):
    """What a model wrote for an episode. The fields mean what they do in `Judged`."""

    episode: str
    answer: str
    cut_off: bool
    sample: int = 0
    thinking: str = "off"
    trace: str = ""
    trace_tokens: Sequence[int] = ()
    answer_tokens: Sequence[int] = ()


def sample_name(episode: str, sample: int) -> str:
    """The name of a judged answer. The first answer to a problem has the problem's own name."""
    return f"{episode}{_SAMPLE}{sample}" if sample else episode


def problem_name(name: str) -> str:
    """The episode that was answered, given a `sample_name`."""
    return name.partition(_SAMPLE)[0]
