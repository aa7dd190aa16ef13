"""The format of activation dumps.

A dump is a folder with `layer-N.npy` (rows x hidden size, float32), `words.npy`, and an index with
a row for each row of the layers: `episode`, `role`, `step`, `token`, `name` and `word`. The role
`state` is h_t, `verb` follows the next action's verb, and `entity` is the contextual embedding of
`name`, whose word embedding is row `word` of `words.npy`.

`activations.sites` adds two roles. `action` is the mean over h_t and the action's sentence.
`mention` is the mean over the prompt's tokens that state the fact `name`, or, where `name` is
empty, over those that name any entity. It has the step 0, which the prompt describes.

The site `reasoning` has a dump to itself. Its rows have that role, and their step is the percentage
of the trace that has been written.

`activations.sweep` adds the other layers in two parts: `states-N.npy` has the rows that are not
entities, at every layer, and `entities-N.npy` has the entities' rows, at a few.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import numpy.typing as npt
import pandas as pd

INDEX = "index.parquet"
WORDS = "words.npy"
Floats = npt.NDArray[np.float32]


Part = Literal["layer", "states", "entities"]


def layer_file(folder: Path, layer: int, part: Part = "layer") -> Path:
    return folder / f"{part}-{layer}.npy"


def rows_in(part: Part, index: pd.DataFrame) -> npt.NDArray[np.bool_]:
    """Which rows of an index the files of this part hold."""
    is_entity = np.asarray(index["role"] == "entity")
    return {"layer": np.ones_like(is_entity), "states": ~is_entity, "entities": is_entity}[part]


class Dump:
    """The shards of one dump, read as one."""

    def __init__(self, shards: Sequence[Path]) -> None:
        self.shards = shards
        parts, words = [], 0
        for shard in shards:
            part = pd.read_parquet(shard / INDEX)
            parts.append(
                part.assign(word=part["word"].where(part["word"] < 0, part["word"] + words))
            )
            words += len(np.load(shard / WORDS, mmap_mode="r"))
        self.index = pd.concat(parts, ignore_index=True)
        self.layers = self.layers_of("layer")
        """The layers that have every row."""

    def layers_of(self, part: Part) -> list[int]:
        """The layers that have a file of this part."""
        return sorted(int(path.stem.split("-")[1]) for path in self.shards[0].glob(f"{part}-*.npy"))

    def layer(self, layer: int) -> Floats:
        return _joined([layer_file(shard, layer) for shard in self.shards])

    def words(self) -> Floats:
        return _joined([shard / WORDS for shard in self.shards])


def _joined(files: list[Path]) -> Floats:
    arrays: list[Floats] = [np.load(file, mmap_mode="r") for file in files]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
