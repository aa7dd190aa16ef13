"""Candidates that stand for several entities in order, such as the pair in `on(x, y)`."""

from collections.abc import Iterable

JOINT = " → "


def related(names: Iterable[str]) -> str:
    """The name of the candidate that stands for these entities."""
    return JOINT.join(names)


def members(candidate: str) -> list[str]:
    """The entities that a candidate stands for. A plain entity stands for itself."""
    return candidate.split(JOINT) if candidate else []
