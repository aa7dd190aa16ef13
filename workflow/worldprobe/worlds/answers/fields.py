"""Steps that are given in fields: calls, tuples, JSON, YAML, XML and the rows of a table.

Each becomes one sentence, of its action and those fields that are arguments.
"""

import re
from collections.abc import Iterator

from worldprobe.worlds.answers import words
from worldprobe.worlds.answers.masking import STOP, VERB, Masked, Piece, pattern

Span = tuple[int, int]
Fields = list[tuple[Span, Span]]
"""Where each key and its value stand."""

STRING = r'"(?:[^"\\]|\\.)*+"'
_LIST = r"\[[^][]*+\]"
_CALL = pattern(
    r"(?:\b\w+\.)?(@verb[\w-]*+)\(([^()\n]*)\)"
    rf"|[\[(]\s*[\"'](@verb(?:[ _-]\w+)?)[\"'],([^][(){{}}{VERB}{STOP}]*)[\])]"
)
_DASH = re.compile(r" *(?:- |[\u2013—])")
_VALUE = pattern(r"(?:\w+ ?[=:] ?)?([^][,\"'\s][^][,\"'\n]*)")
_INNER = pattern(r"[\"']?\b(\w++)[\"']?\s*+:\s*+\{([^{}]*+)\}")
_RECORD = pattern(
    r"\{[^{}]*+\}|<[\w-]++ [^<>=]*+=[^<>]*+>|<(\w++)>(?:\s*+<(\w++)>[^<>]*+</\2>){2,}+\s*+</\1>"
    rf"|\b{words.ACTION}: [^\n,;]++(?:[\s,;-]++(?:action )?{words.ROLE}: (?:{_LIST}|[^\n,;]++))++"
)
_FIELD = pattern(
    rf"(?:<(?P<tag>\w++)>(?=[^<>]*+</)|\b(?P<key>\w++)[\"']? *+[:=])\s*+"
    rf"(?P<value>{STRING}|'[^'\n]*+'|{_LIST}|[^,;<>}}\n]*+)"
)
_TAG_VERB = pattern(r"\A<(@verb[\w-]*) ")
_TABLE = pattern(r"^([^|\n]*+\|.*)\n[ |:]*+-[ |:-]*+\n((?:[^|\n]*+\|.*\n?)+)")
_CELL = re.compile(r"(?:^ *\||\||^) *+((?: *+[^|\n ])*+)")
_LINE = re.compile(r".+")
_STARTS_STEP = pattern(r"\W*+(?:\w++\W++)??@verb")
_PREPOSITIONS = {"source": "from", "destination": "to", "location": "at", "position": "at"}


def as_sentences(text: Masked) -> Masked:
    text = text.rewrite(_CALL, _call).rewrite(_TABLE, _table)
    return text.rewrite(_INNER, _inner).rewrite(_RECORD, _record)


def _values(text: str, span: Span) -> list[Span]:
    return [value.span(1) for value in _VALUE.finditer(text, *span) if value[1][-1] != "="]


def _call(call: re.Match[str]) -> Iterator[Piece]:
    """`put(key, into="Box A")` and `["put", "key", "Box A"]` become `put key Box A;`."""
    verb = 1 if call[1] else 3
    yield call.span(verb)
    for value in _values(call.string, call.span(verb + 1)):
        yield from (" ", value)
    yield "" if _DASH.match(call.string, call.end()) else ";"


def _inner(inner: re.Match[str]) -> Iterator[Piece]:
    """An object of arguments joins the object around it, and one that holds no step is dropped."""
    if words.ARGUMENT_KEY.fullmatch(inner[1]):
        yield inner.span(2)
    elif inner[1][0] == VERB:
        yield from ('"action": "', inner.span(1), '", ', inner.span(2))
    elif VERB in inner[2] or words.ACTION_KEY.search(inner[2]):
        yield inner.span()


def _record(record: re.Match[str]) -> Iterator[Piece]:
    text = record.string
    fields = [
        (field.span("tag" if field["tag"] else "key"), field.span("value"))
        for field in _FIELD.finditer(text, *record.span())
    ]
    if tag := _TAG_VERB.match(record[0]):
        fields.insert(0, ((record.start() + 1, record.start() + tag.end(1)), (0, 0)))
    keys = [text[slice(*key)] for key, _ in fields]
    named = [i for i, key in enumerate(keys) if words.ACTION_KEY.fullmatch(key) or key[0] == VERB]
    named = [i for i in named if not text[slice(*fields[i][1])].strip("\"' ").isdigit()]
    steps = [i for i, (_, value) in enumerate(fields) if _STARTS_STEP.match(text, *value)]
    # An object that holds a list of steps, or one key twice, is a plan and not a step.
    if not named or len({*keys}) < len(keys) or any(text[fields[i][1][0]] == "[" for i in steps):
        yield record.span()
    else:
        action = min(named, key=lambda i: (i not in steps, keys[i].lower() in ("step", "name")))
        yield from (*_sentence(text, fields, action), ";")


def _table(table: re.Match[str]) -> Iterator[Piece]:
    """Each row becomes an item. The action is in the column with the most steps."""
    text = table.string
    heads, *rows = (
        [(line.start() + c.start(1), line.start() + c.end(1)) for c in _CELL.finditer(line[0])]
        for group in (1, 2)
        for line in _LINE.finditer(text, *table.span(group))
    )
    steps = [0] * len(heads)
    for row in rows:
        for i, cell in enumerate(row[: len(heads)]):
            steps[i] += bool(_STARTS_STEP.match(text, *cell))
    named = [i for i, head in enumerate(heads) if steps[i] and words.ACTION_KEY.search(text, *head)]
    action = max(named or range(len(heads)), key=steps.__getitem__)
    for row in rows if any(steps) else ():
        if action < len(row):
            yield from ("- ", *_sentence(text, list(zip(heads, row, strict=False)), action), "\n")


def _sentence(text: str, fields: Fields, action: int) -> Iterator[Piece]:
    key, value = fields[action]
    yield from (key, " ", value) if text[key[0] : key[0] + 1] == VERB else (value,)
    for i, (key, value) in enumerate(fields):
        label = text[slice(*key)].lower()
        if i == action or words.STATE_KEY.search(label):
            continue
        link = label if re.fullmatch(words.PREPOSITION, label) else _PREPOSITIONS.get(label, "")
        for span in _values(text, value):
            said = text[slice(*span)].strip()
            if said.isdigit() and not link:
                if i > action and said != "1" and not words.INDEX_KEY.search(label):
                    yield from (" ", span, " times")
            elif words.ARGUMENTS.fullmatch(said) or (
                re.fullmatch(words.ROLE, label) and not words.NO_VALUE.fullmatch(said)
            ):
                yield from (f" {link} " if link else " ", span)
