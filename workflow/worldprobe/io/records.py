"""The values in a user's file of problems: JSON in any layout, Parquet, or one PDDL problem."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from worldprobe.errors import InputError
from worldprobe.io.files import MAX_TEXT_BYTES, read_text

MAX_CHARACTERS = 1_000_000
"""The longest problem, with its answer and its further columns."""
MAX_ROWS = 1_000_000
MAX_DEPTH = 32
AS_RECORDS = 'save a data frame with to_json(path, orient="records", lines=True) or to_parquet'
TOO_DEEP = f"the problem is nested more deeply than the limit of {MAX_DEPTH} levels"

_TOO_LONG = f"a problem is over the limit of {MAX_CHARACTERS:,} characters"
_PDDL = re.compile(r"\s*+[;(]")
_GAP = re.compile(r"[\s,\ufeff]*+")
_OUTER_GAP = re.compile(r"(?:[\s,\ufeff]++|\[\s*+\])*+")


def read_records(path: Path) -> Iterator[tuple[str, object]]:
    """Each value, after its place in words."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        yield from _rows(path)
    elif suffix in (".csv", ".tsv", ".xlsx"):
        raise InputError(f"{path}: problems are read from JSON, Parquet or PDDL; {AS_RECORDS}")
    elif _PDDL.match(text := read_text(path)) or suffix == ".pddl":
        yield str(path), {"pddl": text}
    else:
        yield from _json_values(path, text)


def _rows(path: Path) -> Iterator[tuple[str, object]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        # Both counts are needed, since a run of equal values takes no room in the file.
        size = sum(group.total_byte_size for group in groups)
        values = sum(g.column(i).num_values for g in groups for i in range(g.num_columns))
        if max(size, 8 * values) > MAX_TEXT_BYTES or file.metadata.num_rows > MAX_ROWS:
            raise InputError(
                f"{path}: unpacks to over the limit of {MAX_TEXT_BYTES // 2**20} MB "
                f"or {MAX_ROWS:,} rows"
            )
        for number, row in enumerate(file.iter_batches(1, use_threads=False), 1):
            if row.nbytes > 8 * MAX_CHARACTERS:
                raise InputError(f"{path}, row {number}: {_TOO_LONG}")
            yield f"{path}, row {number}", row.to_pylist(maps_as_pydicts="strict")[0]
    except InputError:
        raise
    except (pa.ArrowException, OSError, KeyError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be read as Parquet ({cause})") from None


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
            raise InputError(f"{_TOO_LONG}; if that is a whole table, {AS_RECORDS}") from None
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
