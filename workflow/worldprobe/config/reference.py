"""Prints docs/config.md, the reference of every setting, from the schema's docstrings."""

import json
from collections.abc import Iterator
from typing import get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from worldprobe.config import Config, Experiment, Stages
from worldprobe.config.schema import Lesson, Sampling

_HEAD = """# Config reference

<!-- Written by `python -m worldprobe.config.reference > docs/config.md`. -->

This page lists every key of config.yaml, for anyone who changes a study. A study needs only a dataset,
a model and an experiment. Every other key has the default that we recommend:

```yaml
datasets:
  blocks: {world: blocksworld}
models:
  small: {source: HuggingFaceTB/SmolLM2-135M-Instruct}
experiments: [{dataset: blocks, model: small}]
```

An unknown key is an error. Where a key takes a list or a range, one value will do. Paths are relative
to the study folder. A value stays as you wrote it, so `revision: 0123456` is that text and `seed: 010`
is ten. A lesson of a dataset's `curriculum` may hold any of the keys from `containers` to `colors`,
and what it leaves out is the dataset's.

A `--configfile` is an *overlay*, which is laid over `config.yaml` or over the `--preset`. Mappings
merge key by key, and lists are replaced, so `curriculum: []` removes a curriculum. A section with
nothing under it changes nothing, and `null` unsets a key whose default is null. An experiment may
hold any of the sections `finetune`, `scratch`, `icl`, `plan`, `activations`, `probe` and
`interventions`, which are laid over the study's in the same way.

A setting that cannot apply is refused by name. Examples are a named fact that none of the study's
worlds has, an adaptation that no experiment has, and an overlay's setting that every experiment
overrides.

The limits are 5,000,000 episodes in a split; 100,000 for a width, a rank, epochs and new tokens; 1,000
for shards, a plan's length and the items of a list; and 10,000 experiments. A file may have 2 MB,
1,000,000 values once its anchors are expanded, and 50 levels.
"""
_REPEATS: dict[type[BaseModel], type[BaseModel]] = {Experiment: Stages, Lesson: Sampling}
"""Sections that also take keys which are listed elsewhere."""


def keys(schema: type[BaseModel] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting by its dotted key, with * for an alias or a place in a list."""
    for name, field in schema.model_fields.items():
        if schema in _REPEATS and name in _REPEATS[schema].model_fields:
            continue
        many = get_origin(field.annotation) in (dict, tuple)
        inner = get_args(field.annotation) or (field.annotation,)
        if sections := [t for t in inner if isinstance(t, type) and issubclass(t, BaseModel)]:
            yield from keys(sections[0], f"{prefix}{name}.{'*.' * many}")
        else:
            yield prefix + name, field


def markdown() -> str:
    sections: dict[str, list[str]] = {}
    for key, field in keys():
        section, _, rest = key.partition(".")
        default = "required" if field.is_required() else f"`{json.dumps(field.default)}`"
        meaning = " ".join(str(field.description).split())
        row = f"| `{rest.removeprefix('*.') or section}` | {default} | {meaning} |"
        sections.setdefault(section if rest else "", []).append(row)
    parts = [_HEAD]
    for section, rows in sorted(
        sections.items(),
        key=lambda item: item[0].strip() not in ("", "datasets", "models", "experiments"),
    ):
        title = (
            f"## {section}\n\n{Config.model_fields[section].description}"
            if section
            else "## At the top"
        )
        parts.append(
            "\n".join([title, "", "| key | default | meaning |", "|---|---|---|", *rows, ""])
        )
    return "\n".join(parts)


if __name__ == "__main__":
    print(markdown(), end="")
