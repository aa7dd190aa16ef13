"""Lists and counts, as they are written in sentences."""

from collections.abc import Iterable

MAX_NAMES = 8


def listed(names: Iterable[object], last: str = "and", most: int | None = MAX_NAMES) -> str:
    """For instance "a, b and c". Names beyond the `most` are counted instead."""
    words = list(map(str, names))
    if most and len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def named(predicates: Iterable[str], last: str = "and") -> str:
    """A list of predicates. They stand in backticks, since one may be called `on` or `held`."""
    return listed((f"`{name}`" for name in predicates), last)


def counted(count: int, noun: str) -> str:
    """For instance "1 problem" or "2 problems"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def percent(value: float) -> str:
    """For instance "98%". It has a decimal where rounding would make it all or nothing."""
    return f"{value:.1f}%" if 0 < min(value, 100 - value) <= 0.5 else f"{value:.0f}%"
