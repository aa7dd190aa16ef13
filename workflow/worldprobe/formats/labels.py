"""The labels of every probed state, and the declarations of their predicates."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from worldprobe.config import Embedding

LABELS = "labels.parquet"
PREDICATES = "predicates.json"


class Declaration(BaseModel, frozen=True, from_attributes=True):
    """What later stages know of a predicate."""

    name: str
    kind: Literal["class", "choice", "set", "number"]
    """The slots of a `number` are the components of one vector."""
    levels: tuple[str, ...]
    candidates: str | None
    position: Literal["state", "verb"]
    embedding: Embedding
    optional: bool
    names: tuple[str, ...] = ()
    """Every name that a set without `candidates` can hold. Such a set is read from h_t alone."""
    gloss: str = ""

    @property
    def words(self) -> str:
        """The fact in words. Without a gloss they are those of its name, as in "steps left"."""
        spaced = re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda m: f" {m[0].lower()}", self.name)
        return self.gloss or spaced.replace("_", " ").strip() or self.name


_DECLARATIONS = TypeAdapter(list[Declaration])


def read_declarations(folder: Path) -> list[Declaration]:
    return _DECLARATIONS.validate_json((folder / PREDICATES).read_bytes())


def write_declarations(folder: Path, declarations: list[Declaration]) -> None:
    (folder / PREDICATES).write_bytes(_DECLARATIONS.dump_json(declarations, indent=1))


def column(predicate: str) -> str:
    """The column with a predicate's label: a JSON list of slots, null where it does not apply."""
    return f"label:{predicate}"
