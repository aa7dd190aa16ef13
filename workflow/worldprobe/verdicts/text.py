"""The control `text`: what the last few words give away, to a reader that has no model.

It reads the words that end with the probed token, and those that end the prompt. As a control for
a candidate's own tokens, it also reads the words that end with each mention of the candidate.
Where the model has reasoned, it reads the whole trace so far, since that may spell a fact out.
"""

import re
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from worldprobe.probes.targets import Answers, Targets
from worldprobe.verdicts.trees import Trees
from worldprobe.worlds.relations import members
from worldprobe.worlds.text import WORD

REACHES = (1, 2, 4, 12)
"""How many words and punctuation marks the trees read. Few words are learnt from fewer examples."""
NEIGHBOURS = 3
"""So many words on each side of a candidate's name are read as its surroundings."""
PLACES = 128
"""So many words at the start of a trace are also known by their place, as a scratchpad's are."""
_TRACE = sys.maxsize
"""The reach of what is read from a whole trace."""
_TAIL = 300
"""The last words lie within so many characters."""
Window = tuple[str, ...]
Feature = tuple[int, Hashable]
"""The reach that a feature needs, and what it counts."""


class Words(NamedTuple):
    """The text around one state."""

    windows: Sequence[Window]
    """The last words before each place that the state is near."""
    mentions: Mapping[str, Sequence[Window]] = {}
    """For each entity, the last words up to each of its mentions."""
    trace: Sequence[str] = ()
    """All the words that the model has reasoned in so far, in their order."""


def words_of(text: str, names: Iterable[str] = ()) -> list[str]:
    """The words and marks of a text. Each of `names` counts as one word."""
    whole = [name for name in names if not WORD.fullmatch(name) and name in text]
    pattern = "|".join(map(re.escape, sorted(whole, key=len, reverse=True)))
    pieces = re.split(f"({pattern})", text) if whole else [text]
    words = (w for piece in pieces for w in ([piece] if piece in whole else WORD.findall(piece)))
    return list(map(sys.intern, words))  # many states share a word


def last_words(text: str, names: Iterable[str] = ()) -> Window:
    """The words and marks that end a text, the last first."""
    return tuple(reversed(words_of(text[-_TAIL:], names)[-REACHES[-1] :]))


def _of_trace(trace: Sequence[str]) -> list[Feature]:
    """Each word, and which word came last after each phrase, since a trace may correct itself."""
    latest = {
        tuple(trace[place - length : place]): word
        for place, word in enumerate(trace)
        for length in range(1, min(place, NEIGHBOURS) + 1)
    }
    counted = [*dict.fromkeys(trace), *latest.items(), *enumerate(trace[:PLACES])]
    return [(_TRACE, feature) for feature in counted]


def _plain(label: Hashable, window: Sequence[Hashable]) -> Iterator[Feature]:
    for distance, word in enumerate(window):
        yield distance + 1, (label, distance, word)
        yield REACHES[-1], (label, word)


def _of_state(texts: Sequence[Words], state: int) -> list[Feature]:
    windows = enumerate(texts[state].windows)
    last = [feature for w, window in windows for feature in _plain(w, window)]
    return last + _of_trace(texts[state].trace)


def _of_candidate(texts: Sequence[Words], state: int, name: str) -> list[Feature]:
    """Where the candidate's members stand in the text. Each is known by its place in the tuple."""
    places = {member: place for place, member in enumerate(members(name))}
    features: list[Feature] = [(1, name)]
    for w, window in enumerate(texts[state].windows):
        for distance in (d for d, word in enumerate(window) if word in places):
            who = w, places[window[distance]]
            features += [(distance + 1, (who, distance)), (REACHES[-1], who)]
            near = range(max(distance - NEIGHBOURS, 0), min(distance + NEIGHBOURS + 1, len(window)))
            features += [
                (max(d, distance) + 1, (who, d - distance, places.get(window[d], window[d])))
                for d in near
                if d != distance
            ]
    trace = texts[state].trace
    for member, place in places.items():
        mentioned = [i for i, word in enumerate(trace) if word == member]
        for i in mentioned:
            near = range(max(i - NEIGHBOURS, 0), min(i + NEIGHBOURS + 1, len(trace)))
            around = [(place, j - i, places.get(trace[j], trace[j])) for j in near]
            features += [(_TRACE, (i == mentioned[-1], *word)) for word in around]
        for m, window in enumerate(texts[state].mentions.get(member, ())):
            features += _plain(
                f"mention {m} of {place}", [places.get(word, word) for word in window]
            )
    return features


def _within(reach: int, feature: Feature) -> bool:
    return feature[0] <= reach


class TextControl:
    """Predicts any fact that has the same states and candidates as the one it was made for."""

    def __init__(self, targets: Targets, texts: Sequence[Words], with_mentions: bool) -> None:
        """`texts` has an item for each state."""
        texts = texts if with_mentions else [text._replace(mentions={}) for text in texts]
        self._reaches = [*REACHES, *([_TRACE] if any(text.trace for text in texts) else [])]
        self._trees = Trees(targets, partial(_of_state, texts), partial(_of_candidate, texts))

    def answers(self, targets: Targets) -> Answers:
        """The answers that the words suggest for the held-out states."""
        return self._trees.answers(targets, [partial(_within, reach) for reach in self._reaches])
