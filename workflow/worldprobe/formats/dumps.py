"""The format of activation dumps.

A dump is a folder with `layer-N.npy` (rows x hidden size, float32), `words.npy`, and an index with
a row for each row of the layers: `episode`, `role`, `step`, `token`, `name` and `word`. The role
`state` is h_t, `verb` follows the next action's verb, and `entity` is the contextual embedding of
`name`, whose word embedding is row `word` of `words.npy`.

`activations.sites` adds two roles. `action` is the mean over h_t and the action's sentence.
`mention` is the mean over the prompt's tokens that state the fact `name`, or, where `name` is
empty, over those that name any entity. It has the step 0, which the prompt describes.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pandas as pd

INDEX = "index.parquet"
WORDS = "words.npy"
Floats = npt.NDArray[np.float32]


def layer_file(folder: Path, layer: int) -> Path:
    return folder / f"layer-{layer}.npy"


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
        self.layers = sorted(int(path.stem.split("-")[1]) for path in shards[0].glob("layer-*.npy"))

    def layer(self, layer: int) -> Floats:
        return _joined([layer_file(shard, layer) for shard in self.shards])

    def words(self) -> Floats:
        return _joined([shard / WORDS for shard in self.shards])


def _joined(files: list[Path]) -> Floats:
    arrays: list[Floats] = [np.load(file, mmap_mode="r") for file in files]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
