"""The plain sentences of the report's first screen. Each function gives one, or "" if it has none."""

from collections.abc import Iterable, Sequence

import pandas as pd

from worldprobe.analysis import effects, verdicts
from worldprobe.analysis.reasoning import Course, courses
from worldprobe.analysis.rows import Row
from worldprobe.report.facts import SITES, Standing
from worldprobe.report.words import counted, listed

MOST_FACTS = 4
"""A sentence names so many facts of one kind, and counts the rest."""


def _listed(names: Iterable[str], last: str = "and") -> str:
    return listed(names, last, MOST_FACTS)


def _sentence(clauses: Iterable[str]) -> str:
    text = "; ".join(filter(None, clauses))
    return text and f"{text[0].upper()}{text[1:]}."


def holds(facts: Sequence[Standing]) -> str:
    """What the probes read better than every control, and in which layer."""

    def named(source: str, verdict: str) -> str:
        own = (f for f in facts if (f.source, f.verdict) == (source, verdict))
        return _listed(f"{fact.gloss} (layer {fact.layer})" for fact in own)

    def held_in(source: str) -> str:
        fully, partly = named(source, verdicts.HELD), named(source, verdicts.PARTLY)
        return ", and ".join(filter(None, [fully, partly and f"in part {partly}"]))

    state, entity, both = map(held_in, ("state", "entity", "both"))
    return _sentence(
        [
            f"its hidden state holds {state}"
            if state
            else "its hidden state is not shown to hold any fact",
            entity and f"the states at the entities' names hold {entity}",
            both and f"with the states at the entities' names it holds {both}",
        ]
    )


def lacks(facts: Sequence[Standing]) -> str:
    """What the probes look for in vain, and for how many facts they cannot tell."""
    missing = [fact for fact in facts if fact.verdict == verdicts.NOT_FOUND]
    decided = (verdicts.NOT_FOUND, verdicts.IMPLIED)
    unknown = [fact for fact in facts if not fact.is_held and fact.verdict not in decided]
    faintest = max((fact.sensitivity or 0 for fact in missing), default=0)
    guessed = sum(fact.verdict == verdicts.NO_ROOM for fact in unknown)
    cannot_tell = f"for {counted(len(unknown), 'fact')} this run cannot tell"
    if guessed:
        which = "the answer" if guessed == len(unknown) else f"{guessed} of them"
        cannot_tell += f", as {which} can be guessed without the model"
    not_found = (
        f"probes of that state do not find {_listed((fact.gloss for fact in missing), 'or')}, "
        f"but could miss a code with under {faintest}% of its variance"
    )
    return _sentence([not_found if missing else "", cannot_tell if unknown else ""])


def uses(facts: Sequence[Standing]) -> str:
    """What the interventions show."""

    def places(verdict: str, verb: str) -> str:
        own = (fact for fact in facts if fact.use == verdict)
        return _listed(f"{f.gloss} {verb} {SITES[f.use_site]} (layer {f.use_layer})" for f in own)

    if not any(fact.use for fact in facts):
        return (
            "None of its states was changed, so the run does not show which facts the model uses."
        )
    used, passing = places(effects.USED, "at"), places(effects.PASSES, "passes through")
    idle = _listed((fact.gloss for fact in facts if fact.use == effects.NO_EFFECT), "or")
    return _sentence(
        [
            f"changing a fact's own code shows that it uses {used}"
            if used
            else "no test shows that it uses a fact's own code",
            passing and f"copying or changing whole states shows that {passing}",
            idle and f"changing {idle} has no effect where tested",
        ]
    )


def _first_held(course: Course) -> str:
    if course.written is None:
        written = "it is not shown to be written"
    elif course.written == 0:
        written = "the prompt gives it away"
    else:
        order = "before" if course.is_held_before_written else "after"
        written = f"{order} it is written at {course.written}%"
    return f"{'in part ' * course.is_partly}{course.gloss} at {course.held}% ({written})"


def reasons(reasoning: pd.DataFrame) -> str:
    """From when in its traces the model holds each fact, and whether that is before it is written."""
    if not (found := list(courses(reasoning))):
        return ""
    if (reasoning["verdict"] == verdicts.TOO_FEW).all():
        return "Too few of its traces were finished to say what it holds along them."
    held = _listed(_first_held(course) for course in found if course.held is not None)
    written = [course for course in found if course.held is None and course.written]
    only_written = _listed(f"{course.gloss} (at {course.written}%)" for course in written)
    return _sentence(
        [
            f"along its reasoning it first holds {held}"
            if held
            else "along its reasoning no fact is shown to be held beyond what the words give away",
            only_written and f"it writes {only_written} without being shown to hold it first",
        ]
    )


def scope(model: Row, models: int, is_held_out: bool) -> str:
    """How many models the findings rest on, and how new the test problems are.

    Args:
        model: Its row of planning.csv, or only the columns that name it if it gives no answers.
        models: How many were made alike, from different seeds.
        is_held_out: Whether no test problem is in another split.
    """
    is_trained = model["adaptation"] in ("sft", "scratch")
    kind = "trained model" if is_trained else "model"
    count = f"one {kind}" if models == 1 else f"one of {models} {kind}s"
    cases = f"{model['split']} problems" if "split" in model else "test texts"
    if not is_held_out:
        return f"This is {count}, and some of its {cases} are not new."
    if not is_trained:
        return f"This is {count}, which the study did not train, and the {cases} are new to the probes."
    if pd.isna(seen := model.get("seen_structures")):
        return f"This is {count}, and its {cases} are new."
    if not seen:
        return f"This is {count}, and its {cases} are new in more than their names."
    renamed = f"{max(seen, 1):.0f}% are training problems with other names"
    return f"This is {count}; its {cases} are new, but {renamed}."
