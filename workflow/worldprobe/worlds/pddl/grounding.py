"""A problem's objects and static facts, and the ground actions that they allow."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count
from typing import NamedTuple

from worldprobe.worlds.base import PlanError
from worldprobe.worlds.pddl.domain import Atom, Domain, Literal, Schema, Types

MAX_ACTIONS = 50_000
MAX_BINDINGS = 2_000_000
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
                found[" ".join([schema.name, *map(binding.__getitem__, schema.parameters)])] = (
                    self._action(schema, binding)
                )
                if len(actions) + len(found) > MAX_ACTIONS:
                    raise _too_large(f"{MAX_ACTIONS:,} ground actions")
            actions |= sorted(found.items())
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
        options = [self.of_type(schema.parameters[variable]) for variable in order]
        tests: list[list[Literal]] = [[] for _ in range(len(order) + 1)]
        for test in static:
            tests[max((i for i, v in enumerate(order, 1) if v in test.atom), default=0)].append(
                test
            )

        def extend(binding: dict[str, str]) -> Iterator[dict[str, str]]:
            if next(tries) > MAX_BINDINGS:
                raise _too_large(f"{MAX_BINDINGS:,} bindings of parameters")
            depth = len(binding)
            if any(self.holds(_bound(atom, binding)) != true for atom, true in tests[depth]):
                return
            if depth == len(order):
                yield binding
                return
            for name in options[depth]:
                yield from extend(binding | {order[depth]: name})

        return extend({})


@lru_cache(maxsize=512)
def shared(setting: Setting) -> Setting:
    """The first equal setting, which may have been grounded already."""
    return setting


def _bound(atom: Atom, binding: dict[str, str]) -> Atom:
    return tuple(map(binding.get, atom, atom))


def _too_large(limit: str) -> PlanError:
    return PlanError(f"the problem is beyond the planner's limit of {limit}; make it smaller")
