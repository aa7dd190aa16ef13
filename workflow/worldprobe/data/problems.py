"""Users' files of problems: JSON Lines, or JSON objects and arrays in any layout."""

import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from worldprobe.errors import InputError, unknown
from worldprobe.io.files import read_text
from worldprobe.worlds import Problem, World
from worldprobe.worlds.catalogue import BUILT_IN
from worldprobe.worlds.play import current
from worldprobe.worlds.text import plain

_GAP = re.compile(r"[\s,\ufeff]*")


def read_problems(
    path: Path, world: World[Any] | None = None
) -> Iterator[tuple[World[Any], Problem, str | None]]:
    """Each problem with its world, and its `answer` if it has one. All are playable and solvable."""
    count = 0
    for count, (line, value) in enumerate(_values(path), 1):  # noqa: B007
        try:
            yield check_problem(value, world)
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        except (KeyError, TypeError, ValueError, IndexError) as error:
            # A user's world need not check its problems.
            cause = (
                f"lacks the key {error}"
                if isinstance(error, KeyError)
                else f"is malformed ({error})"
            )
            raise InputError(f"{path}, line {line}: the problem {cause}") from None
    if not count:
        raise InputError(f"{path}: holds no problem")


def _values(path: Path) -> Iterator[tuple[int, object]]:
    """The file's JSON values with their lines. Arrays at the top are opened."""
    text = read_text(path)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    position, counted, line, in_array = 0, 0, 1, False
    while (gap := _GAP.match(text, position)) and (position := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        if text[position] == ("]" if in_array else "["):
            position, in_array = position + 1, not in_array
            continue
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise InputError(
                f"{path}, line {line}: not valid JSON ({error.msg}: {where})"
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        yield line, value
    if in_array:
        raise InputError(f"{path}, line {line}: the array is never closed; is the file cut off?")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def _tidy(value: Any) -> Any:
    """The value with its strings in one Unicode form, without stray spaces."""
    if isinstance(value, str):
        value.encode()  # refuses a lone surrogate
        return " ".join(unicodedata.normalize("NFC", value).split())
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    if isinstance(value, dict):
        return {_tidy(key): _tidy(item) for key, item in value.items()}
    return value


def check_problem(
    value: object, world: World[Any] | None
) -> tuple[World[Any], Problem, str | None]:
    if not isinstance(value, dict):
        raise InputError(f"a problem is a JSON object, not {json.dumps(value):.40}")
    answer = value.get("answer")
    if not isinstance(answer, str | None):
        raise InputError("answer: must be text")
    ignored = ("answer", "expect", "note")
    problem = _tidy({k: v for k, v in value.items() if k not in ignored and v is not None})
    if world is None and "world" not in problem:
        raise InputError("world: is required")
    name = str(problem.get("world") or (world and world.name))
    world = world or BUILT_IN.get(name.casefold())
    if world is None:
        raise unknown("world", name, BUILT_IN)
    if name.casefold() != world.name.casefold():
        raise InputError(f"the problem is of the world {name!r}, not {world.name!r}")
    problem = {"variant": world.variants[0], **problem, "world": world.name}
    if problem["variant"] not in world.variants:
        raise unknown("variant", problem["variant"], world.variants)
    actions = {plain(action): action for action in world.actions(world.start(problem))}
    if "history" in problem:
        problem["history"] = [actions.get(plain(str(said)), said) for said in problem["history"]]
    world.plan(current(world, problem))
    return world, problem, answer and unicodedata.normalize("NFC", answer)
