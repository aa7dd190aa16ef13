"""Training probes, and keeping each one's best epoch on validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from worldprobe.config import Probe
from worldprobe.devices import compute_dtype, device
from worldprobe.probes import network
from worldprobe.probes.features import Features
from worldprobe.probes.targets import Targets
from worldprobe.probes.vectors import Ints, Vectors

GROUP_PARAMETERS = 20_000_000
"""Networks are trained together, in one batched product, up to this many first-layer weights."""
_ABSENT = -1e9
_TEMPERATURES = torch.logspace(-1, 2, 13)


@dataclass(frozen=True)
class Fitted:
    """One network. Its arrays cover the validation and test states, and the slots in `slots`."""

    seed: int
    slots: list[int]
    weights: dict[str, Tensor]
    logits: npt.NDArray[np.float32]
    """(states, slots, options)"""
    bits: npt.NDArray[np.float32]
    """(states, slots): the cross-entropy, at the temperature that is best on validation."""


def slot_losses(kind: str, logits: Tensor, truth: Tensor, mask: Tensor) -> Tensor:
    """(networks, states, slots), in nats; 0 where a slot does not apply."""
    if kind == "set":
        return (torch.nn.functional.softplus(torch.where(truth, -logits, logits)) * mask).sum(-1)
    return -(logits.masked_fill(~mask, _ABSENT).log_softmax(-1) * truth).sum(-1)


def right_answers(kind: str, logits: Tensor, truth: Tensor, mask: Tensor) -> Tensor:
    if kind == "set":
        return (((logits > 0) & mask) == truth).all(-1) & mask.any(-1)
    best = logits.masked_fill(~mask, _ABSENT).argmax(-1, keepdim=True)
    return truth.expand_as(logits).gather(-1, best)[..., 0]


class _Task:
    """Some slots of one predicate, with their inputs."""

    def __init__(
        self, targets: Targets, features: Features, slots: list[int], scales: dict[str, Tensor]
    ) -> None:
        self.kind, self.features, self.scales = targets.kind, features, scales
        self.device, self.dtype = device(), compute_dtype()
        self.offered = np.asarray(targets.mask[:, slots].any(1))
        self.truth, self.mask = (
            torch.from_numpy(x[:, slots]).to(self.device) for x in (targets.truth, targets.mask)
        )
        self.outputs = len(slots) * (1 if features.e else targets.truth.shape[2])
        self.train = np.flatnonzero(targets.split("probe") & self.offered.any(1))
        self.validation = np.flatnonzero(targets.split("validation"))
        self.held_out = np.flatnonzero(~targets.split("probe"))

    def _read(self, name: str, vectors: Vectors, rows: Ints) -> Tensor:
        values = torch.from_numpy(vectors.take(rows)).to(self.device)
        return (
            values.sub_(self.scales[f"{name}_mean"]).div_(self.scales[f"{name}_sd"]).to(self.dtype)
        )

    def logits(self, weights: dict[str, Tensor], states: Ints) -> Tensor:
        """(networks, states, slots, options)"""
        hs, es = self.features.h, self.features.e
        h = self._read("h", hs, hs.rows[states]) if hs else None
        if es is None:
            return network.forward(weights, h, None, None).reshape(
                -1, len(states), *self.mask.shape[1:]
            )
        pairs = np.nonzero(self.offered[states])
        owner, option = (torch.from_numpy(x).to(self.device) for x in pairs)
        scores = network.forward(weights, h, self._read("e", es, es.rows[states][pairs]), owner)
        spread = scores.new_zeros(len(scores), len(states), self.mask.shape[2], scores.shape[2])
        spread[:, owner, option] = scores
        return spread.transpose(2, 3)

    @torch.no_grad()
    def predict(self, weights: dict[str, Tensor], states: Ints) -> Tensor:
        return torch.cat(
            [self.logits(weights, states[i : i + 256]) for i in range(0, len(states), 256)], 1
        )

    def losses(self, logits: Tensor, states: Ints) -> Tensor:
        return slot_losses(self.kind, logits, self.truth[states], self.mask[states])

    def merit(self, weights: dict[str, Tensor]) -> list[tuple[int, float]]:
        """For each network, its right answers on validation, and the negated loss to break ties."""
        states = self.validation
        logits = self.predict(weights, states)
        right = right_answers(self.kind, logits, self.truth[states], self.mask[states]).sum((1, 2))
        return list(
            zip(right.tolist(), (-self.losses(logits, states).sum((1, 2))).tolist(), strict=True)
        )

    def bits(self, logits: Tensor) -> Tensor:
        """The cross-entropy of one network's held-out logits, once they are calibrated."""
        losses = torch.cat([self.losses(logits / t, self.held_out) for t in _TEMPERATURES.tolist()])
        validation = np.searchsorted(self.held_out, self.validation)
        return losses[losses[:, validation].sum((1, 2)).argmin()] / log(2)


def _scales(features: Features, targets: Targets, standardize: bool) -> dict[str, Tensor]:
    scales: dict[str, Tensor] = {}
    for name, vectors in (("h", features.h), ("e", features.e)):
        if vectors:
            plain = np.zeros(features.size, np.float32), np.ones(features.size, np.float32)
            mean, sd = vectors.moments(targets.split("probe")) if standardize else plain
            scales |= {f"{name}_mean": torch.from_numpy(mean), f"{name}_sd": torch.from_numpy(sd)}
    return {name: value.to(device()) for name, value in scales.items()}


def _train(task: _Task, weights: dict[str, Tensor], settings: Probe) -> list[dict[str, Tensor]]:
    """All networks see the batches in one order, so their seeds differ in the initial weights."""
    weights = {name: value.to(task.device).requires_grad_() for name, value in weights.items()}
    optimizer = torch.optim.Adam(weights.values(), settings.learning_rate, fused=True)
    rng = np.random.default_rng(0)
    best: dict[int, tuple[tuple[int, float], dict[str, Tensor]]] = {}
    for _ in range(settings.epochs):
        order = rng.permutation(task.train)
        for start in range(0, len(order), settings.batch_size):
            states = order[start : start + settings.batch_size]
            loss = task.losses(task.logits(weights, states), states).mean((1, 2)).sum()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        for n, merit in enumerate(task.merit(weights)):
            if n not in best or merit > best[n][0]:
                best[n] = (
                    merit,
                    {k: v.detach().clone() for k, v in network.one_network(weights, n).items()},
                )
    return [kept for _, kept in best.values()]


def fit(
    targets: Targets, features: Features, settings: Probe, width: int, depth: int
) -> Iterator[Fitted]:
    """A network for each seed, and with `network_per_slot` for each slot too."""
    scales = _scales(features, targets, settings.standardize)
    every = list(range(len(targets.slots)))
    terms = 3 if features.h and features.e else 1
    together = max(1, GROUP_PARAMETERS // (terms * features.size * width))
    for slots in [[s] for s in every] if settings.network_per_slot else [every]:
        task = _Task(targets, features, slots, scales)
        sizes = [features.size, *[width] * (depth - 1), task.outputs]
        for start in range(0, len(settings.seeds), together):
            seeds = settings.seeds[start : start + together]
            initial = network.initial_weights(
                sizes, terms, [1000 * seed + slots[0] for seed in seeds]
            )
            for seed, weights in zip(seeds, _train(task, initial, settings), strict=True):
                logits = task.predict(weights, task.held_out)
                kept = {
                    name: value.cpu().contiguous() for name, value in (weights | scales).items()
                }
                yield Fitted(
                    seed, slots, kept, logits[0].cpu().numpy(), task.bits(logits).cpu().numpy()
                )
