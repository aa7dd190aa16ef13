"""Reading YAML, and laying one file over another."""

from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from worldprobe.errors import InputError
from worldprobe.io.files import read_text

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 2 * 2**20, 1_000_000, 50


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_document(self, node: yaml.Node) -> Any:
        """Anchors can make a small file stand for an endless one, so it is measured first."""
        level, values = [node], 0
        for _ in range(MAX_DEPTH):
            values += sum(len(n.value) for n in level if isinstance(n, yaml.CollectionNode))
            if values > MAX_VALUES:
                raise yaml.YAMLError(
                    f"is over the limit of {MAX_VALUES:,} values, with its anchors"
                )
            level = [child for parent in level for child in _children(parent)]
        if level:
            raise RecursionError
        return super().construct_document(node)


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [part for pair in node.value for part in pair]
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def read_yaml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_BYTES)
    try:
        data = yaml.load(text, _Loader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(
            f"{path}: is nested deeper than the limit of {MAX_DEPTH} levels, or contains itself"
        ) from None
    if not isinstance(data, dict):
        raise InputError(f"{path}: must be a mapping of keys to values")
    return data


def merge(base: Mapping[str, Any], overlay: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge, and all else is replaced. A section of only comments, a null, changes nothing."""
    merged = dict(base)
    for key, value in overlay.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping | None):
            merged[key] = merge(merged[key], value or {})
        else:
            merged[key] = value
    return merged


def read_overlays(files: Iterable[Path]) -> dict[str, Any]:
    return reduce(merge, map(read_yaml, files), dict[str, Any]())
