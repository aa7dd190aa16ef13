"""The terse text of the paper's worlds, which takes under half the tokens of its sentences.

    Now: B belt, D chair note, F paper, hand empty.
    Goal: B belt, D note, F paper, hand chair.
    You are at D. Plan:

Containers are listed from left to right. A grid is listed row by row, from the northwest.
The lists do not come last, since the control `text` would then read the whole goal in the prompt's
last words, and leave no room to measure what the model keeps of it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from worldprobe.worlds.base import Problem
from worldprobe.worlds.replace.wording import Wording, kept_in_hand
from worldprobe.worlds.text import Mention

Looks = Sequence[Mapping[str, str]]
"""For each kind of adjective, the objects that have one."""


def _things(names: Sequence[str], looks: Looks) -> Iterator[str]:
    for name in names:
        yield " " + "".join(f"{look[name]} " for look in looks if look.get(name))
        yield Mention(name)
    if not names:
        yield " empty"


def _line(problem: Problem, key: str, hand: Sequence[str] | None, looks: Looks) -> Iterator[str]:
    """The contents under this key of the problem, and the hand's unless they are None."""
    containers = problem["containers"]
    columns = (problem.get("grid") or [1, len(containers)])[1]
    for place, (container, names) in enumerate(zip(containers, problem[key], strict=True)):
        yield " " if place == 0 else ", " if place % columns else "; "
        yield Mention(container)
        yield from _things(names, looks)
    if hand is not None:
        yield ", hand"
        yield from _things(hand, looks)
    yield "."


@dataclass(frozen=True)
class Terse(Wording):
    """A wording that has no instruction, that lists the contents, and whose containers are bare letters."""

    @classmethod
    def of(cls, sentences: Wording) -> "Terse":
        """A and I come last among the letters, since an answer may have them as words."""
        letters = sentences.letters.replace("A", "").replace("I", "") + "AI"
        terse = replace(cls(**vars(sentences)), instruction="", short_instruction="")
        return replace(terse, container_kinds=("",), letters=letters)

    def describe(self, problem: Problem) -> Iterator[str]:
        tells_hand = problem.get("variant", "base") in ("base", "lexical")
        held, kept = problem.get("held", []), kept_in_hand(problem)
        looks = problem.get("modifiers", {}), problem.get("colors", {})
        wanted = problem.get("goal_colors", {})
        yield "Now:"
        yield from _line(problem, "initial", held if tells_hand or held else None, looks)
        yield "\nGoal:"
        tells_goal_hand = tells_hand or wanted.keys() & kept
        yield from _line(problem, "goal", kept if tells_goal_hand else None, [wanted])
        yield from ("\nYou are at ", Mention(problem["containers"][problem["agent"]]), ".")
        if problem.get("history"):
            yield " So far:"
            for action in problem["history"]:
                yield from self._recount(action)
        yield " Plan:"
