"""The task `permutations`: three letters are rearranged, and a scratchpad follows their order.

    prompt   Start with bca. Apply left right roll. Which order do the three letters have ...?
    trace    cba cab abc
    answer   abc.

The running state is known at every word of the trace, so this task checks the site `reasoning`.
The trace never names a move. A reader of the words alone therefore cannot foresee the next order.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, permutations
from random import Random
from typing import Annotated, Any

from pydantic import Field, ValidationError

from worldprobe.config import SPLITS, Dataset, Split
from worldprobe.config.values import Count
from worldprobe.data.sampling import distinct_draws
from worldprobe.data.tasks.base import Marked, Task, judged
from worldprobe.errors import Record, in_words
from worldprobe.formats.examples import PROMPT, Answer, Episode, Judged, Mark
from worldprobe.worlds import Predicate

ORDERS = tuple(map("".join, permutations("abc")))
MOVES = {"left": (1, 0, 2), "right": (0, 2, 1), "roll": (1, 2, 0)}
"""For each move, the places from which the first, second and third letter come."""
QUESTION = "Which order do the three letters have after all of these moves?"
_RULES = (
    "Three letters stand in a row. The move left swaps the first two, right swaps the last two, and "
    "roll takes the first letter to the end."
)
State = Sequence[str]
"""The order after each move."""


class Options(Record, frozen=True):
    """A dataset's `options` for this task."""

    moves: Annotated[Count, Field(le=100)] = 10


def orders(start: str, moves: Sequence[str]) -> list[str]:
    """The order after each move."""

    def after(order: str, move: str) -> str:
        return "".join(order[place] for place in MOVES[move])

    return list(accumulate(moves, after, initial=start))[1:]


def _order_after(move: int, state: State) -> str:
    return state[move - 1]


class Permutations(Task[State]):
    """Products of permutations of three things."""

    name = "permutations"
    summary = (
        "Three letters are rearranged several times, and the model must give their last order."
    )
    keys = ("world", *SPLITS, "instruction", "options", "seed")
    scores_answers = has_traces = True

    def __init__(self, moves: int = Options().moves) -> None:
        self._moves = moves
        self.predicates = [
            Predicate(
                f"order_{move}",
                "class",
                partial(_order_after, move),
                gloss=f"the order after move {move}",
            )
            for move in range(1, moves + 1)
        ]

    def with_options(self, options: Mapping[str, Any]) -> "Permutations":
        try:
            return Permutations(Options.model_validate(options).moves)
        except ValidationError as error:
            raise in_words(error, "options") from None

    def episodes(self, dataset: Dataset, split: Split) -> Iterator[Episode]:
        def draw(rng: Random) -> list[str]:
            return [rng.choice(ORDERS), *rng.choices(list(MOVES), k=self._moves)]

        drawn = distinct_draws(draw, " ".join, dataset, split, "`options.moves`")
        for number, (start, *moves) in enumerate(drawn):
            prompt = f"Start with {start}. Apply {' '.join(moves)}. {QUESTION}"
            states = orders(start, moves)
            yield Episode(
                episode=f"{split}-{number}",
                variant=self.variants[0],
                problem=json.dumps({"start": start, "moves": moves}),
                instruction=_RULES if dataset.instruction is None else dataset.instruction,
                prompt=prompt,
                separator="",
                trace="".join(f" {order}" for order in states),
                answer=f" {states[-1]}.",
                stop=".",
                marks=[Mark(PROMPT, len(prompt))],
                identity=" ".join([start, *moves]),
            )

    def states(self, episode: Episode) -> Iterator[Marked[State]]:
        yield Marked(0, orders(**json.loads(episode.problem)))

    def judge(self, episode: Episode, answer: Answer) -> Judged:
        """The last order that the answer names counts."""
        said = [word for word in re.findall(r"\w+", answer.answer.lower()) if word in ORDERS]
        right = said[-1:] == orders(**json.loads(episode.problem))[-1:]
        return judged(episode, answer, right, 1 / len(ORDERS), readable=bool(said))
