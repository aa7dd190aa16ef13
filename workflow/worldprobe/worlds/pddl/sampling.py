"""New problems from the given ones, by random walks and by renaming."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from random import Random

from worldprobe.worlds.pddl import search
from worldprobe.worlds.pddl.domain import Atom, Literal
from worldprobe.worlds.pddl.grounding import Setting
from worldprobe.worlds.pddl.state import State, make_state

LONGEST_SHUFFLE = 30
"""A new start lies at most this many random actions from a given one."""


def walk(rng: Random, state: State, steps: int) -> State:
    """The end of a random walk, which goes back to a state only where it has no new one."""
    space = search.space_of(state.setting)
    bits = space.encode(state.facts)
    seen = {bits}
    for _ in range(steps):
        options = sorted(set(space.successors(bits))) or [bits]
        bits = rng.choice([option for option in options if option not in seen] or options)
        seen.add(bits)
    return space.decode(bits, state)


@lru_cache(maxsize=512)
def roles(setting: Setting) -> dict[str, Hashable]:
    """What each object is: its types, and its static facts of one argument."""
    return {
        name: (types, frozenset(atom[0] for atom in setting.statics if atom[1:] == (name,)))
        for name, types in setting.types.items()
    }


@lru_cache(maxsize=512)
def _free(setting: Setting) -> list[str]:
    """The objects whose names mean nothing. One in a static relation, such as a map, keeps its."""
    placed = {name for atom in setting.statics if len(atom) > 2 for name in atom[1:]}
    return [name for name in setting.types if name not in {*placed, *setting.domain.constants}]


def with_new_goal(rng: Random, state: State, steps: int) -> State:
    """A goal that holds after a random walk, with facts of the old goal's kinds, and no more."""
    role = roles(state.setting)

    def kind(literal: Literal) -> Hashable:
        return literal.true, literal.atom[0], *(role[name] for name in literal.atom[1:2])

    end, kinds = walk(rng, state, steps).facts, set(map(kind, state.goal))
    true = [Literal(atom, atom in end) for atom in sorted(end | state.facts)]
    options = [literal for literal in true if kind(literal) in kinds]
    rng.shuffle(options)
    options.sort(key=lambda literal: (literal.atom in state.facts) == literal.true)
    return state._replace(goal=frozenset(options[: len(state.goal)]))


class Sampler:
    def __init__(self, given: Sequence[State]) -> None:
        self._given = given
        self._names: dict[Hashable, set[str]] = {}
        for setting in {state.setting for state in given}:
            for name in _free(setting):
                self._names.setdefault(roles(setting)[name], set()).add(name)

    def draw(self, rng: Random, length: int) -> State:
        """A problem whose plan may have about this length. It may also be solved, or impossible."""
        state = rng.choice(self._given)
        if rng.random() < 0.25:
            # Random walks seldom reach a goal such as Sokoban's, so some problems keep theirs.
            for action in search.plan(state)[:-length]:
                state = search.legal(state)[action]
            return walk(rng, state, rng.randint(0, length))
        start = walk(rng, state, rng.randint(0, LONGEST_SHUFFLE))
        return with_new_goal(rng, start, rng.randint(length, 3 * length))

    def rename(self, rng: Random, state: State) -> State:
        """Gives the objects names that objects of the same role have in the given problems."""
        setting = state.setting
        new = {name: name for name in setting.types if name not in _free(setting)}
        for name in _free(setting):
            unused = sorted(self._names[roles(setting)[name]] - {*new.values()})
            if not unused:  # another problem uses this role's names for something else
                return state
            new[name] = rng.choice(unused)

        def renamed(atom: Atom) -> Atom:
            return atom[0], *(new[name] for name in atom[1:])

        return make_state(
            setting.domain,
            {new[name]: types for name, types in setting.objects},
            map(renamed, state.facts | setting.statics),
            (Literal(renamed(atom), true) for atom, true in state.goal),
        )
