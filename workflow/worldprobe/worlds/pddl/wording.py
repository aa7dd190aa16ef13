"""The text of a problem, and the rules of a domain that has no introduction of its own."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from worldprobe.errors import InputError
from worldprobe.worlds.pddl.domain import Domain, Literal
from worldprobe.worlds.pddl.grounding import Setting
from worldprobe.worlds.pddl.state import State
from worldprobe.worlds.pddl.templates import Templates
from worldprobe.worlds.text import Mention

TASK = "List the actions that reach the goal."


@lru_cache(maxsize=512)
def names(templates: Templates, setting: Setting) -> dict[str, str]:
    """Each object's name in the text."""
    found = {identifier: templates.name(identifier) for identifier in setting.types}
    owners: dict[str, str] = {}
    for identifier, name in found.items():
        if (other := owners.setdefault(name.casefold(), identifier)) != identifier:
            raise InputError(f"the templates call both {other} and {identifier} {name!r}")
    return found


def say(templates: Templates, action: str) -> str:
    schema, *arguments = action.split()
    return "".join(templates.actions[schema].about(map(templates.name, arguments)))


def _clause(templates: Templates, literal: Literal, needed: bool) -> list[str]:
    """A fact in pieces. One whose template is empty is left out, unless it is needed."""
    predicate, *arguments = literal.atom
    named = [templates.name(argument) for argument in arguments]
    pieces = templates.facts[predicate].about(named) if predicate != "=" else []
    if needed and not pieces:
        pieces = templates.plain[predicate].about(named)
    return pieces if literal.true else ["it is false that ", *pieces]


def _listed(clauses: Iterable[list[str]]) -> list[str]:
    return [piece for clause in clauses if clause for piece in (", ", *clause)][1:] or ["nothing"]


def describe(templates: Templates, state: State, history: Iterable[str] = ()) -> Iterator[str]:
    """The facts stand in sorted order, so that an edit moves as few words as it can."""
    setting = state.setting
    named = names(templates, setting)
    kinds = [
        templates.facts[kind].about([named[identifier]])
        for identifier, types in setting.types.items()
        for kind in sorted(types - {"object", *setting.domain.predicates})
    ]
    facts = (Literal(atom, True) for atom in sorted(state.facts | setting.statics))
    start = _listed([*kinds, *(_clause(templates, fact, False) for fact in facts)])
    goal = _listed(_clause(templates, literal, True) for literal in sorted(state.goal))
    mentioned = {piece for piece in (*start, *goal) if isinstance(piece, Mention)}
    if others := [name for name in named.values() if name not in mentioned]:
        yield from ("Further objects: ", *_listed([Mention(name)] for name in others), ".\n")
    yield from templates.start.fill([start])
    yield "\n"
    yield from templates.goal.fill([goal])
    if done := [say(templates, action) for action in history]:
        yield f"\nDone so far: {', '.join(done)}."


def rules(templates: Templates, domain: Domain) -> str:
    """What each action needs and does."""

    def listed(literals: list[Literal]) -> str:
        return "".join(_listed(_clause(templates, literal, True) for literal in literals))

    lines = [f"{TASK} These are the actions:"]
    for schema in domain.schemas:
        action = say(templates, " ".join([schema.name, *schema.parameters]))
        kinds = [
            f"{variable} is of type {' or '.join(sorted(types))}; "
            for variable, types in schema.parameters.items()
            if "object" not in types
        ]
        lines.append(
            f"{action}: {''.join(kinds)}it needs: {listed(schema.precondition)}; "
            f"afterwards: {listed(schema.effect)}."
        )
    return "\n".join(lines)
