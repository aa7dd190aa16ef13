"""Text that remembers where it mentions entities, and the splitting of answers into sentences."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_LEAD = re.compile(
    r"(?:[\s\d*#>•()\"'`,-]|(?:you|i|and|then|first|next|now|finally|step)\b)*", re.IGNORECASE
)


class Mention(str):
    """A piece of a prompt that is the name of an entity."""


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


def sentences(text: str, names: Iterable[str], verbs: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each clause and its offset, without list markers. Nothing inside a name ends a clause."""
    masked = text
    for name in names:
        if not name.isalnum():
            masked = re.sub(re.escape(name), lambda m: "x" * len(m[0]), masked, flags=re.IGNORECASE)
    verb = "|".join(map(re.escape, verbs))
    ends = rf"[.;:!?\n]|(?:,|,? and|,? (?:and )?then) (?=(?:{verb})\b)|\Z"
    start = 0
    for end in re.finditer(ends, masked, flags=re.IGNORECASE):
        lead = _LEAD.match(masked, start, end.start())
        first = lead.end() if lead else start
        last = first + len(masked[first : end.start()].rstrip(" \t\r*`\"',"))
        if last > first:
            yield first, " ".join(text[first:last].split())
        start = end.end()


def plain(sentence: str) -> str:
    """A sentence without its case, spacing and full stop."""
    return " ".join(sentence.casefold().split()).rstrip(".!")
