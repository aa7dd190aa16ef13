"""The rule-based parser for one sentence. It never maps an unknown word to a known one.

An action that names the wrong container keeps that name, which makes it illegal.
"""

import re
from collections.abc import Iterable

from worldprobe.worlds.base import Problem
from worldprobe.worlds.replace.state import COLORS, OFFSETS, State
from worldprobe.worlds.text import Unread, plain

VERBS = {
    **dict.fromkeys(("move", "go", "walk"), "move"),
    **dict.fromkeys(("grab", "take", "pick"), "grab"),
    **dict.fromkeys(("put", "drop", "place"), "put"),
    "paint": "paint",
}
_NUMBERS = {"a": 1, "one": 1, "once": 1, "two": 2, "twice": 2, "three": 3, "four": 4, "five": 5}
_HOLDER = r"container|room|box|crate|basket|bucket"

# In these patterns a container is written <2> and an object [2], by their indexes.
_MOVE = re.compile(
    rf" (?:(?:to |towards? )?(?:the |your )?(?P<direction>{'|'.join(OFFSETS)})(?:wards?)?"
    rf"|(?:(?:in)?to )?(?:the )?(?:next|adjacent|adjoining|neighbou?ring) (?:{_HOLDER})(?: on)?"
    rf"|(?:for |by )?(?P<count>[1-9]\d?|{'|'.join(_NUMBERS)})(?: more)?"
    rf"(?: (?:step|time|position|place|{_HOLDER})s?)?"
    r"|(?:at|in) (?:the )?<(?P<either>\d+)>"
    r"|(?:from|out of) (?:the )?<(?P<origin>\d+)>|towards? (?:the )?<\d+>"
    r"|(?:(?:to|into|to reach|to get to) )?(?:the )?<(?P<place>\d+)>|back)(?= |$)"
)
_HANDLE = re.compile(
    r"(?: up| down| off| back)?(?: the| an?| one)?(?P<looks>(?: [^\s<[]+)*?) \[(?P<object>\d+)\]"
    r"(?: up| down| off| back)?(?P<rest>.*)"
)
_WHERE = re.compile(
    r" (?:(?:from|out of|in|into|inside|on|onto|at|to) )?(?:the |this |your |my )?"
    r"(?:<(?P<place>\d+)>|(?:nearby |current |same )?(?:container|room)|t?here|it"
    r"|hands?|inventory)(?= |$)"
)
_COLOR = re.compile(r" (?:(?:to|in|with) )?(?:the colou?r )?([a-z]+)(?: paint)?")


def understand(sentence: str, state: State, problem: Problem) -> list[str]:
    word, _, rest = sentence.casefold().partition(" ")
    verb = VERBS[word]
    if verb == "move" and rest in OFFSETS:  # even where something is called "left"
        return [f"move {rest}"]
    phrase = _indexed(f" {rest}", state)
    actions = _move(phrase, state) if verb == "move" else _handle(verb, phrase, state, problem)
    if actions is None:
        # A short phrase without any known name is a thing or a way that the world lacks.
        lacking = re.fullmatch(r"(?:up |down )?(?:the |an? )?([^\W\d]+(?: [^\W\d]+)?)", phrase[1:])
        if lacking and not re.match(r"(?:it|them|both|all|every\w*|the|to|back)\b", lacking[1]):
            return [f"{verb} {lacking[1]}"]
    return actions or [Unread(plain(sentence))]


def _indexed(phrase: str, state: State) -> str:
    """The phrase with indexes in place of names. Of two names that overlap, the longer counts."""
    marks = {name.casefold(): f"<{i}>" for i, name in enumerate(state.containers)}
    marks |= {name.casefold(): f"[{i}]" for i, name in enumerate(state.objects)}
    present: list[str] = sorted((name for name in marks if name in phrase), key=len, reverse=True)
    names = "|".join([*map(re.escape, present), r"[<\[]\d+[>\]]"])
    return re.sub(rf"(?<= )(?:{names})(?= |$)", lambda m: marks.get(m[0], "?"), phrase)


def _values(parts: Iterable[re.Match[str]], group: str) -> list[str]:
    return [part[group] for part in parts if part[group]]


def _move(phrase: str, state: State) -> list[str] | None:
    parts = list(_MOVE.finditer(phrase))
    directions, counts = _values(parts, "direction"), _values(parts, "count")
    *origins, target = [*_values(parts, "origin"), *(_values(parts, "place") or [""])]
    if _MOVE.sub("", phrase) or len(directions) > 1 or len(counts) > 1:
        return None
    if target and not directions:
        ways = state.grid.directions
        directions = [way for way in ways if state.grid.neighbour(state.agent, way) == int(target)]
    if not directions:
        return None
    action = f"move {directions[0]}"
    count = (_NUMBERS.get(counts[0]) or int(counts[0])) if counts else 1
    for origin in origins:
        if origin and int(origin) != state.agent:
            return [f"{action} from {state.containers[int(origin)]}"]
    down, across = OFFSETS[directions[0]]
    # "At Box A" may tell where the move starts, or where it ends.
    away = (int(place) for place in _values(parts, "either") if int(place) != state.agent)
    for end in (*away, *([int(target)] if target else [])):
        if state.grid.offset(state.agent, end) != (down * count, across * count):
            return [*[action] * (count - 1), f"{action} to {state.containers[end]}"]
    return [action] * count


def _handle(verb: str, phrase: str, state: State, problem: Problem) -> list[str] | None:
    if not (match := _HANDLE.fullmatch(phrase)):
        return None
    name, places = state.objects[int(match["object"])], list(_WHERE.finditer(match["rest"]))
    rest = _WHERE.sub("", match["rest"])
    if verb == "paint" and (color := _COLOR.fullmatch(rest)):
        rest = f" {color[1]}"
    elif rest or verb == "paint":
        return None
    looks = [problem.get(key, {}).get(name, "") for key in ("modifiers", "colors")]
    own = {*" ".join(looks).casefold().split(), *(COLORS if "goal_colors" in problem else ())}
    if foreign := [word for word in match["looks"].split() if word not in own]:
        return [f"{verb} {' '.join(foreign)} {name}{rest}"] if len(foreign) == 1 else None
    for place in _values(places, "place"):
        if int(place) != state.agent:
            return [f"{verb} {name}{rest} at {state.containers[int(place)]}"]
    if verb == "put" and re.search(r" (?:in|into) (?:\w+ )?(?:hand|inventory)", match["rest"]):
        return None
    return [f"{verb} {name}{rest}"]
