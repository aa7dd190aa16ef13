"""The baseline `implied`: decision trees on the true values of other predicates, and no model."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from worldprobe.formats.dumps import Floats
from worldprobe.formats.labels import Declaration, column
from worldprobe.probes.predictions import best_on_validation
from worldprobe.probes.targets import Bools, Targets
from worldprobe.worlds.relations import members

LEAVES = (1, 8, 64)
"""The fewest rows in a leaf. Validation chooses among them."""
MAX_FEATURES = 512
MAX_ROWS = 30_000
Key = tuple[frozenset[str], str]
"""A feature: the predicates that it is read from, and its name."""
Bag = Counter[Key]


def _facts(labels: dict[Declaration, list[Any]]) -> tuple[Bag, dict[str, Bag]]:
    """What is true of a state as a whole, and of each entity or tuple of entities in it."""
    whole: Bag = Counter()
    about: dict[str, Bag] = {}
    for predicate, slots in labels.items():
        source = frozenset([predicate.name])
        for slot, value in enumerate(slots):
            if predicate.kind == "class" or value is None:
                whole[source, f"{slot} is {json.dumps(value)}"] = 1
                continue
            names = value if predicate.kind == "set" else [value]
            whole[source, f"{slot} size"] = len(names)
            for name in names:
                roles = [(name, "itself")]
                if len(parts := members(name)) > 1:
                    roles += [(part, f"member {place}") for place, part in enumerate(parts)]
                for who, role in roles:
                    own = about.setdefault(who, Counter())
                    own[source, f"{role} in {slot}"] += 1
                    if len(slots) > 1:
                        own[source, f"{role} anywhere"] += 1
    return whole, about


def _overlaps(about: dict[str, Bag]) -> Bag:
    """How many entities two facts have in common, which is all that a class can know of them."""
    return Counter(
        (first | second, f"{[*first, one]} and {[*second, other]}")
        for own in about.values()
        for (first, one), (second, other) in combinations(own, 2)
    )


def _of_candidate(name: str, about: dict[str, Bag]) -> Bag:
    own = Counter(about.get(name, {}))
    if len(parts := members(name)) > 1:
        for place, part in enumerate(parts):
            own.update({(s, f"{place}: {key}"): n for (s, key), n in about.get(part, {}).items()})
    return own


def _matrix(bags: Sequence[Bag], train: Bools) -> tuple[list[Key], Floats]:
    """The features that are commonest in training, and their values."""
    common = Counter(key for i in np.flatnonzero(train).tolist() for key in bags[i])
    place = {key: j for j, (key, _) in enumerate(common.most_common(MAX_FEATURES))}
    values = np.zeros((len(bags), len(place)), np.float32)
    for row, bag in enumerate(bags):
        for key in bag.keys() & place.keys():
            values[row, place[key]] = bag[key]
    return list(place), values


class Implied:
    """One predicate's targets, with a row of the other predicates' facts for each candidate."""

    def __init__(self, targets: Targets, others: Sequence[Declaration]) -> None:
        self.targets = targets
        by_class = targets.kind == "class"
        train = np.random.default_rng(0).permutation(np.flatnonzero(targets.split("probe")))
        offered = np.asarray(targets.mask.any(1))
        if by_class:
            offered = np.ones((len(targets.states), 1), bool)
        offered[train[offered[train].sum(1).cumsum() > MAX_ROWS]] = False
        self.state, self.option = np.nonzero(offered)
        self.train = targets.split("probe")[self.state]
        labels = {other: list(targets.states[column(other.name)]) for other in others}
        states, owner = np.unique(self.state, return_inverse=True)
        wholes, candidates = [], []
        for i in states:
            whole, about = _facts({other: json.loads(own[i]) for other, own in labels.items()})
            wholes.append(whole + _overlaps(about) if by_class else whole)
            names = (
                [""] if by_class else [targets.options[i][k] for k in np.flatnonzero(offered[i])]
            )
            candidates += [_of_candidate(name, about) for name in names]
        state_keys, of_states = _matrix(wholes, targets.split("probe")[states])
        candidate_keys, of_candidates = _matrix(candidates, self.train)
        self.keys = [*state_keys, *candidate_keys]
        self.values = np.hstack([of_states[owner], of_candidates])

    def answers(self, sources: Collection[str]) -> Bools:
        """(held-out states, slots, options): what the true values of `sources` alone suggest."""
        targets, train = self.targets, self.train
        known = [j for j, (read_from, _) in enumerate(self.keys) if read_from.issubset(sources)]
        rows = self.values[:, known] if known else np.zeros((len(train), 1), np.float32)
        # For each slot and option: 1 if it is true, -1 if it is false, and 0 if it is not on offer.
        signs = 2 * targets.truth.astype(np.int8) - targets.mask
        held_out = np.flatnonzero(~targets.split("probe"))
        logits = np.zeros((len(LEAVES), len(held_out), *signs.shape[1:]))
        place = np.searchsorted(held_out, self.state[~train]), self.option[~train]
        for own, leaf in zip(logits, LEAVES, strict=True):
            tree = DecisionTreeRegressor(min_samples_leaf=leaf, random_state=0)
            if targets.kind == "class":
                tree.fit(rows[train], signs[self.state[train]].reshape(train.sum(), -1))
                own[:] = tree.predict(rows[~train]).reshape(own.shape)
            else:
                tree.fit(rows[train], signs[self.state[train], :, self.option[train]])
                own[place[0], :, place[1]] = tree.predict(rows[~train]).reshape(len(place[0]), -1)
        return best_on_validation(targets, logits)
