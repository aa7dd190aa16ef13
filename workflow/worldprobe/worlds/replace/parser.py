"""The rule-based parser for one sentence. It never maps an unknown word to a known one."""

import re
from collections.abc import Sequence

from worldprobe.worlds.base import Problem
from worldprobe.worlds.replace.state import COLORS

VERBS = {
    **dict.fromkeys(("move", "go", "walk"), "move"),
    **dict.fromkeys(("grab", "take", "pick"), "grab"),
    **dict.fromkeys(("put", "drop", "place"), "put"),
    "paint": "paint",
}
_NUMBERS = {"a": 1, "one": 1, "once": 1, "two": 2, "twice": 2, "three": 3, "four": 4, "five": 5}
_COUNT = rf"(?:for |by )?([1-9]\d?|{'|'.join(_NUMBERS)})(?: steps?| times?)?"
_MOVE = re.compile(rf"(?:{_COUNT} )?(?:to |towards )?(?:the )?([a-z]+)(?: {_COUNT})?(?: to .+)?")
_BEFORE = re.compile(r"(?:up |down )?(?:the |an? )?")
_AFTER = re.compile(r"(?: (?:from|out of|in|into|inside|on|at) .+)?")


def understand(sentence: str, objects: Sequence[str], problem: Problem) -> list[str]:
    word, _, rest = sentence.casefold().partition(" ")
    verb = VERBS[word]
    if verb == "move":
        if not (match := _MOVE.fullmatch(rest)):
            return [f"move {rest}"]
        count = match[1] or match[3] or "1"
        return [f"move {match[2]}"] * (_NUMBERS.get(count) or int(count))
    color = ""
    if verb == "paint":
        rest, _, color = rest.rpartition(" ")
        rest = re.sub(r" (?:to|in)$", "", rest)
    return [f"{verb} {_object(rest, objects, problem)} {color}".rstrip()]


def _object(phrase: str, objects: Sequence[str], problem: Problem) -> str:
    """The object that the phrase names, with or without its own adjectives; else the phrase."""
    for name in sorted(objects, key=len, reverse=True):
        for found in re.finditer(re.escape(name.casefold()), phrase):
            looks = (problem.get(key, {}).get(name, "") for key in ("modifiers", "colors"))
            own = {*" ".join(looks).casefold().split(), *COLORS * ("goal_colors" in problem)}
            before = " ".join(w for w in phrase[: found.start()].split(" ") if w not in own)
            if _BEFORE.fullmatch(before) and _AFTER.fullmatch(phrase, found.end()):
                return name
    return phrase
