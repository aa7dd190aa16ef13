"""Cutting plain lines into clauses, and telling steps from talk."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from worldprobe.worlds.answers import words
from worldprobe.worlds.answers.markup import FENCE
from worldprobe.worlds.answers.masking import INFLECTED, STOP, VERB, Masked, pattern

Kind = Literal["step", "aim", "prose", "order", "talk", "doubt", "stop"]
"""An aim is a step that someone needs to take. Prose has a verb of the world somewhere inside it,
and an order starts with what may be a verb that the world lacks."""
STEPS = ("step", "aim")

_MARKER = pattern(
    r"(?P<indent> *+)(?P<heading>#+ +)?(?P<bullet>(?:[-+•◦▪·\u2013—] *)+|\(?(?:[a-z]|[ivx]+)[.)] +)?"
    r"(?:(?P<word>(?:step|action|operation|@verb(?= #?\d+:)) #?)?[(\[#]?"
    r"(?P<number>\d{1,4})(?:\.\d+|[a-z]\b)?(?:[.):\],]+| [-\u2013—]|(?= +@verb)|(?(word)\b|(?!))) *)?"
)
_SEPARATOR = pattern(
    r"(?P<end>[.!](?!\d)|[;|{•…]|(?:, (?:and|then) ?)?\Z)|(?P<question>\?)|(?P<label>[:=])"
    r"|(?P<close>[)\]}])|(?P<bracket>[(\[])|(?P<dash>[\u2013—]| --? | #|//"
    r"|,? (?=(?:because|since|so that|which|where|(?<!well )as(?! well))\b)"
    r"|, (?=(?:so )?(?:\w+ing|now \w+ing|now at|you are)\b))"
    rf"|(?P<join>(?:,| (?=(?:and|then|so) )|(?<=\u01c2) )"
    rf"(?= ?(?:(?:{words.ADVERB}|{words.AGENT}(?:.re| are)?|will|should),? ){{0,4}}(?:@verb|@stop))"
    r"|,(?= (?:and )?then ))|(?P<comma>,)"
)
_TRIMMED = pattern(r"[\s,]*+(.*[^\s,])?")
_JOINED_VERB = pattern(r"\A(@verb)[_-](?:(up|down|off|to)[_-])?")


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
    block: int
    """Equal for the items of one list."""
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
    kept: list[Clause] = []
    for clause in _lines(text):
        if kept and kept[-1].kind in STEPS and _completes(clause, kept[-1]):
            kept[-1] = replace(kept[-1], body=kept[-1].body.followed_by(" ", clause.body))
        else:
            kept.append(clause)
    return kept


def _completes(clause: Clause, step: Clause) -> bool:
    """As in "Go right (twice)" and "Put the key -> Box A"."""
    text, apart = clause.body.text, clause.line - step.line
    wrapped = apart == 1 and re.match(f"{words.PREPOSITION} ", text)
    beside = (not apart or wrapped) and not (clause.title or clause.label)
    return bool(beside and words.ADDITION.fullmatch(text))


def _lines(text: Masked) -> Iterator[Clause]:
    start = block = 0
    fenced = opens = False
    for index, line in enumerate(text.text.split("\n")):
        whole, start = text.part(start, start + len(line)), start + len(line) + 1
        if not line.strip():
            fenced = opens = line == FENCE
            block += opens
            continue
        marker = _MARKER.match(line)
        assert marker
        item = bool(marker["bullet"] or marker["number"] or fenced or line.lstrip()[0] in "[{(")
        block += not (item or marker["indent"])
        depth = 2 * len(marker["indent"]) + bool(marker["bullet"])
        if marker["heading"] or marker["word"]:
            depth = len(marker["heading"] or "") - 9 if marker["heading"] else -1
        number = int(marker["number"]) if marker["number"] else 1 if opens else None
        body, title = whole.part(marker.end()), bool(marker["heading"])
        yield from _cut(Clause(body, "talk", index, depth, item, number, block, title=title))
        opens = False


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
            like, dashed = replace(like, label="", gloss=False, depth=line.depth), False


def _classify(clause: Clause, before: Clause | None) -> Clause:
    """`before` is the clause to which this one is joined by a comma or a conjunction."""
    text = clause.body.text
    lead = words.LEAD.match(text)
    assert lead
    rest = text[lead.end() :]
    ordered = bool(words.ORDER.search(text) or (before and before.ordered))
    kind: Kind
    if rest and not rest.strip(STOP):
        kind = "talk" if clause.gloss or not _may_order(clause.label) else "stop"
    elif rest.startswith(VERB):
        aim = lead["aim"] or words.AIM_LABEL.fullmatch(clause.label)
        kind = "aim" if aim or (before and before.kind == "aim") else "step"
        if before and (before.kind == "prose" or words.CONDITION.search(before.body.text)):
            kind = "prose"
        body = clause.body.part(lead.end()).replace(_JOINED_VERB, 1, " ", 2, " ")
        introduced = before and not before.firm and not words.LEAD.fullmatch(before.body.text)
        firm = kind == "step" and not lead["modal"] and not introduced
        return replace(clause, body=body, kind=kind, firm=firm, ordered=ordered)
    elif words.DOUBT.search(text):
        kind = "doubt"
    elif _explains(clause):
        kind = "talk"
    elif words.ANY_VERB.search(words.HARMLESS_VERB.sub("", text)) and not (
        clause.title and words.STEP_LABEL.fullmatch(text)
    ):
        kind = "prose"
    else:
        tells = not rest or words.STATEMENT.search(rest) or words.BEING.search(text)
        kind = "order" if not tells and _may_order(clause.label) else "talk"
    return replace(clause, kind=kind, ordered=ordered)


def _explains(clause: Clause) -> bool:
    """As in "This takes you there", "(so that you can put it down)" and "- picks up the key"."""
    text = clause.body.text
    describes = text[0] == INFLECTED and clause.body.words().split()[0].endswith("s")
    tells = words.EFFECT.match(text) or (clause.gloss and (describes or words.PURPOSE.match(text)))
    return bool(tells) and not words.FURTHER.search(text)


def _may_order(label: str) -> bool:
    """Whether a step may stand after this label."""
    return bool(not label or words.STEP_LABEL.fullmatch(label) or words.HEADER.search(label))
