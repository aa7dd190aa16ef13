"""What is left of a problem when its objects' names are forgotten."""

from functools import lru_cache

from worldprobe.io.digests import digest
from worldprobe.worlds.pddl.state import State


@lru_cache(maxsize=16)
def structure(state: State) -> str:
    """A digest that no renaming changes, by colour refinement.

    Two different structures may share it if they are highly regular. They then share a split too,
    so splits stay disjoint.
    """
    constants = state.setting.domain.constants
    facts = [(atom[0], atom[1:]) for atom in state.facts | state.setting.statics]
    facts += [(f"{true} {atom[0]}", atom[1:]) for atom, true in state.goal]
    traits: dict[str, list[tuple[str, int, tuple[int, ...]]]] = {
        name: [(" ".join([*sorted(types), name if name in constants else ""]), 0, ())]
        for name, types in state.setting.objects
    }
    rounds, count = [], -1
    while True:
        described = {name: tuple(sorted(own)) for name, own in traits.items()}
        rank = {traits: i for i, traits in enumerate(sorted(set(described.values())))}
        rounds.append(sorted(described.values()))
        if len(rank) == count:
            return digest([sorted(name for name, arguments in facts if not arguments), rounds])
        count = len(rank)
        colour = {name: rank[own] for name, own in described.items()}
        traits = {name: [("", own, ())] for name, own in colour.items()}
        for predicate, arguments in facts:
            colours = tuple(map(colour.__getitem__, arguments))
            for place, name in enumerate(arguments):
                traits[name].append((predicate, place, colours))
