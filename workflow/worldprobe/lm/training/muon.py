"""The Muon optimiser (Jordan et al. 2024), with AdamW's update size (Liu et al. 2025).

`torch.optim.Muon` iterates in bf16, one matrix at a time, which is very slow on a processor
without bf16. This one takes all matrices of one shape together, in fp32.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch

MOMENTUM = 0.9
_QUINTIC = (3.4445, -4.775, 2.0315)


def orthogonalize(matrices: torch.Tensor) -> torch.Tensor:
    """(batch, rows, columns), with the singular values brought near 1 by Newton-Schulz steps.

    Each step multiplies X by a polynomial of XX'. LoRA's matrices are thin, so the steps are taken
    on that small square, and X is multiplied once.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    a, b, c = _QUINTIC
    gram = matrices @ matrices.mT
    norm = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None].sqrt().clamp(min=1e-12)
    identity = torch.eye(gram.shape[1], device=gram.device)
    gram, product = gram / norm**2, identity / norm
    for _ in range(5):
        factor = a * identity + b * gram + c * gram @ gram
        gram, product = factor @ gram @ factor, factor @ product
    return product @ matrices


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[torch.Tensor]) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape, matrix.device].append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices = group["params"]
            gradients = torch.stack([m.grad if m.grad is not None else 0 * m for m in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - MOMENTUM)
            updates = orthogonalize(gradients.lerp_(momentum, MOMENTUM))
            rate = group["lr"] * 0.2 * max(matrices[0].shape) ** 0.5
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.add_(update, alpha=-rate)
