"""The files of a split's episodes, and of a model's answers to them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from worldprobe.formats.examples import Answer, Episode, Judged, Mark, Message
from worldprobe.io.digests import digest_of_items
from worldprobe.worlds.text import Span

__all__ = ["Answer", "Episode", "Judged"]

T = TypeVar("T")
EPISODES = "episodes.parquet"
ANSWERS = "answers.parquet"
TOGETHER = 1024
"""So many rows are in memory at once while a file is read or written."""
_SEEN_BY_MODELS = (
    "episode",
    "instruction",
    "prompt",
    "answer",
    "stop",
    "starts",
    "verb_ends",
    "mentions",
)
_SEEN_IF_USED = {
    "lesson": 0,
    "separator": "\n",
    "messages": [],
    "marks": [],
    "trace": "",
    "trace_tokens": (),
    "answer_tokens": (),
}
"""Left out of the digest while they have these values, so that the digests of stored episodes stand."""
_RECORDS: dict[str, Any] = {"mentions": Span, "messages": Message, "marks": Mark}
"""The fields that hold a list of records."""
_TOKENS = {"trace_tokens", "answer_tokens"}
_TYPES: dict[object, pa.DataType] = {
    str: pa.string(),
    int: pa.int64(),
    bool: pa.bool_(),
    bool | None: pa.bool_(),
    float | None: pa.float64(),
    list[str]: pa.list_(pa.string()),
    list[int]: pa.list_(pa.int64()),
    Sequence[int]: pa.list_(pa.int32()),
}


def _schema(kind: type[Episode]) -> pa.Schema:
    records = {
        name: pa.list_(pa.struct({key: _TYPES[t] for key, t in record.__annotations__.items()}))
        for name, record in _RECORDS.items()
    }
    return pa.schema({f.name: records.get(f.name) or _TYPES[f.type] for f in fields(kind)})


def _rows(folder: Path, columns: list[str]) -> Iterator[dict[str, Any]]:
    with pq.ParquetFile(folder / EPISODES) as file:
        for batch in file.iter_batches(TOGETHER, columns=columns, use_threads=False):
            yield from batch.to_pylist()


def stream_episodes(*folders: Path) -> Iterator[Episode]:
    """The episodes one by one. A field that the file's release did not have takes its default."""
    columns = [f.name for f in fields(Episode)]
    for row in chain.from_iterable(_rows(folder, columns) for folder in folders):
        for name in _RECORDS.keys() & row.keys():
            row[name] = [_RECORDS[name](**item) for item in row[name]]
        for name in _TOKENS & row.keys():
            row[name] = tuple(row[name])
        yield Episode(**row)


def read_episodes(folder: Path) -> list[Episode]:
    """All the episodes in a folder."""
    return list(stream_episodes(folder))


def stored_count(*folders: Path) -> int:
    """The number of episodes in these folders."""
    return sum(pq.read_metadata(folder / EPISODES).num_rows for folder in folders)


def in_chunks(items: Iterable[T], size: int = TOGETHER) -> Iterator[list[T]]:
    """The items in lists of this size, of which the last may be shorter."""
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk


def read_columns(folder: Path, *names: str) -> pd.DataFrame:
    """Some fields of all the episodes. One that the file's release did not have takes its default."""
    with pq.ParquetFile(folder / EPISODES) as file:
        table: pd.DataFrame = file.read(list(names)).to_pandas()
    missing = (name for name in names if name not in table)
    return table.assign(**{name: [getattr(Judged, name)] * len(table) for name in missing})


def write_episodes(folder: Path, episodes: Iterable[Episode]) -> str:
    """Returns a digest of what models see, so that no other change makes them run again."""
    rest = iter(episodes)
    first, used = next(rest), set[str]()
    rows = (
        vars(e) | {name: [item._asdict() for item in getattr(e, name)] for name in _RECORDS}
        for e in chain([first], rest)
    )
    with pq.ParquetWriter(folder / EPISODES, _schema(type(first))) as writer:
        for batch in in_chunks(rows):
            used |= {name for row in batch for name, no in _SEEN_IF_USED.items() if row[name] != no}
            writer.write_table(pa.Table.from_pylist(batch, writer.schema))
    seen = [*_SEEN_BY_MODELS, *(name for name in _SEEN_IF_USED if name in used)]
    return digest_of_items([row[name] for name in seen] for row in _rows(folder, seen))


def read_answers(shards: Iterable[Path]) -> list[Answer]:
    tables = (pq.read_table(shard / ANSWERS) for shard in shards)
    return [Answer(**row) for table in tables for row in table.to_pylist()]


def write_answers(folder: Path, answers: Iterable[Answer]) -> None:
    schema = pa.schema({name: _TYPES[kind] for name, kind in Answer.__annotations__.items()})
    pq.write_table(pa.Table.from_pylist([a._asdict() for a in answers], schema), folder / ANSWERS)


def shard_of(items: list[T], shard: tuple[int, int]) -> list[T]:
    index, count = shard
    return items[index::count]
