"""Finding the plan among an answer's clauses: the last draft, without the talk around it."""

from dataclasses import replace
from itertools import takewhile

from worldprobe.worlds.answers import words
from worldprobe.worlds.answers.clauses import STEPS, Clause
from worldprobe.worlds.answers.masking import INFLECTED


def plan(clauses: list[Clause]) -> list[list[Clause]]:
    """The plan's steps, with every clause that may be a step and cannot be read.

    They come in parts. A new part starts where a list starts again, and may repeat the plan.
    A step is marked as a title if it may be only a summary of the steps under it.
    """
    drafts: list[list[list[Clause]]] = [[[]]]
    top: Clause | None = None
    begun = False
    for clause in _until_stop(clauses):
        part = drafts[-1][-1]
        doubts = [c for c in part[-6:] if c.kind == "doubt"]
        restarts = clause.number == 1 and (
            top is None or (clause.depth <= top.depth and (top.number != 1 or _apart(top, clause)))
        )
        goes_on = part and _is_title(part[-1]) and words.CONTINUED.search(part[-1].body.text)
        opens = _opens_draft(clause, begun)
        begun = begun or clause.firm
        if opens or (restarts and doubts and not any(map(_spoils_next, doubts))):
            drafts.append([[]])
            top = None
        elif (restarts and not goes_on) or (
            _is_title(clause) and words.REPEATED.search(clause.body.text)
        ):
            drafts[-1].append([])
        if clause.number is not None and (top is None or clause.depth <= top.depth):
            top = clause
        if not opens:
            drafts[-1][-1].append(clause)
    plans = (_without_talk(draft) for draft in reversed(drafts))
    return next(filter(None, plans), [])


def _apart(earlier: Clause, later: Clause) -> bool:
    """Markdown may number every item 1, so two such items are two lists only if text parts them."""
    return later.line - earlier.line > 2


def _is_title(clause: Clause) -> bool:
    return clause.title and clause.kind != "step"


def _spoils_next(clause: Clause) -> bool:
    """Whether the steps after a clause are not simply the plan: a second way, a loop, a warning."""
    text = clause.body.text
    warns = clause.title and words.RETRACTION.search(text)
    return clause.kind == "doubt" and bool(warns or words.BRANCH.search(text))


def _opens_draft(clause: Clause, begun: bool) -> bool:
    """Once the plan has begun, a title such as "Steps for the key" opens only a part of it."""
    text = clause.body.text
    if clause.kind == "step" or words.CONTINUED.search(text) or words.BRANCH.search(text):
        return False
    if clause.kind == "doubt" and not words.FINAL.search(text):
        return bool(words.AFRESH.search(text))
    if begun and words.WORLDLY.search(text) and not words.FINAL.search(text):
        return False
    names_plan = words.HEADER.search(text) and (clause.title or len(text.split()) <= 2)
    return bool(words.AFRESH.search(text) or (names_plan and not text[0].isdigit()))


def _until_stop(clauses: list[Clause]) -> list[Clause]:
    """The clauses before the stop sentence, and those after it from where the plan is amended."""
    kept: list[Clause] = []
    last_step = max((i for i, c in enumerate(clauses) if c.kind in (*STEPS, "prose")), default=-1)
    stopped = begun = False
    for i, clause in enumerate(clauses):
        text, begun = clause.body.text, begun or clause.firm
        if begun and words.NEXT_TASK.fullmatch(text) and not clause.item:
            break
        final = _opens_draft(clause, begun) and words.FINAL.search(text)
        amends = (clause.kind == "doubt" or final) and i <= last_step
        if clause.kind == "stop":
            stopped = True
        elif amends or (clause.kind == "doubt" and words.RETRACTION.search(text)):
            stopped = False
        if not stopped:
            kept.append(clause)
    return kept


def _without_talk(draft: list[list[Clause]]) -> list[list[Clause]]:
    whole = [clause for part in draft for clause in part]
    steps = [clause for clause in whole if clause.kind in STEPS]
    first = next((clause for clause in steps if clause.firm), None)
    parts, done = [], 0
    for part in draft:
        listed = any(clause is first for clause in part)
        lists = {(c.block, c.depth) for c in part if c.firm and c.item}
        kept = []
        for i, clause in enumerate(part):
            before = first and clause.line < first.line
            early = first and before and _is_preamble(clause, first, listed)
            heads = _heads_steps(clause, whole[done + i + 1 : done + i + 50])
            opens_item = clause.item and (i == 0 or part[i - 1].line < clause.line)
            if _spoils_next(clause) and (clause.title or not early):
                kept.append(replace(clause, title=False))
            elif clause.kind in STEPS and not early:
                kept.append(replace(clause, title=heads, kind="aim" if before else clause.kind))
            elif not (early or heads) and _may_be_step(
                clause, bool(steps), opens_item and (clause.block, clause.depth) in lists
            ):
                kept.append(replace(clause, title=False))
        parts.append(kept)
        done += len(part)
    return [part for part in parts if part]


def _heads_steps(clause: Clause, following: list[Clause]) -> bool:
    """Whether steps stand under the clause, so that it may be only their summary."""
    under = takewhile(lambda c: c.depth > clause.depth, following)
    if clause.title and not clause.item:
        under = takewhile(lambda c: c.depth >= clause.depth, following)
    return any(c.kind in STEPS and not c.gloss for c in under)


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


def _may_be_step(clause: Clause, among_steps: bool, in_their_list: bool) -> bool:
    text, label = clause.body.text, clause.title and clause.number is None
    if clause.kind == "talk":
        # An item of the plan's own list that speaks of the world must plainly be a fact.
        fact = words.FACT.search(text) and INFLECTED not in text
        plain = clause.title or fact or words.BEING.search(text)
        return in_their_list and not plain and bool(words.WORLDLY.search(text))
    if clause.kind != "order":
        return True
    if words.WORLDLY.search(text):
        return not (label and " " not in text)
    return among_steps and not (label or clause.gloss or words.HEADER.search(text))
