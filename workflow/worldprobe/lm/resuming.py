"""Saving a stage's work both at its time limit and now and then, since a job can be pre-empted."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from worldprobe.io.progress import pausable

T = TypeVar("T")


def resumable(items: Iterable[T], save: Callable[[], object], minutes: float) -> Iterator[T]:
    """The items of `pausable`, with a call of `save` between two of them every so many minutes."""
    last_saved = time.monotonic()
    for item in pausable(items, save):
        yield item
        if time.monotonic() - last_saved >= 60 * minutes:
            save()
            last_saved = time.monotonic()
