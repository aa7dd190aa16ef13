"""A problem's objects and static facts, and the ground actions that they allow."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count
from typing import NamedTuple

from worldprobe.worlds.base import PlanError
from worldprobe.worlds.pddl.domain import Atom, Domain, Literal, Schema, Types

MAX_ACTIONS = 50_000
MAX_BINDINGS = 1_000_000
"""Grounding gives up after trying this many objects for parameters."""


class Action(NamedTuple):
    needs: frozenset[Atom]
    forbids: frozenset[Atom]
    deletes: frozenset[Atom]
    adds: frozenset[Atom]


@dataclass(frozen=True)
class Setting:
    """What no action changes. Problems that share it are grounded once."""

    domain: Domain
    objects: frozenset[tuple[str, Types]]
    """The domain's constants are among them."""
    statics: frozenset[Atom]

    @cached_property
    def types(self) -> dict[str, Types]:
        return dict(sorted(self.objects))

    def of_type(self, wanted: Types) -> list[str]:
        return [name for name, own in self.types.items() if self.domain.fits(own, wanted)]

    def holds(self, atom: Atom) -> bool:
        """Whether a static fact or an equality is true."""
        return atom[1] == atom[2] if atom[0] == "=" else atom in self.statics

    @cached_property
    def actions(self) -> dict[str, Action]:
        """By name, such as `stack a b`, in the order of the domain's actions and then by name."""
        actions: dict[str, Action] = {}
        tries = count()
        for schema in self.domain.schemas:
            found = {}
            for binding in self._bindings(schema, tries):
                arguments = (binding[variable] for variable in schema.parameters)
                found[" ".join([schema.name, *arguments])] = binding
                if len(actions) + len(found) > MAX_ACTIONS:
                    raise PlanError.beyond_limit(f"{MAX_ACTIONS:,} ground actions")
            actions |= {name: self._action(schema, found[name]) for name in sorted(found)}
        return actions

    @cached_property
    def atoms(self) -> list[Atom]:
        """The facts that some action reads or changes."""
        return sorted(
            {atom for action in self.actions.values() for part in action for atom in part}
        )

    def _action(self, schema: Schema, binding: dict[str, str]) -> Action:
        def atoms(literals: list[Literal], true: bool) -> frozenset[Atom]:
            own = (a for a, sign in literals if sign == true and a[0] in self.domain.fluents)
            return frozenset(_bound(atom, binding) for atom in own)

        before, after = schema.precondition, schema.effect
        return Action(
            atoms(before, True), atoms(before, False), atoms(after, False), atoms(after, True)
        )

    def _bindings(self, schema: Schema, tries: Iterator[int]) -> Iterator[dict[str, str]]:
        """Binds the parameters in the order of the static preconditions, to test those early."""
        static = [lit for lit in schema.precondition if lit.atom[0] not in self.domain.fluents]
        linked = [term for atom, _ in static if len(atom) > 2 for term in atom[1:]]
        order = [v for v in dict.fromkeys([*linked, *schema.parameters]) if v in schema.parameters]
        options = [set(self.of_type(schema.parameters[variable])) for variable in order]
        joined = [atom for atom, true in static if true and atom[0] != "="]
        indices = [
            [self._index(atom, variable, order[i:]) for atom in joined if variable in atom]
            for i, variable in enumerate(order)
        ]
        tests: list[list[Literal]] = [[] for _ in range(len(order) + 1)]
        for test in static:
            last = max((i for i, v in enumerate(order, 1) if v in test.atom), default=0)
            tests[last].append(test)

        def extend(binding: dict[str, str]) -> Iterator[dict[str, str]]:
            if next(tries) > MAX_BINDINGS:
                raise PlanError.beyond_limit(f"{MAX_BINDINGS:,} bindings of parameters")
            depth = len(binding)
            if any(self.holds(_bound(atom, binding)) != true for atom, true in tests[depth]):
                return
            if depth == len(order):
                yield binding
                return
            allowed = (found.get(_bound(terms, binding), ()) for terms, found in indices[depth])
            for name in options[depth].intersection(*allowed):
                yield from extend(binding | {order[depth]: name})

        return extend({})

    def _index(
        self, atom: Atom, variable: str, unbound: list[str]
    ) -> tuple[Atom, dict[Atom, set[str]]]:
        """The atom's other, bound terms, and for each of their values what the variable can be."""
        known = [place for place, term in enumerate(atom) if term not in unbound]
        found: dict[Atom, set[str]] = {}
        for fact in self.statics:
            if fact[0] == atom[0]:
                key = tuple(fact[place] for place in known)
                found.setdefault(key, set()).add(fact[atom.index(variable)])
        return tuple(atom[place] for place in known), found


@lru_cache(maxsize=512)
def shared(setting: Setting) -> Setting:
    """The first equal setting, which may have been grounded already."""
    return setting


def _bound(atom: Atom, binding: dict[str, str]) -> Atom:
    return tuple(map(binding.get, atom, atom))
