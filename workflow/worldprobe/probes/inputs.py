"""A probe's standardised inputs. Equal inputs have one number, so that a batch takes them once."""

from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from worldprobe.devices import compute_dtype, device
from worldprobe.probes.vectors import Ints, Vectors

KEPT_NUMBERS = 2**25
"""Up to so many numbers are standardised once, and kept. More are read for each batch."""


class Inputs:
    """`numbers` is (states,) for h, and (states, options) for e."""

    def __init__(self, vectors: Vectors, mean: Tensor, sd: Tensor) -> None:
        self._vectors, self._mean, self._sd, self._dtype = vectors, mean, sd, compute_dtype()
        places = vectors.rows.shape[:2]
        flat = vectors.rows.reshape(np.prod(places), *vectors.rows.shape[2:])
        self._rows, numbers = np.unique(flat, axis=0, return_inverse=True)
        self.numbers, self.count = numbers.reshape(places), len(self._rows)
        self._kept = self._read(self._rows) if self.count * len(mean) <= KEPT_NUMBERS else None

    def unrounded(self) -> Self:
        """The same inputs in fp32, read anew for each batch."""
        exact = copy(self)
        exact._dtype, exact._kept = torch.float32, None
        return exact

    def _read(self, rows: Ints) -> Tensor:
        values = torch.from_numpy(self._vectors.take(rows)).to(device())
        return values.sub_(self._mean).div_(self._sd).to(self._dtype)

    def __getitem__(self, numbers: Ints) -> Tensor:
        if self._kept is None:
            return self._read(self._rows[numbers])
        return self._kept.index_select(0, torch.from_numpy(numbers).to(self._kept.device))
