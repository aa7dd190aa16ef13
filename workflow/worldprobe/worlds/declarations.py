"""What can be checked of a world without running it."""

import re
from collections.abc import Sequence
from typing import Any

from worldprobe.errors import InputError, unknown
from worldprobe.worlds.base import ABSTRACTIONS, Predicate, World

_OPTIONS = {
    "kind": ("class", "choice", "set"),
    "position": ("state", "verb"),
    "embedding": ("word", "contextual"),
}


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def _is_list_of(kind: type, value: object) -> bool:
    listed = isinstance(value, Sequence) and not isinstance(value, str)
    return listed and all(isinstance(item, kind) for item in value)  # type: ignore[attr-defined]


def check_declarations(world: World[Any]) -> None:
    for attribute in ("name", "instruction", "predicates", "variants"):
        require(getattr(world, attribute, None), f"the world must set `{attribute}`")
    for attribute in ("name", "instruction", "question", "stop"):
        require(isinstance(getattr(world, attribute), str), f"`{attribute}` must be a string")
    require(_is_list_of(str, world.variants), "`variants` must be a list of strings")
    require(_is_list_of(Predicate, world.predicates), "`predicates` must be a list of Predicate")
    names = [predicate.name for predicate in world.predicates]
    for predicate in world.predicates:
        require(names.count(predicate.name) == 1, f"two predicates are called {predicate.name}")
        _check_predicate(predicate)


def _check_predicate(p: Predicate) -> None:
    require(re.fullmatch(r"\w+", p.name), f"{p.name!r} may have letters, digits and _ only")
    for field, options in _OPTIONS.items():
        if getattr(p, field) not in options:
            raise unknown(f"{field} of {p.name}:", getattr(p, field), options)
    require(callable(p.value), f"{p.name}: its `value` must be a function of the state")
    require(not isinstance(p.levels, str), f"{p.name}: `levels` must be a tuple, as in ('q',)")
    for level in {*p.levels} - {*ABSTRACTIONS}:
        raise unknown(f"level of {p.name}:", level, ABSTRACTIONS)
    require(
        (p.kind == "class") == (p.candidates is None),
        f"{p.name}: choices and sets name their `candidates`, and classes have none",
    )
    require(p.slotted or p.slots is None, f"{p.name}: `slots` needs `slotted=True`")
    require(p.slots is None or p.slots > 0, f"{p.name}: `slots` must be at least 1")
