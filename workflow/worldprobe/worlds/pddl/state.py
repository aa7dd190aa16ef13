"""A state with its goal, which is all that a PDDL problem says, and its reader and writer."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from worldprobe.errors import InputError, unknown
from worldprobe.worlds.pddl.domain import (
    OBJECT,
    Atom,
    Domain,
    Literal,
    Types,
    conjuncts,
    literal,
    typed,
)
from worldprobe.worlds.pddl.grounding import Setting, shared
from worldprobe.worlds.pddl.syntax import Form, parse

MAX_OBJECTS = 500
_SECTIONS = (":domain", ":objects", ":init", ":goal", ":metric")


class State(NamedTuple):
    setting: Setting
    facts: frozenset[Atom]
    """The fluents that are true."""
    goal: frozenset[Literal]

    @property
    def solved(self) -> bool:
        return all((a in self.facts or self.setting.holds(a)) == true for a, true in self.goal)

    def after(self, name: str) -> "State | None":
        """The state after an action, or None if it is illegal. Deletes apply before adds."""
        action = self.setting.actions.get(name)
        if action is None or not action.needs <= self.facts or action.forbids & self.facts:
            return None
        return State(self.setting, self.facts - action.deletes | action.adds, self.goal)


def make_state(
    domain: Domain, objects: Mapping[str, Types], facts: Iterable[Atom], goal: Iterable[Literal]
) -> State:
    true = frozenset(facts)
    statics = frozenset(atom for atom in true if atom[0] not in domain.fluents)
    setting = shared(Setting(domain, frozenset(objects.items()), statics))
    return State(setting, true - statics, frozenset(goal))


def read_problem(text: str, domain: Domain) -> State:
    sections: dict[str, Form] = {}
    for form in parse(text, "problem")[1]:
        if form[0] not in _SECTIONS:
            raise form.fault(unknown("section", form[0], _SECTIONS))
        if sections.setdefault(form[0], form) is not form:
            raise form.fault(f"{form[0]} is given twice")
    for key in (":init", ":goal"):
        if key not in sections:
            raise InputError(f"the problem has no {key}")
    objects = dict(domain.constants)
    if ":objects" in sections:
        for name, own in typed(
            sections[":objects"].checked("object_declaration"), 1, domain.parents
        ):
            objects[name] = own | objects.get(name, own)
    if len(objects) > MAX_OBJECTS:
        raise InputError(f"a problem may have at most {MAX_OBJECTS} objects")

    def fact(form: Form) -> Literal:
        found = literal(form, domain.predicates, objects)
        name, *arguments = found.atom
        for term, wanted in zip(arguments, domain.predicates.get(name, ()), strict=False):
            if not domain.fits(objects[term], wanted):
                raise form.fault(f"{term} in {form} is not a {' or '.join(sorted(wanted))}")
        return found

    # Numbers in :init can only be costs, since a domain with other numeric fluents is refused.
    init = [fact(form) for form in sections[":init"].checked("init")[1:] if form[0] != "="]
    goal = map(fact, conjuncts(sections[":goal"].checked("goal")[1]))
    return make_state(domain, objects, (atom for atom, true in init if true), goal)


def write_problem(state: State) -> str:
    domain = state.setting.domain
    by_type: dict[Types, list[str]] = {}
    for name, types in state.setting.types.items():
        if name not in domain.constants:
            by_type.setdefault(types, []).append(name)
    untyped = by_type.pop(OBJECT, [])
    groups = [f"{' '.join(own)} - {t}" for types, own in by_type.items() for t in sorted(types)]
    init = (str(Literal(atom, True)) for atom in sorted(state.facts | state.setting.statics))
    return (
        f"(define (problem sampled) (:domain {domain.name}) "
        f"(:objects {' '.join([*groups, *untyped])}) (:init {' '.join(init)}) "
        f"(:goal (and {' '.join(map(str, sorted(state.goal)))})))"
    )
