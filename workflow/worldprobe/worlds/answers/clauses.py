"""Cutting plain lines into clauses, and telling steps from talk."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from worldprobe.worlds.answers import words
from worldprobe.worlds.answers.markup import FENCE
from worldprobe.worlds.answers.masking import STOP, VERB, Masked, pattern

Kind = Literal["step", "aim", "prose", "order", "talk", "doubt", "stop"]
"""An aim is a step that someone needs to take. Prose has a verb of the world somewhere inside it,
and an order starts with what may be a verb that the world lacks."""

_MARKER = pattern(
    r"(?P<indent> *+)(?P<heading>#+ +)?(?P<bullet>(?:[-+•◦▪·\u2013—] *)+|\(?(?:[a-z]|[ivx]+)[.)] +)?"
    r"(?:(?P<word>(?:step|action|operation|@verb(?= #?\d+:)) #?)?[(\[#]?"
    r"(?P<number>\d{1,4})(?:\.\d+|[a-z]\b)?(?:[.):\],]+| [-\u2013—]|(?= +@verb)|(?(word)\b|(?!))) *)?"
)
_SEPARATOR = pattern(
    r"(?P<end>[.!](?!\d)|[;|{•…]|\Z)|(?P<question>\?)|(?P<label>[:=])|(?P<close>[)\]}])"
    r"|(?P<bracket>[(\[])|(?P<dash>[\u2013—]| --? | #|//|,? (?=(?:because|since|so that|which|where|as)\b)"
    r"|, (?=(?:so )?(?:\w+ing|now \w+ing|now at|you are)\b))"
    rf"|(?P<join>(?:,| (?=(?:and|then|so) )|(?<=\u01c2) )"
    rf"(?= ?(?:(?:{words.ADVERB}|{words.AGENT}|will|should),? ){{0,4}}(?:@verb|@stop))"
    r"|,(?= (?:and )?then ))|(?P<comma>,)"
)
_TRIMMED = pattern(r"[\s,]*+(.*[^\s,])?")
_JOINED_VERB = pattern(r"\A(@verb)[_-](?:(up|down|off|to)[_-])?")
_PLACE = pattern(r"(?:(?:while )?(?:at|in|from) (?:the )?)?@name")


@dataclass(frozen=True)
class Clause:
    body: Masked
    """The clause. A step's starts with its verb."""
    kind: Kind
    line: int
    depth: float
    """The deeper clauses that follow a clause belong to it, as in a nested list."""
    item: bool
    """Whether it stands in a list or in a code block."""
    number: int | None
    """The number of the item that it opens. A code block opens with 1."""
    record: int
    """Equal for the fields of one item or one JSON object."""
    label: str = ""
    """The text before the colon before it."""
    title: bool = False
    """Whether it is a heading, or stands before a colon."""
    gloss: bool = False
    """Whether it stands in brackets or after a dash."""
    firm: bool = False
    """Whether it is a step that is given as a plain order."""
    ordered: bool = False
    """Whether its sentence has a word such as "first" or "then"."""


def clauses(text: Masked) -> list[Clause]:
    return _with_arguments(list(_lines(text)))


def _lines(text: Masked) -> Iterator[Clause]:
    start = record = 0
    fenced = opens = False
    for index, line in enumerate(text.text.split("\n")):
        whole, start = text.part(start, start + len(line)), start + len(line) + 1
        if not line.strip():
            fenced = opens = line == FENCE
            record += 1
            continue
        marker = _MARKER.match(line)
        assert marker
        item = bool(marker["bullet"] or marker["number"])
        depth = 2 * len(marker["indent"]) + bool(marker["bullet"])
        if marker["heading"] or marker["word"]:
            depth = len(marker["heading"] or "") - 9 if marker["heading"] else -1
        number = int(marker["number"]) if marker["number"] else 1 if opens else None
        first = Clause(
            whole.part(marker.end()),
            "talk",
            index,
            depth,
            item or fenced or line.lstrip()[0] in "[{(",
            number,
            record + item,
            title=bool(marker["heading"]),
        )
        yield from _cut(first)
        record, opens = record + item + sum(map(line.count, ")]}")), False


