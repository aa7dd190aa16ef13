"""The values in a user's file of problems: JSON in any layout, or one PDDL problem."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from worldprobe.errors import InputError
from worldprobe.io.files import read_text

MAX_CHARACTERS = 1_000_000
"""The longest problem, with its answer and its further columns."""
PARQUET = (".parquet", ".pq")
MAX_DEPTH = 32
AS_RECORDS = 'save a data frame with to_json(path, orient="records", lines=True)'
TOO_DEEP = f"the problem is nested more deeply than the limit of {MAX_DEPTH} levels"

TOO_LONG = f"a problem is over the limit of {MAX_CHARACTERS:,} characters"
_PDDL = re.compile(r"\s*+[;(]")
_GAP = re.compile(r"[\s,\ufeff]*+")
_OUTER_GAP = re.compile(r"(?:[\s,\ufeff]++|\[\s*+\])*+")


def read_records(path: Path) -> Iterator[tuple[str, object]]:
    """Each value, after its place in words."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".xlsx", *PARQUET):
        raise InputError(f"{path}: a {suffix} file is not read here; {AS_RECORDS}")
    if _PDDL.match(text := read_text(path)) or suffix == ".pddl":
        yield str(path), {"pddl": text}
    else:
        yield from _json_values(path, text)


def _json_values(path: Path, text: str) -> Iterator[tuple[str, object]]:
    """Arrays at the top are opened."""
    position, counted, line, in_array = 0, 0, 1, False
    on_line = Counter[int]()
    while gap := (_GAP if in_array else _OUTER_GAP).match(text, position):
        if (position := gap.end()) == len(text):
            break
        line, counted = line + text.count("\n", counted, position), position
        if text[position] == ("]" if in_array else "["):
            position, in_array = position + 1, not in_array
            continue
        try:
            value, length = _first_value(text, position)
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        position += length
        on_line[line] += 1
        yield (
            f"{path}, line {line}{f', problem {on_line[line]}' if on_line[line] > 1 else ''}",
            value,
        )
    if in_array:
        raise InputError(f"{path}, line {line}: the array is never closed; is the file cut off?")


def _first_value(text: str, start: int) -> tuple[object, int]:
    """The value and its length. The decoder sees only as much text as a problem may have."""
    decode = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode
    try:
        with suppress(json.JSONDecodeError):  # most are short, and need no long copy
            return decode(text[start : start + MAX_CHARACTERS // 100])
        return decode(window := text[start : start + MAX_CHARACTERS])
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        at_end = error.msg.startswith("Unterminated") or error.pos > len(window) - 10
        if at_end and len(window) == MAX_CHARACTERS:
            raise InputError(f"{TOO_LONG}; if that is a whole table, {AS_RECORDS}") from None
        whole = json.JSONDecodeError(error.msg, text, start + error.pos)
        where = f"line {whole.lineno}, column {whole.colno}"
        raise InputError(f"not valid JSON ({error.msg}: {where})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the key {key!r:.60} is given twice")
        mapping[key] = value
    return mapping


def is_table(value: object) -> bool:
    """Whether the value is a whole data frame, in one of the other layouts that pandas writes."""
    if not isinstance(value, dict) or not value:
        return False
    if "data" in value and value.keys() & {"columns", "schema"}:
        return True
    parts = list(value.values())
    if isinstance(value.get("world", value.get("pddl")), list):
        return all(isinstance(part, list) for part in parts)
    return all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts)
