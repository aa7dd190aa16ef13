"""The predicates that follow from a domain: its facts, the goal, and what is best to do."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import cycle, islice, product
from math import inf, prod
from random import Random
from typing import Any

from worldprobe.worlds.base import BeyondLimit, Predicate
from worldprobe.worlds.pddl import search
from worldprobe.worlds.pddl.domain import Domain
from worldprobe.worlds.pddl.formulas import Atom, literals, reads
from worldprobe.worlds.pddl.grounding import Setting, by_predicate
from worldprobe.worlds.pddl.state import State
from worldprobe.worlds.pddl.templates import Templates
from worldprobe.worlds.pddl.wording import names
from worldprobe.worlds.relations import related

ARGUMENTS = "arguments"
"""The candidates of the predicates about actions: every tuple that some action takes."""
MAX_FALSE_STATICS = 200
"""A static relation's candidates are its true tuples, and at most this many others."""
_CHOICES = "goalChoices"
_ABOUT_PLANS = ("distance", "optimalVerbs", "optimal", "sideways", "legal")


def label_names(domain: Domain) -> dict[tuple[str, str], str]:
    """A name such as `goal_in_city` for each prefix and PDDL predicate. None is used twice."""
    found: dict[tuple[str, str], str] = {}
    taken = set(_ABOUT_PLANS)
    for prefix, predicate in product(("", "goal_", "goal_not_"), domain.predicates):
        name = prefix + predicate.replace("-", "_")
        while name in taken:
            name += "_"
        found[prefix, predicate] = name
        taken.add(name)
    return found


def _named(templates: Templates, setting: Setting, tuples: Iterable[Sequence[str]]) -> list[str]:
    own = names(templates, setting)
    return sorted({related(own[identifier] for identifier in objects) for objects in tuples})


def _static_tuples(setting: Setting, predicate: str) -> set[Atom]:
    true = {atom[1:] for atom in setting.statics_of.get(predicate, ())}
    places = [setting.of_type(types) for types in setting.domain.predicates[predicate]]
    if len(places) == 1 or prod(map(len, places)) <= MAX_FALSE_STATICS:
        return true | set(product(*places))
    rng = Random(predicate)
    return true | {tuple(map(rng.choice, places)) for _ in range(MAX_FALSE_STATICS)}


@lru_cache(maxsize=64)
def _entities(
    templates: Templates, setting: Setting, others: frozenset[Atom]
) -> dict[str, Sequence[str]]:
    domain = setting.domain
    tuples: dict[str, set[Atom]] = {
        "objects": {(identifier,) for identifier in setting.types},
        ARGUMENTS: {tuple(action.split()[1:]) for action in setting.actions},
    }
    possible = by_predicate([*setting.atoms, *others])
    for predicate in (name for name, places in domain.predicates.items() if places):
        own = {atom[1:] for atom in possible.get(predicate, ())}
        static = predicate not in domain.fluents
        tuples[f"of {predicate}"] = _static_tuples(setting, predicate) if static else own
    return {kind: _named(templates, setting, own) for kind, own in tuples.items()}


def entities(templates: Templates, state: State) -> dict[str, Sequence[str]]:
    """The objects, and for each predicate the tuples of which it could be true.

    A problem that is too large to ground has only its objects, which suffice to read an answer.
    """
    try:
        possible = state.setting.atoms
    except BeyondLimit:
        return {"objects": sorted(names(templates, state.setting).values())}
    stated = state.facts | {atom for atom, _ in state.goal}
    return _entities(templates, state.setting, stated.difference(possible))


def _gloss(templates: Templates, prefix: str, predicate: str, arity: int) -> str:
    template = (templates.facts if templates.states(predicate) else templates.plain)[predicate]
    clause = "".join(template.about(islice(cycle("XYZUVW"), arity)))
    wanted = {"": "the facts", "goal_": "the goals", "goal_not_": "the goals against"}[prefix]
    return f"{wanted} \u201c{clause}\u201d"