def _cut(line: Clause) -> Iterator[Clause]:
    """The clauses of one line. `like` has all that is known of the next before it is read."""
    like, start = line, 0
    before: Clause | None = None
    dashed = False
    for separator in _SEPARATOR.finditer(line.body.text):
        if separator["comma"] and not dashed:
            continue
        trimmed = _TRIMMED.match(line.body.text, start, separator.start())
        start, how = separator.end(), separator.lastgroup
        clause = None
        if trimmed and trimmed[1] and any(map(str.isalnum, trimmed[1])):
            body = line.body.part(*trimmed.span(1))
            clause = _classify(replace(like, body=body, title=like.title or how == "label"), before)
            if how == "question" and clause.kind in ("step", "aim", "order"):
                clause = replace(clause, kind="prose" if VERB in body.text else "talk", firm=False)
            yield clause
            like = replace(like, number=None)
        before = clause if how == "join" else None
        if clause and how == "label":
            label = "" if clause.kind == "step" else clause.body.text
            like = replace(like, label=label, depth=like.depth + 0.01)
        elif clause and how in ("bracket", "dash"):
            dashed = dashed or (how == "dash" and not like.gloss)
            like = replace(like, gloss=True, depth=like.depth + 0.01, title=False)
        elif how == "close" or (how in ("end", "question") and clause) or dashed:
            record, dashed = like.record + (how == "close"), False
            like = replace(like, label="", gloss=False, depth=line.depth, record=record)


def _classify(clause: Clause, before: Clause | None) -> Clause:
    """`before` is the clause to which this one is joined by a comma or a conjunction."""
    text = clause.body.text
    lead = words.LEAD.match(text)
    assert lead
    rest = text[lead.end() :]
    ordered = bool(words.ORDER.search(text) or (before and before.ordered))
    kind: Kind
    if rest and not rest.strip(STOP):
        kind = "stop"
    elif rest.startswith(VERB):
        kind = "aim" if lead["aim"] or (before and before.kind == "aim") else "step"
        if before and (before.kind == "prose" or words.CONDITION.search(before.body.text)):
            kind = "prose"
        body = clause.body.part(lead.end()).replace(_JOINED_VERB, 1, " ", 2, " ")
        introduced = before and not before.firm and not _introduces(before.body.text)
        firm = kind == "step" and not lead["modal"] and not introduced
        return replace(clause, body=body, kind=kind, firm=firm, ordered=ordered)
    elif words.DOUBT.search(text):
        kind = "doubt"
    elif words.ANY_VERB.search(words.HARMLESS_VERB.sub("", text)) and not (
        clause.title and words.STEP_LABEL.fullmatch(text)
    ):
        kind = "prose"
    elif not rest or words.STATEMENT.search(rest):
        kind = "talk"
    else:
        kind = "order" if not clause.label or _labels_steps(clause.label) else "talk"
    return replace(clause, kind=kind, ordered=ordered)


def _introduces(text: str) -> bool:
    return bool(words.LEAD.fullmatch(text) or _PLACE.fullmatch(text))


def _labels_steps(label: str) -> bool:
    return bool(words.STEP_LABEL.fullmatch(label) or words.HEADER.search(label))


def _with_arguments(found: list[Clause]) -> list[Clause]:
    """Join each step with the fields and fragments that complete it."""
    kept: list[Clause] = []
    early: list[Clause] = []
    last = None
    fields = False
    for clause, following in zip(found, [*found[1:], None], strict=False):
        step = None if last is None else kept[last]
        text = clause.body.text
        if clause.kind in ("step", "aim"):
            for field in early:
                if field.record == clause.record:
                    clause = _extended(clause, field)
            early, last, fields = [], len(kept), False
            kept.append(clause)
        elif following and _is_place_of(clause, following):
            label = "" if " " in text else "at"
            early.append(replace(clause, label=label, record=following.record))
        elif step and last is not None and _completes(clause, step, fields, kept[-1] is step):
            kept[last], fields = _extended(step, clause), True
        elif words.ROLE.fullmatch(clause.label) and not clause.title:
            early.append(clause)
        else:
            kept.append(clause)
    return kept


def _is_place_of(clause: Clause, step: Clause) -> bool:
    """As in "At Box A, grab the key" and "Box A: grab the key"."""
    text = clause.body.text
    leads = step.kind == "step" and step.line == clause.line and (clause.title or " " in text)
    return leads and not clause.gloss and not clause.label and bool(_PLACE.fullmatch(text))


def _completes(clause: Clause, step: Clause, fields: bool, adjacent: bool) -> bool:
    """`fields` tells whether the step has been put together from several clauses so far."""
    text, near = clause.body.text, clause.record == step.record
    if clause.title or clause.kind == "stop":
        return False
    if near and (words.ROLE.fullmatch(clause.label) or (fields and clause.label == "steps")):
        return True
    bare = not step.body.text.strip(VERB)
    if bare and (near or clause.line == step.line):
        return " " not in text or bool(words.ARGUMENTS.fullmatch(text))
    beside = ((adjacent and clause.line == step.line) or (fields and near)) and not clause.label
    return beside and bool(words.ARGUMENTS.fullmatch(text) or (fields and near and " " not in text))


def _extended(step: Clause, field: Clause) -> Clause:
    if field.body.text.lower() in ("null", "none", "n/a"):
        return step
    label = {"source": "from", "destination": "to"}.get(field.label.lower(), field.label.lower())
    gap = f" {label} " if label in ("from", "to", "into", "at") else " "
    return replace(step, body=step.body.followed_by(gap, field.body), title=False)
