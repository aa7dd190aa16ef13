"""Text that remembers where it mentions entities."""

import re
from collections.abc import Iterable
from typing import NamedTuple

WORD = re.compile(r"[^\W\u2e80-\U0002ffff]+|\S")
"""A word or a punctuation mark. Scripts without spaces are read sign by sign."""


class Mention(str):
    """A piece of a prompt that is the name of an entity."""


class Unread(str):
    """A sentence that stands in for an action because its meaning is not known."""


class Span(NamedTuple):
    name: str
    start: int
    end: int


def render(pieces: Iterable[str]) -> tuple[str, list[Span]]:
    """Join the pieces, and record the characters that each mention covers."""
    text = ""
    spans = []
    for piece in pieces:
        if isinstance(piece, Mention):
            spans.append(Span(str(piece), len(text), len(text) + len(piece)))
        text += piece
    return text, spans


def plain(sentence: str) -> str:
    """A sentence without its case, spacing and full stop."""
    return " ".join(sentence.casefold().split()).rstrip(".!")
