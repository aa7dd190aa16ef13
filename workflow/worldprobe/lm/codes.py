"""A fact's linear code at one site and layer: reading it, exchanging it and erasing it."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from concept_erasure import LeaceEraser
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler
from torch import Tensor

from worldprobe.data.pairs import Value

MIN_PAIRS = 4
"""With fewer, one half of the sample has too little to fit anything on."""
Map = Callable[[Tensor], Tensor]


class Code:
    """It is fitted on the (texts, hidden) vectors of pairs, each pair's two in a row."""

    def __init__(self, vectors: Tensor, values: Sequence[Value]) -> None:
        self.vectors, self._values = vectors, values
        self._binarizer = MultiLabelBinarizer().fit(values)
        self._first_half = torch.arange(len(values)) // 2 % 2 == 0

    def _labels(self, values: Sequence[Value]) -> Tensor:
        known = set(self._binarizer.classes_)
        return torch.from_numpy(self._binarizer.transform([v & known for v in values])).double()

    @cached_property
    def shuffled(self) -> "Code":
        """The same code, fitted on labels in a random order."""
        order = np.random.default_rng(0).permutation(len(self._values))
        return Code(self.vectors, [self._values[i] for i in order])

    @cached_property
    def span(self) -> Tensor:
        """(hidden, rank): an orthonormal basis of the differences between the class means."""
        vectors, labels = self.vectors.double(), self._labels(self._values)
        covariance = (vectors - vectors.mean(0)).T @ (labels - labels.mean(0))
        basis, sizes, _ = torch.linalg.svd(covariance, full_matrices=False)
        span: Tensor = basis[:, sizes > 1e-6 * sizes[0]]
        return span.float()

    def swap(self, ours: Tensor, source: int) -> Tensor:
        """The shift that gives our site's vector the coordinates in `span` of a fitted text."""
        return (self.vectors[source] - ours) @ self.span @ self.span.T

    @cached_property
    def _eraser(self) -> Map:
        half = self._first_half
        vectors, labels = self.vectors[half].double(), self._labels(self._values)[half]
        if (vectors == vectors[0]).all():  # as h_t is in layer 0, and LEACE would divide by 0
            return torch.clone
        # The package's constraint on the trace would give another map, which does not erase.
        eraser: Map = LeaceEraser.fit(vectors, labels, constrain_cov_trace=False)
        return eraser

    def erase(self, states: Tensor) -> Tensor:
        """LEACE, fitted on half of the pairs, so that the other half can show what it leaves."""
        return self._eraser(states.double()).to(states.dtype)

    def _fit_probe(self, vectors: Tensor, labels: Tensor) -> Map:
        """A ridge regression, whose penalty is chosen by leaving one out."""
        # Scaled by their own spread, the rounding errors of erased vectors would become a signal.
        scale = StandardScaler().fit(self.vectors.double().numpy()).transform
        ridge = RidgeCV(alphas=np.logspace(0, 5, 6)).fit(scale(vectors.numpy()), labels.numpy())
        return lambda new: torch.from_numpy(ridge.predict(scale(new.double().numpy())))

    @cached_property
    def _probe(self) -> Map:
        return self._fit_probe(self.vectors.double(), self._labels(self._values))

    @cached_property
    def _fresh_probe(self) -> Map:
        half = ~self._first_half
        erased = self.erase(self.vectors[half].double())
        return self._fit_probe(erased, self._labels(self._values)[half])

    def read(self, vectors: Tensor, values: Sequence[Value], erased: bool) -> float:
        """The share of a pair's two vectors for which a probe prefers the true one of its values.

        A probe that ignores its input gets 0.5.
        """
        said = self._fresh_probe(self.erase(vectors.double())) if erased else self._probe(vectors)
        distances = torch.cdist(said.reshape(2, -1), self._labels(values))
        return float((distances.argmin(1) == torch.arange(2)).float().mean())
