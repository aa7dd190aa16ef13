"""Hiding a world's own words, so that the grammar sees only what kind of word each one is."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

# These are letters, so a masked word is still a word to a regular expression.
NAME, VERB, INFLECTED, STOP = MASKS = "\u01c2", "\u01c1", "\u01c0", "\u01c3"
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|n)")

Piece = str | tuple[int, int]
"""New text, or a span of the old text to keep."""


def pattern(source: str) -> re.Pattern[str]:
    """A regular expression in which @name, @verb, @inflected and @stop are masked words."""
    for word, letter in zip(("name", "verb", "inflected", "stop"), MASKS, strict=True):
        source = source.replace(f"@{word}", f"(?:(?<!{letter}){letter}++)")
    return re.compile(source, re.IGNORECASE | re.MULTILINE)


class Masked(NamedTuple):
    """Rewritten text that knows where each of its characters stood in the answer."""

    text: str
    origins: Sequence[int]
    """For each character its offset in `answer`, or -1 if it was added."""
    answer: str

    def join(self, pieces: Iterable[Piece]) -> "Masked":
        texts: list[str] = []
        origins: list[int] = []
        for piece in pieces:
            added = isinstance(piece, str)
            texts.append(piece if isinstance(piece, str) else self.text[slice(*piece)])
            origins += [-1] * len(piece) if added else self.origins[slice(*piece)]
        return Masked("".join(texts), origins, self.answer)

    def rewrite(
        self, old: re.Pattern[str], new: Callable[[re.Match[str]], Iterable[Piece]]
    ) -> "Masked":
        pieces: list[Piece] = []
        end = 0
        for match in old.finditer(self.text):
            pieces += [(end, match.start()), *new(match)]
            end = match.end()
        return self.join([*pieces, (end, len(self.text))]) if pieces else self

    def replace(self, old: re.Pattern[str], *new: str | int) -> "Masked":
        """Put the given texts and the groups with the given numbers in place of each match."""
        return self.rewrite(old, lambda m: (p if isinstance(p, str) else m.span(p) for p in new))

    def part(self, start: int, end: int | None = None) -> "Masked":
        return Masked(self.text[start:end], self.origins[start:end], self.answer)

    def followed_by(self, gap: str, other: "Masked") -> "Masked":
        origins = [*self.origins, *[-1] * len(gap), *other.origins]
        return Masked(self.text + gap + other.text, origins, self.answer)

    def words(self) -> str:
        """The text with the masked words put back."""
        letters = zip(self.text, self.origins, strict=True)
        return " ".join("".join(self.answer[i] if c in MASKS else c for c, i in letters).split())


def mask(answer: str, phrases: Iterable[str], verbs: Iterable[str], stop: str) -> Masked:
    """Mask names, verbs and the stop sentence. A phrase that starts with a verb keeps that verb."""
    kinds = {phrase.lower(): NAME for phrase in phrases if not phrase.isdigit()}
    verbs = {verb.lower() for verb in verbs}
    for verb in verbs:
        for stem in (verb, verb.removesuffix("e"), verb + verb[-1]):
            for ending in ("s", "es", "ed", "ing"):
                kinds.setdefault(stem + ending, INFLECTED)
    kinds |= dict.fromkeys(verbs, VERB) | {stop.lower().rstrip(".!"): STOP}
    text = _unescaped(answer)
    lowered = "".join(c.lower() if len(c.lower()) == 1 else c for c in text.text)
    present = sorted((word for word in kinds if word and word in lowered), key=len, reverse=True)
    letters = ["?" if letter in MASKS else letter for letter in text.text]
    words = rf"(?<![^\W_])(?:{'|'.join(map(re.escape, present))})(?![^\W_])"
    for match in re.finditer(words, lowered) if present else ():
        first, _, rest = match[0].partition(" ")
        hidden = kinds[match[0]] * len(match[0])
        if rest and first in verbs and hidden[0] == NAME:
            hidden = f"{VERB * len(first)} {NAME * len(rest)}"
        letters[match.start() : match.end()] = hidden
    return text._replace(text="".join(letters))


def _unescaped(answer: str) -> Masked:
    """JSON's escapes become one character each, so that a name is found whichever way it is spelt."""
    # GPT-OSS's answer has no gap after its reasoning, once the special tokens are removed.
    letters, dropped = list(answer.replace("assistantfinal", "</think>      ")), set[int]()
    for escape in _ESCAPE.finditer(answer):
        letter = chr(int(escape[1], 16)) if escape[1] else ";"
        letters[escape.start()] = letter if letter.isprintable() else " "
        dropped.update(range(escape.start() + 1, escape.end()))
    origins = [i for i in range(len(answer)) if i not in dropped]
    return Masked("".join(letters[i] for i in origins), origins, "".join(letters))
