"""Counterfactual problems, which differ from a given one in one primitive fact."""

from collections.abc import Iterator

from worldprobe.worlds.base import Problem


def edits(problem: Problem) -> Iterator[tuple[str, Problem]]:
    for place in range(len(problem["containers"])):
        if place != problem["agent"]:
            yield "agentLoc", problem | {"agent": place}
