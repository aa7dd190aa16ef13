"""The task `boxes`: a story moves things among boxes, and then asks about them.

    Start: A key pen, B nothing, C cup. Move key from A to B. Pour C into B. Counts: A one, ...

The model is probed after every move, before it can know the question. Each move changes the counts
in a way that follows from the counts alone. So a model that is only ever asked for them has no need
to keep what the boxes hold.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, cycle
from random import Random
from string import ascii_uppercase
from typing import Annotated, NamedTuple

from pydantic import Field, ValidationError

from worldprobe.config import Dataset, Split
from worldprobe.config.values import Count, Range
from worldprobe.data.sampling import distinct_draws
from worldprobe.data.tasks.base import Marked, Task, judged
from worldprobe.errors import Record, in_words
from worldprobe.formats.examples import PROMPT, Answer, Episode, Judged, Mark
from worldprobe.io.digests import digest
from worldprobe.worlds import Predicate

THINGS = ("ball", "book", "coin", "cup", "hat", "key", "map", "pen", "ring", "shoe")
NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
QUESTIONS = {"count": "Counts:", "contents": "Contents:"}
"""By the variant that asks it."""
GUESSED_FROM = 1000
"""So many stories show which answer is the best guess."""
_EMPTY = "nothing"
State = tuple[tuple[str, ...], ...]
"""The things in each box, in the order in which they came."""


class Options(Record, frozen=True):
    """A dataset's `options` for this task."""

    boxes: Annotated[Count, Field(ge=2, le=8)] = 3
    things: Annotated[Count, Field(le=len(THINGS))] = 4
    moves: Range[Annotated[Count, Field(le=100)]] = (1, 4)


class Move(NamedTuple):
    """One thing goes from a box to another, or all that the box holds if `thing` is None."""

    thing: str | None
    source: int
    target: int

    @property
    def sentence(self) -> str:
        source, target = ascii_uppercase[self.source], ascii_uppercase[self.target]
        if self.thing is None:
            return f"Pour {source} into {target}."
        return f"Move {self.thing} from {source} to {target}."


def after(state: State, move: Move) -> State:
    """The boxes after a move."""
    moved = tuple(thing for thing in state[move.source] if move.thing in (None, thing))
    boxes = [tuple(thing for thing in box if thing not in moved) for box in state]
    boxes[move.target] += moved
    return tuple(boxes)


class Story(NamedTuple):
    start: State
    moves: list[Move]

    @property
    def states(self) -> list[State]:
        """The start, and the boxes after each move."""
        return list(accumulate(self.moves, after, initial=self.start))


def _draw(rng: Random, options: Options) -> Story:
    places = {thing: rng.randrange(options.boxes) for thing in rng.sample(THINGS, options.things)}
    start = tuple(tuple(t for t in places if places[t] == box) for box in range(options.boxes))
    state, moves = start, []
    for _ in range(rng.randint(*options.moves)):
        source = rng.choice([box for box, things in enumerate(state) if things])
        target = rng.choice([box for box in range(options.boxes) if box != source])
        moves.append(Move(rng.choice([None, rng.choice(state[source])]), source, target))
        state = after(state, moves[-1])
    return Story(start, moves)


def _identity(story: Story) -> str:
    """Of the start and the first move, so that no split is probed on a text that another has."""
    return digest([list(map(sorted, story.start)), story.moves[0]])


def _told(state: State, variant: str = "contents") -> str:
    """The boxes in words, which is also the answer to a question."""
    said = (NUMBERS[len(box)] if variant == "count" else " ".join(box) or _EMPTY for box in state)
    return ", ".join(map(" ".join, zip(ascii_uppercase, said, strict=False))) + "."


def _read(answer: str) -> list[list[str]]:
    """Each box's letter and its sorted words, from an answer's first sentence. Digits count too."""
    same = {str(number): word for number, word in enumerate(NUMBERS)}
    parts = (re.findall(r"\w+", part) for part in answer.casefold().partition(".")[0].split(","))
    return sorted([*words[:1], *sorted(same.get(w, w) for w in words[1:])] for words in parts)


def _story(episode: Episode) -> Story:
    start, moves = json.loads(episode.problem)["story"]
    return Story(tuple(map(tuple, start)), [Move(*move) for move in moves])


class Boxes(Task[State]):
    """Tracking what boxes hold."""

    name = "boxes"
    summary = "A story moves things among boxes, and the model must say what the boxes then hold."
    variants = tuple(QUESTIONS)
    scores_answers = True
    predicates = (
        Predicate(
            "count",
            "class",
            lambda state: list(map(len, state)),
            slotted=True,
            gloss="how many things each box holds",
        ),
        Predicate("contents", "set", list, slotted=True, names=THINGS, gloss="what each box holds"),
    )

    def episodes(self, dataset: Dataset, split: Split) -> Iterator[Episode]:
        try:
            options = Options.model_validate(dataset.options)
        except ValidationError as error:
            raise in_words(error, "options") from None
        rng = Random("guess")
        ends = [_draw(rng, options).states[-1] for _ in range(GUESSED_FROM)]
        guesses = {
            v: Counter(_told(end, v) for end in ends).most_common(1)[0][0] for v in QUESTIONS
        }
        asked = cycle(dataset.variants or sorted(self.variants))
        size = "`options.boxes` or `options.things`"
        stories = distinct_draws(lambda rng: _draw(rng, options), _identity, dataset, split, size)
        for i, (variant, story) in enumerate(zip(asked, stories, strict=False)):
            opening = f"Start: {_told(story.start)}"
            texts = list(accumulate((f" {move.sentence}" for move in story.moves), initial=opening))
            yield Episode(
                episode=f"{split}-{i}",
                variant=variant,
                problem=json.dumps({"story": story, "guess": guesses[variant]}),
                instruction=dataset.instruction or "",
                prompt=f"{texts[-1]} {QUESTIONS[variant]}",
                separator="",
                answer=f" {_told(story.states[-1], variant)}",
                stop=".",
                marks=[Mark(PROMPT, len(text)) for text in texts[1:]],
                identity=_identity(story),
            )

    def start(self, episode: Episode) -> State:
        return _story(episode).start

    def states(self, episode: Episode) -> Iterator[Marked[State]]:
        story = _story(episode)
        sentences = [move.sentence for move in story.moves]
        for step, state in enumerate(story.states[1:]):
            yield Marked(step, state, history=sentences[: step + 1])

    def judge(self, episode: Episode, answer: Answer) -> Judged:
        """An answer must be right about every box. Chance is the success of the likeliest answer."""
        right, said = _read(episode.answer), _read(answer.answer)
        return judged(
            episode,
            answer,
            success=said == right,
            chance=float(_read(json.loads(episode.problem)["guess"]) == right),
            readable=[box[:1] for box in said] == [box[:1] for box in right],
        )

    def draw(self, episode: Episode, history: Sequence[str]) -> Sequence[Sequence[str]]:
        return [_told(_story(episode).states[len(history)]).rstrip(".").split(", ")]
