"""The kinds of value that settings take, and how each may be spelt."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PositiveFloat

from worldprobe.errors import Record

Split = Literal["train", "probe", "validation", "test"]
Adaptation = Literal["icl", "sft", "none", "scratch", "untrained"]
Embedding = Literal["word", "contextual"]
Kind = Literal["class", "set", "number"]
BREAKDOWNS = ("variant", "step", "solved", "seen", "changed")
"""What any study can be broken down by. A recording adds its own columns."""
Site = Literal["state", "verb", "action", "mention"]
ProbedSite = Site | Literal["reasoning"]
"""The site `reasoning` lies in what the model writes itself, so no intervention is made there."""
SPLITS: tuple[Split, ...] = ("train", "probe", "validation", "test")
PROBED_SPLITS = SPLITS[1:]
T = TypeVar("T")


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number; YAML reads yes, no, on and off as true and false")
    return value


def _as_pair(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value, value]


def _ascending(pair: tuple[int, int]) -> tuple[int, int]:
    if pair[0] > pair[1]:
        raise ValueError(f"must be [lowest, highest], not {list(pair)}")
    return pair


def _alias(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", name):
        example = re.sub(r"[^A-Za-z0-9_.]+", "-", name).strip("-_.")[:80] or "my-name"
        raise ValueError(
            f"{name!r} names folders, so it may have up to 80 letters, digits, '_', '.' and '-'; "
            f"did you mean {example!r}?"
        )
    return name


def _path(path: str) -> str:
    if not path or re.search(r"[{}\n]", path):
        raise ValueError("must be a path without braces, which Snakemake reads as wildcards")
    return os.path.normpath(Path(path).expanduser())


def _layers(value: Any) -> object:
    def layer(item: Any) -> int | float:
        text = str(item).strip()
        if re.fullmatch(r"[+-]?\d+", text):
            return int(text)
        if re.fullmatch(r"0?\.\d+|1\.0*|0\.", text):
            return float(text)
        raise ValueError(f"{item!r} is not an index, a fraction from 0.0 to 1.0, or `all`")

    items = value if isinstance(value, list | tuple) else [value]
    if list(items) == ["all"]:
        return "all"
    if not items:
        raise ValueError("needs at least one layer")
    # By repr, because the index 1 and the fraction 1.0 are equal numbers but different layers.
    return tuple(found for _, found in sorted({repr(x): x for x in map(layer, items)}.items()))


Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1)]
Few = Annotated[Count, Field(le=1000)]
Many = Annotated[Count, Field(le=100_000)]
Episodes = Annotated[Count, Field(le=5_000_000)]
Natural = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0, lt=2**31)]
Share = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, le=1)]
Temperature = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, le=100)]
Rate = Annotated[PositiveFloat, BeforeValidator(_not_boolean)]
Range = Annotated[tuple[T, T], BeforeValidator(_as_pair), AfterValidator(_ascending)]
Set = Annotated[
    tuple[T, ...], BeforeValidator(_as_list), AfterValidator(lambda v: tuple(sorted(set(v))))
]
Some = Annotated[Set[T], Field(min_length=1, max_length=1000)]
Alias = Annotated[str, AfterValidator(_alias)]
Location = Annotated[str, AfterValidator(_path)]
Layers = Annotated[tuple[int | float, ...] | Literal["all"], BeforeValidator(_layers)]


class Section(Record, frozen=True):
    model_config = ConfigDict(use_attribute_docstrings=True, coerce_numbers_to_str=True)
