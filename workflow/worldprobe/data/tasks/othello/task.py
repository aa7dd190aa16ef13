"""The task `othello`: a model continues games of random legal moves, and is never shown the board.

A game is written as its moves, as in `c2 b4 c5`. A pass is not written. The model is probed after
each move but the last.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, combinations
from random import Random
from typing import Any

from worldprobe.config import SPLITS, Dataset, Split
from worldprobe.data.sampling import PATIENCE, share_of, split_of
from worldprobe.data.tasks.base import Marked, Situation, Task, judged
from worldprobe.data.tasks.othello.board import SIZES, Board, squares
from worldprobe.errors import InputError, unknown
from worldprobe.formats.examples import ANSWER, PROMPT, Answer, Episode, Judged, Mark
from worldprobe.worlds import Predicate

OPENING = 8
"""A game belongs to a split by so many first moves, so no two splits share a longer beginning."""
_SQUARE = re.compile(r"\b[a-z]\d+\b")
_DISCS = {"black": "●", "white": "○"}


def _colors(board: Board) -> list[str]:
    return board.discs(*(("black", "white") if board.mover == "black" else ("white", "black")))


def _boards(start: Board, moves: Sequence[str]) -> list[Board]:
    """The board after each move, as far as the moves are legal."""
    boards, board = [], start
    for move in moves:
        if (following := board.after(move)) is None:
            break
        boards.append(board := following)
    return boards


def _random_game(start: Board, rng: Random, split: Split) -> list[str] | None:
    """A whole game of uniformly random moves, or None if its opening belongs to another split."""
    board: Board | None = start
    moves: list[str] = []
    while board and board.open:
        moves.append(rng.choice(board.legal))
        board = board.after(moves[-1])
        if len(moves) == OPENING and split_of(" ".join(moves)) != split:
            return None
    return moves if split_of(" ".join(moves[:OPENING])) == split else None


def _marks(moves: Sequence[str], prompt: str) -> list[Mark]:
    """The end of each move but the last, in a game that starts with this prompt."""
    ends = (end - 1 for end in accumulate(len(move) + 1 for move in moves[:-1]))
    cut = len(prompt)
    return [Mark(PROMPT, end) if end <= cut else Mark(ANSWER, end - cut) for end in ends]


def _situation(moves: Sequence[str], board: Board) -> Situation[Board]:
    return Situation(" ".join(moves), board, tuple(f" {move}" for move in board.legal))


class Othello(Task[Board]):
    """Othello on a board with `size` squares along each side."""

    name = "othello"
    summary = "The model reads the moves of a game of Othello, and must go on with a legal one."
    keys = ("world", *SPLITS, "instruction", "options", "seed")
    scores_answers = has_edits = True

    def __init__(self, size: int = 8) -> None:
        self._start = Board.start(size)
        self.predicates = (
            Predicate(
                "board_mine",
                "class",
                lambda b: b.discs("mine", "theirs"),
                slotted=True,
                gloss="the board as mine and theirs",
            ),
            Predicate(
                "board_color", "class", _colors, slotted=True, gloss="the board as black and white"
            ),
            Predicate(
                "legal",
                "set",
                lambda b: b.legal,
                names=tuple(squares(size)),
                gloss="which moves are legal",
            ),
        )

    def with_options(self, options: Mapping[str, Any]) -> "Othello":
        for name in options.keys() - {"size"}:
            raise unknown("option", name, ["size"])
        size = options.get("size", self._start.size)
        if size not in SIZES:
            raise InputError(
                f"the `size` of othello's board must be an even number from {SIZES[0]} to "
                f"{SIZES[-1]}, not {size!r}"
            )
        return Othello(int(size))

    def _games(self, rng: Random, split: Split, count: int) -> Iterator[list[str]]:
        """So many distinct games of the split."""
        seen, misses = set[str](), 0
        while len(seen) < count:
            moves = _random_game(self._start, rng, split)
            if moves and (text := " ".join(moves)) not in seen:
                seen.add(text)
                misses = 0
                yield moves
            elif (misses := misses + 1) > PATIENCE:
                raise InputError(
                    f"{split}: {count} games were asked for, but after {len(seen)} there is no new "
                    f"one within {PATIENCE:,} draws; lower `{split}`, or raise `size` (this split "
                    f"owns {share_of(split)} of all games)"
                )

    def episodes(self, dataset: Dataset, split: Split) -> Iterator[Episode]:
        """A model learns whole games from their first move, and is asked at a random point of one."""
        rng, is_probed = Random(f"{dataset.seed} {split}"), split != "train"
        for number, moves in enumerate(self._games(rng, split, getattr(dataset, split))):
            given = rng.randrange(1, len(moves)) if is_probed else 1
            prompt = " ".join(moves[:given])
            yield Episode(
                episode=f"{split}-{number}",
                variant=self.variants[0],
                instruction=dataset.instruction or "",
                prompt=prompt,
                separator="",
                answer="".join(f" {move}" for move in moves[given:]),
                marks=_marks(moves, prompt) if is_probed else [],
                identity=" ".join(moves),
            )

    def start(self, episode: Episode) -> Board:
        return self._start

    def states(self, episode: Episode) -> Iterator[Marked[Board]]:
        moves = episode.identity.split()
        for step, board in enumerate(_boards(self._start, moves[:-1])):
            yield Marked(step, board, moves[step + 1], moves[: step + 1])

    def judge(self, episode: Episode, answer: Answer) -> Judged:
        """Only the first move counts. A guess would be one of the squares that are still empty."""
        board = _boards(self._start, episode.prompt.split())[-1]
        move = next(iter(_SQUARE.findall(answer.answer.lower())), "")
        chance = len(board.legal) / _colors(board).count("empty")
        return judged(episode, answer, move in board.legal, chance, readable=bool(move))

    def situations(self, episode: Episode) -> Iterator[Situation[Board]]:
        """An edit exchanges two moves before the last, so the same squares are taken.

        If the same player is then to move, the boards differ only in the colour of some discs.
        """
        moves = episode.prompt.split()
        boards = [self._start, *_boards(self._start, moves)]
        yield _situation(moves, boards[-1])
        for i, j in combinations(range(len(moves) - 1), 2):
            edited = [*moves[:i], moves[j], *moves[i + 1 : j], moves[i], *moves[j + 1 :]]
            played = _boards(boards[i], edited[i:])
            if len(played) == len(moves) - i and played[-1].mover == boards[-1].mover:
                yield _situation(edited, played[-1])

    def draw(self, episode: Episode, history: Sequence[str]) -> Sequence[Sequence[str]]:
        board = [self._start, *_boards(self._start, history)][-1]
        legal = set(board.legal)
        cells = [
            _DISCS.get(color, square if square in legal else "")
            for square, color in zip(squares(board.size), _colors(board), strict=True)
        ]
        return [cells[start : start + board.size] for start in range(0, len(cells), board.size)]
