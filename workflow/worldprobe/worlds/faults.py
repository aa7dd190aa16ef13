"""Naming the part of a user's Python world in which an error arose."""

from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

from worldprobe.errors import InputError
from worldprobe.worlds.base import Predicate

MODULE = "user_world"
"""The name under which a user's file is run."""


def culprit(error: Exception) -> str | None:
    """The predicate or the user's method that was called, with the user's last line, if any."""
    called = place = None
    for frame, line in walk_tb(error.__traceback__):
        if frame.f_code is Predicate.read.__code__:
            called = called or f"the predicate {frame.f_locals['self'].name}"
        elif frame.f_globals.get("__name__") == MODULE:
            called = called or f"`{frame.f_code.co_name}`"
            place = f"{frame.f_code.co_filename.rpartition('/')[2]}, line {line}"
    return f"{called} ({place})" if place else called


def in_one_line(error: Exception, suspect: str = "") -> str:
    """`suspect` is named where the error is in what the user's code returned, not in that code."""
    text, found = " ".join(str(error).split()), culprit(error)
    if isinstance(error, InputError):
        return f"{found}: {text}" if found else text
    who = f"{found} raises" if found else f"what {suspect} gives causes"
    return f"{who} {type(error).__name__}: {text}"


@contextmanager
def blaming_the_world() -> Iterator[None]:
    """Turns an error in a user's world into one line. Any other keeps its traceback."""
    try:
        yield
    except Exception as error:
        frames = (frame for frame, _ in walk_tb(error.__traceback__))
        theirs = any(frame.f_globals.get("__name__") == MODULE for frame in frames)
        if isinstance(error, InputError) or not theirs:
            raise
        raise InputError(in_one_line(error)) from None
