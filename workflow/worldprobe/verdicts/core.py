"""States, labels and groups in, verdicts out. Every fact is asked in the same way.

1. The linear reader reads each source at each layer, and competes on validation with any others.
2. The best reader is set against the source's strongest control. The controls of `both` include
   the other two sources, so that it counts only for what it adds.
3. "Not found" stands only if the reader finds the same fact once it is planted.
4. A fact is "implied" if it is read no better than another held fact's true values predict it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from worldprobe.analysis import verdicts
from worldprobe.analysis.intervals import interval
from worldprobe.analysis.rows import Row
from worldprobe.formats.verdicts import SOURCES, Source
from worldprobe.probes.features import Features
from worldprobe.probes.predictions import constant_answers
from worldprobe.verdicts.implied import Implied
from worldprobe.verdicts.linear import LinearReader
from worldprobe.verdicts.plants import planted
from worldprobe.verdicts.readings import Fact, Layers, Predictor, Reading, Scorer, best
from worldprobe.verdicts.text import TextControl

SHARES = (1, 3, 10, 30, 50)
"""The shares of the variance, in percent, that plants are given."""
_FIRMNESS = {verdicts.HELD: 2, verdicts.PARTLY: 1}


@dataclass(frozen=True)
class Judgement:
    """The verdict on one fact in one source, with all the readings behind it."""

    fact: Fact
    source: Source
    readings: list[Reading]
    controls: list[Reading]
    verdict: str
    sensitivity: int | None = None
    implied_by: Sequence[str] = ()
    remedy: str = ""

    @classmethod
    def of(
        cls,
        fact: Fact,
        source: Source,
        readers: Sequence[Predictor],
        rivals: Sequence[Predictor],
        scorer: Scorer,
    ) -> Self:
        """The judgement on the best of the readers, against the best of the controls."""
        readings = [scorer(fact, reader) for reader in readers]
        controls = [scorer(fact, rival) for rival in rivals]
        verdict = best(readings).verdict(best(controls))
        remedy = verdicts.REMEDIES.get(verdict, "")
        return cls(fact, source, readings, controls, verdict, remedy=remedy)

    @property
    def chosen(self) -> Reading:
        return best(self.readings)

    @property
    def control(self) -> Reading:
        return best(self.controls)

    def row(self) -> Row:
        """The row of verdicts.csv."""
        return {
            "predicate": self.fact.name,
            "source": self.source,
            "verdict": self.verdict,
            **self.chosen.against(self.control),
            "sensitivity": self.sensitivity,
            "implied_by": " ".join(self.implied_by),
            "cases": self.chosen.test.cases,
            "remedy": self.remedy,
        }

    def depth(self) -> Iterator[Row]:
        """The rows of depth.csv: each reader at each layer."""
        cells = defaultdict(list)
        for reading in self.readings:
            cells[reading.predictor.name, reading.predictor.layer].append(reading)
        for readings in cells.values():
            columns = best(readings).against(self.control)
            yield {"predicate": self.fact.name, "source": self.source, **columns}


def _alike(facts: Sequence[Fact], with_candidates: bool) -> list[list[Fact]]:
    """The facts in groups that have the same states, and perhaps candidates, so that they share work."""
    groups = defaultdict(list)
    for fact in facts:
        key: tuple[Hashable, ...] = (fact.rows.tobytes(),)
        if with_candidates and fact.targets.has_candidates:
            key += (*map(tuple, fact.targets.options), fact.targets.offered.tobytes())
        groups[key].append(fact)
    return list(groups.values())


def linear_readers(
    facts: Sequence[Fact], layers: Layers, source: Source
) -> dict[str, list[Predictor]]:
    """The linear reader of each fact at each layer."""
    found = defaultdict(list)
    for group in _alike(facts, with_candidates=source != "state"):
        for layer in layers.of(source):
            reader = LinearReader(group[0].targets, layers.features(group[0], source, layer))
            for fact in group:
                found[fact.name].append(
                    fact.predictor("linear", reader.answers(fact.targets), layer)
                )
    return found


def _plain_controls(facts: Sequence[Fact], with_mentions: bool) -> dict[str, list[Predictor]]:
    """The best constant answer for each fact, and the control `text` if it has texts."""
    found = {}
    for group in _alike(facts, with_candidates=True):
        first = group[0]
        text = first.texts and TextControl(first.targets, first.texts, with_mentions)
        for fact in group:
            constant = constant_answers(fact.targets)[fact.tabulator.held_out]
            found[fact.name] = [fact.predictor("constant", constant)]
            if text:
                found[fact.name].append(fact.predictor("text", text.answers(fact.targets)))
    return found


def _with_sensitivity(judgement: Judgement, layers: Layers, scorer: Scorer) -> Judgement:
    """A "not found" with the smallest plant that is called held, or undecided if none is.

    Plants go into the middle layer. Where nothing is found, the chosen layer is a matter of chance.
    """
    fact, source, read = judgement.fact, judgement.source, layers.of(judgement.source)
    features = layers.features(fact, source, read[len(read) // 2])

    def reading(vectors: Features) -> Reading:
        answers = LinearReader(fact.targets, vectors).answers(fact.targets)
        return scorer(fact, fact.predictor("plant", answers))

    def is_found(share: int) -> bool:
        vectors, controls = planted(fact.targets, features, share / 100), [judgement.control]
        if source == "both":
            controls.append(reading(Features(None, vectors.e)))
        return reading(vectors).verdict(best(controls)) == verdicts.HELD

    place = bisect_left(SHARES, True, key=is_found)
    if place == len(SHARES):
        return replace(judgement, verdict=verdicts.UNDECIDED, remedy=verdicts.NO_POWER)
    return replace(judgement, sensitivity=SHARES[place])


def _explanation(
    judgement: Judgement, others: Sequence[Judgement], implied: Implied, scorer: Scorer
) -> list[str]:
    """Those of `others` that are held at least as firmly, and whose true values explain the fact.

    They explain it unless the reader beats them, by the paired interval. Each is tried alone, the
    best on validation first, and then all the other facts together if all are so held.
    """
    firmness = _FIRMNESS[judgement.verdict]
    usable = (other for other in others if other.fact.predicate in implied.others)
    firm = [other.fact.name for other in usable if _FIRMNESS.get(other.verdict, 0) >= firmness]
    choices = [[name] for name in firm] + ([firm] if len(firm) == len(implied.others) > 1 else [])
    tried = [(names, scorer(judgement.fact, implied.predictor(names))) for names in choices]
    for names, reading in sorted(tried, key=lambda t: (len(t[0]), -t[1].validation.score[0])):
        if interval(judgement.chosen.test.score - reading.test.score)[0] <= 0:
            return names
    return []


def _with_implications(
    judgements: Sequence[Judgement], implied: Mapping[str, Implied], scorer: Scorer
) -> list[Judgement]:
    """One source's judgements, in which the facts that others imply are marked.

    The weakest on validation go first, and one that is marked explains no further one. So of two
    facts that imply each other, the stronger, or else the first, keeps its verdict.
    """
    found = {judgement.fact.name: judgement for judgement in judgements}
    held = [judgement for judgement in judgements if judgement.verdict in _FIRMNESS]
    for judgement in sorted(held, key=lambda j: -j.chosen.validation.recovery[0])[::-1]:
        name = judgement.fact.name
        others = [other for other in found.values() if other is not judgement]
        if names := _explanation(judgement, others, implied[name], scorer):
            found[name] = replace(judgement, verdict=verdicts.IMPLIED, implied_by=names)
    return list(found.values())


def judge(
    facts: Sequence[Fact],
    layers: Layers,
    units: Mapping[str, Mapping[Any, Any]],
    implied: Mapping[str, Implied] | None = None,
) -> list[Judgement]:
    """A judgement for each fact and source.

    Args:
        facts: The facts that vary. Their labels say which split each state is in.
        layers: The vectors to read.
        units: Each episode's independent unit, for the splits `validation` and `test`.
        implied: Each fact's predictors from the others, if the caller needs them too.
    """
    scorer, implied = Scorer(units), implied or Implied.each_of(facts)
    with_entities = [fact for fact in facts if "entity" in fact.sources]
    plain = {"state": _plain_controls(facts, with_mentions=False)}
    plain["entity"] = plain["both"] = _plain_controls(with_entities, with_mentions=True)
    results: list[Judgement] = []
    for source in SOURCES:
        asked = facts if source == "state" else with_entities
        linear, judgements = linear_readers(asked, layers, source), []
        for fact in asked:
            readers = [*linear[fact.name], *fact.readers.get(source, ())]
            rivals = [*plain[source][fact.name], *fact.controls.get(source, ())]
            if source == "both":
                others = (other for other in results if other.fact is fact)
                rivals += [other.chosen.predictor._replace(name=other.source) for other in others]
            judgement = Judgement.of(fact, source, readers, rivals, scorer)
            if judgement.verdict == verdicts.NOT_FOUND:
                judgement = _with_sensitivity(judgement, layers, scorer)
            judgements.append(judgement)
        results += _with_implications(judgements, implied, scorer)
    return results
