"""The task of a recording: a user's file of texts or conversations, with labels at marked places.

There is nothing to answer, so a model only reads the texts, or is trained on them. The file is read
twice: once to check it and to find its facts and groups, and once to give out a split's rows.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from worldprobe.config import PROBED_SPLITS, Dataset, Split
from worldprobe.config.values import Kind
from worldprobe.data.facts import Labels
from worldprobe.data.recordings import Row, read_recording
from worldprobe.data.tasks.base import Marked, Task
from worldprobe.errors import InputError, under, unknown
from worldprobe.formats.examples import Episode
from worldprobe.io.digests import digest
from worldprobe.worlds import Predicate

SHARES: dict[Split, float] = {"probe": 0.55, "validation": 0.15, "test": 0.3}
"""How the groups that no model is trained on are shared out."""
State = Mapping[str, Any]


def _group_of(row: Row) -> str:
    """Without a group, equal texts stay together, unless the file itself gives them a split."""
    if row.group:
        return f"group {row.group}"
    return row.place if row.split else digest(row.messages)


def deal(groups: Mapping[str, Split | None], train_share: float, seed: int) -> dict[str, Split]:
    """The split of every group, given those that the file names.

    The groups without a split fill the splits that the file lacks. If every group has a split, those
    of `train` do, so that a file with only `train` and `test` can be probed too.
    """
    named = {group: split for group, split in groups.items() if split}
    pool = [group for group in groups if group not in named]
    present = set(named.values())
    lacking = [split for split in PROBED_SPLITS if split not in present]
    if not (pool or lacking):
        return named
    if pool and "train" in present:
        train_share = 0
    pool = pool or [group for group in named if named[group] == "train"]
    weights = {split: SHARES[split] for split in lacking or PROBED_SPLITS}
    shares = {split: (1 - train_share) * w / sum(weights.values()) for split, w in weights.items()}
    shares |= {"train": train_share} if train_share else {}
    if len(pool) < len(shares):
        raise InputError(
            f"too few groups: {len(pool)} can be shared out, and {', '.join(shares)} each need "
            "their own; add texts, or leave out `group` if they are independent"
        )
    pool.sort(key=lambda group: digest([seed, group]))
    start = 0
    for i, (split, total) in enumerate(zip(shares, accumulate(shares.values()), strict=True), 1):
        end = min(max(round(total * len(pool)), start + 1), len(pool) - len(shares) + i)
        named |= dict.fromkeys(pool[start:end], split)
        start = end
    return named


class _Survey(NamedTuple):
    predicates: list[Predicate]
    groups: dict[str, Split | None]
    """Each group, with the split that the file gives it."""


class Recorded(Task[State]):
    """The texts of one file.

    Args:
        path: The file, as JSON Lines or Parquet.
        kinds: The kinds of those facts whose labels would be taken for another.
    """

    predicates = ()
    summary = "The model reads recorded texts, in which marked places carry labels."
    keys = ("recorded", "kinds", "train_share", "seed")

    def __init__(self, path: Path, kinds: Mapping[str, Kind]) -> None:
        self.name, self._path, self._kinds = str(path), path, kinds

    @cached_property
    def _survey(self) -> _Survey:
        """Reads the whole file, and checks what no row can show by itself."""
        facts: dict[str, Labels] = {}
        groups: dict[str, Split | None] = {}
        for row in read_recording(self._path):
            with under(f"{self._path}, {row.place}"):
                for name, value in (pair for labels in row.labels for pair in labels.items()):
                    if name not in facts:
                        facts[name] = Labels(name, self._kinds.get(name))
                    facts[name].add(value)
                before = groups.get(group := _group_of(row))
                if before and row.split and before != row.split:
                    raise InputError(
                        f"the group {row.group!r:.60} is in `{row.split}` here, but was in "
                        f"`{before}` before; a group must stay in one split"
                    )
                groups[group] = before or row.split
        with under(self.name):
            if not facts:
                raise InputError("no mark has a label, so there is nothing to probe")
            for name in (name for name in self._kinds if name not in facts):
                raise InputError(f"kinds: {unknown('label', name, facts)}")
            return _Survey([labels.predicate() for labels in facts.values()], groups)

    def declare(self) -> Sequence[Predicate]:
        return self._survey.predicates

    def episodes(self, dataset: Dataset, split: Split) -> Iterator[Episode]:
        groups, is_probed, is_usable = self._survey.groups, split != "train", False
        with under(self.name):
            splits = deal(groups, dataset.train_share or 0, dataset.seed)
        for row in read_recording(self._path):
            if splits[group := _group_of(row)] != split:
                continue
            is_usable |= bool(row.marks) or not is_probed
            yield Episode(
                episode=row.place,
                messages=row.messages,
                marks=row.marks if is_probed else [],
                problem=json.dumps(row.labels if is_probed else []),
                identity=digest(row.messages),
                group=group,
                columns=json.dumps(row.columns),
            )
        if not is_usable:
            what = "text with a mark" if is_probed else "text; name some, or raise `train_share`"
            raise InputError(f"{self.name}: the split `{split}` has no {what}")

    def states(self, episode: Episode) -> Iterator[Marked[State]]:
        return (Marked(step, labels) for step, labels in enumerate(json.loads(episode.problem)))
