"""Counterfactual problems, which differ from a given one in one primitive fact."""

from collections.abc import Iterator

from worldprobe.worlds.base import Problem


def edits(problem: Problem) -> Iterator[tuple[str, Problem]]:
    """The agent's place, and the place and the goal of each object that has to move.

    An edit of any other object would add a subgoal, and so make a harder kind of problem.
    """
    places = range(len(problem["containers"]))
    for place in places:
        if place != problem["agent"]:
            yield "agentLoc", problem | {"agent": place}
    for fact, key, other in (("store_u", "initial", "goal"), ("store_g", "goal", "initial")):
        for origin in places:
            for name in dict.fromkeys(problem[key][origin]):
                if name not in problem[other][origin]:
                    for contents in _moved(problem[key], name, origin):
                        yield fact, problem | {key: contents}


def _moved(contents: list[list[str]], name: str, origin: int) -> Iterator[list[list[str]]]:
    """The contents with one object carried to each of the other containers."""
    for target in range(len(contents)):
        if target != origin:
            changed = [list(names) for names in contents]
            changed[origin].remove(name)
            changed[target].append(name)
            yield changed
