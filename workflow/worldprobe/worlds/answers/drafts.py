"""Finding the plan among an answer's clauses: the last draft, without the talk around it."""

from dataclasses import replace
from itertools import takewhile

from worldprobe.worlds.answers import words
from worldprobe.worlds.answers.clauses import Clause

_STEPS = ("step", "aim")


def plan(clauses: list[Clause]) -> list[list[Clause]]:
    """The plan's steps, with every clause that may be a step and cannot be read.

    They come in parts. A new part starts where a list starts again, and may repeat the plan.
    """
    drafts: list[list[list[Clause]]] = [[[]]]
    top: Clause | None = None
    for clause in _until_stop(clauses):
        doubted = any(c.kind == "doubt" for c in drafts[-1][-1][-6:])
        restarts = clause.number == 1 and (
            top is None or (clause.depth <= top.depth and (top.number != 1 or _apart(top, clause)))
        )
        if _opens_draft(clause) or (restarts and doubted):
            drafts.append([[]])
            top = None
        elif restarts or (_is_title(clause) and words.REPEATED.search(clause.body.text)):
            drafts[-1].append([])
        if clause.number is not None and (top is None or clause.depth <= top.depth):
            top = clause
        if not _opens_draft(clause):
            drafts[-1][-1].append(clause)
    plans = (_without_talk(draft) for draft in reversed(drafts))
    return next(filter(None, plans), [])


def _apart(earlier: Clause, later: Clause) -> bool:
    """Markdown may number every item 1, so two such items are two lists only if text parts them."""
    return later.line - earlier.line > 2


def _is_title(clause: Clause) -> bool:
    return clause.title and clause.kind != "step"


def _opens_draft(clause: Clause) -> bool:
    text = clause.body.text
    if clause.kind == "step" or words.CONTINUED.search(text):
        return False
    if clause.kind == "doubt" and not words.FINAL.search(text):
        return bool(words.AFRESH.search(text))
    names_plan = words.HEADER.search(text) and (clause.title or len(text.split()) <= 2)
    return bool(words.AFRESH.search(text) or (names_plan and not text[0].isdigit()))


def _until_stop(clauses: list[Clause]) -> list[Clause]:
    """The clauses before the stop sentence, and those after it from where the plan is amended."""
    kept: list[Clause] = []
    last_step = max((i for i, c in enumerate(clauses) if c.kind in (*_STEPS, "prose")), default=-1)
    stopped = False
    for i, clause in enumerate(clauses):
        final = _opens_draft(clause) and words.FINAL.search(clause.body.text)
        if clause.kind == "stop":
            stopped = True
        elif (clause.kind == "doubt" or final) and i <= last_step:
            stopped = False
        if not stopped:
            kept.append(clause)
    return kept


def _without_talk(draft: list[list[Clause]]) -> list[list[Clause]]:
    steps = [clause for part in draft for clause in part if clause.kind in _STEPS]
    first = next((clause for clause in steps if clause.firm), None)
    parts = []
    for part in draft:
        listed = any(clause is first for clause in part)
        kept = []
        for i, clause in enumerate(part):
            if first and clause.line < first.line and _is_preamble(clause, first, listed):
                continue
            heads = _heads_steps(clause, part[i + 1 : i + 50])
            if clause.kind in _STEPS:
                kept.append(replace(clause, title=heads))
            elif not heads and _may_be_step(clause, bool(steps)):
                kept.append(clause)
        parts.append(kept)
    return [part for part in parts if part]


def _heads_steps(clause: Clause, following: list[Clause]) -> bool:
    """Whether steps stand under the clause, so that it may be only their summary."""
    under = takewhile(lambda c: c.depth > clause.depth, following)
    if clause.title and not clause.item:
        under = takewhile(lambda c: c.depth >= clause.depth, following)
    return any(c.kind in _STEPS and not c.gloss for c in under)


def _is_preamble(clause: Clause, first: Clause, listed: bool) -> bool:
    """Whether a clause before the first plain order only tells what is to come.

    `listed` is false if a list starts between the two.
    """
    if clause.kind == "order" and words.WORLDLY.search(clause.body.text) and not clause.item:
        return False
    if clause.item:
        return not listed
    if first.item:
        return True
    return (
        clause.kind != "step" and clause.kind != "order" and not (clause.ordered or first.ordered)
    )


def _may_be_step(clause: Clause, among_steps: bool) -> bool:
    if clause.kind != "order":
        return clause.kind != "talk"
    text, label = clause.body.text, clause.title and clause.number is None
    if words.WORLDLY.search(text):
        return not (label and " " not in text)
    return among_steps and not (label or clause.gloss or words.HEADER.search(text))
