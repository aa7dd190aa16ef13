"""Progress that reads well both on a terminal and in a log."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


class _Lines:
    """Turns each redrawing of a bar into a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        pass


def progress(items: Iterable[T], title: str) -> "tqdm[T]":
    layout = "{desc}: {n_fmt}/{total_fmt} [{elapsed}, {remaining} left{postfix}]"
    return tqdm(
        items,
        title,
        file=_Lines(),
        bar_format=layout,
        mininterval=20,
        maxinterval=60,
        delay=5,
        smoothing=0,
    )