def _about_facts(domain: Domain, templates: Templates, given: Collection[State]) -> list[Predicate]:
    def fluents(state: State) -> Iterable[Atom]:
        return state.facts

    @lru_cache(maxsize=256)
    def unchanging(predicate: str, setting: Setting) -> Any:
        return among(setting.statics_of.get(predicate, ()), predicate, setting)

    def static(predicate: str, state: State) -> Any:
        return unchanging(predicate, state.setting)

    def among(atoms: Iterable[Atom], predicate: str, setting: Setting) -> Any:
        own = [atom[1:] for atom in atoms if atom[0] == predicate]
        return _named(templates, setting, own) if domain.predicates[predicate] else bool(own)

    def wanted(sign: bool) -> Callable[[State], Iterable[Atom]]:
        return lambda state: (atom for atom, own in state.goal if own == sign)

    def value(
        atoms: Callable[[State], Iterable[Atom]], predicate: str, optional: bool, state: State
    ) -> Any:
        found = among(atoms(state), predicate, state.setting)
        return None if optional and not found else found

    in_goals = {(atom[0], sign) for state in given for atom, sign in literals(state.whole_goal)}
    in_goals = in_goals or {(predicate, True) for predicate in domain.fluents}
    read = {atom[0] for s in domain.schemas for atom, _ in reads(s.precondition, s.effect)}
    read |= {predicate for predicate, _ in in_goals}
    predicates = []
    for (prefix, predicate), name in label_names(domain).items():
        if prefix and predicate not in domain.fluents:
            continue
        sign = prefix != "goal_not_"
        optional = bool(prefix) and (predicate, sign) not in in_goals
        levels = ("raw", "world") if predicate in read else ("raw",)
        reading = partial(value, wanted(sign) if prefix else fluents, predicate, optional)
        if predicate not in domain.fluents:
            reading = partial(static, predicate)
        gloss = _gloss(templates, prefix, predicate, len(domain.predicates[predicate]))
        found = Predicate(
            name, "class", reading, () if optional else levels, optional=optional, gloss=gloss
        )
        if domain.predicates[predicate]:
            found = replace(found, kind="set", candidates=f"of {predicate}")
        predicates.append(found)
    if any(state.choices for state in given):
        predicates.append(
            Predicate(
                _CHOICES, "class", _choices, ("raw", "world"), gloss="the goal's alternatives"
            )
        )
    return predicates


def _choices(state: State) -> list[str]:
    return sorted(map(str, state.choices))


def _about_plans(domain: Domain, templates: Templates) -> list[Predicate]:
    def by_verb(state: State, actions: Iterable[str]) -> list[list[str]]:
        """A slot for each of the domain's actions, with the set of its arguments."""
        own = by_predicate(tuple(action.split()) for action in actions)
        return [
            _named(templates, state.setting, (words[1:] for words in own.get(schema.name, ())))
            for schema in domain.schemas
        ]

    def distance(state: State) -> int | str:
        cost = search.distance(state)
        return "never" if cost == inf else int(cost)

    def verbs(state: State) -> list[str]:
        return sorted({action.split()[0] for action in search.with_regret(state, 0)})

    def optimal(state: State) -> list[list[str] | None]:
        return [slot or None for slot in by_verb(state, search.with_regret(state, 0))]

    def sideways(state: State) -> list[list[str]] | None:
        try:
            return by_verb(state, search.with_regret(state, 1))
        except BeyondLimit:  # it searches further than the planner does
            return None

    def legal(state: State) -> list[list[str]] | None:
        return None if state.solved else by_verb(state, search.legal(state))

    return [
        Predicate(
            "legal", "set", legal, ("q",), ARGUMENTS, slotted=True, gloss="which actions are legal"
        ),
        Predicate("distance", "class", distance, ("q",), gloss="how far the goal is"),
        Predicate(
            "sideways",
            "set",
            sideways,
            ("q",),
            ARGUMENTS,
            slotted=True,
            gloss="which actions waste a step",
        ),
        Predicate(
            "optimalVerbs", "class", verbs, ("q", "pi"), gloss="the kinds of the best actions"
        ),
        Predicate(
            "optimal",
            "set",
            optimal,
            ("q", "pi"),
            ARGUMENTS,
            True,
            position="verb",
            gloss="which actions are best",
        ),
    ]


def derive(domain: Domain, templates: Templates, given: Collection[State]) -> list[Predicate]:
    """The goals of the given problems decide which of the goal's predicates are probed."""
    return [*_about_facts(domain, templates, given), *_about_plans(domain, templates)]
