"""The stage `judge_probes`: one model's verdicts, from its dump and the probes trained on it.

It gathers the core's arguments from the store, and needs no GPU. It resumes site by site.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from worldprobe.analysis.intervals import units_of
from worldprobe.analysis.verdicts import NOT_PROBED
from worldprobe.config import Dataset, Site, Split
from worldprobe.data.pairs import statements
from worldprobe.formats.dumps import Dump
from worldprobe.formats.episodes import Episode, stream_episodes
from worldprobe.formats.examples import ANSWER
from worldprobe.formats.labels import LABELS, Declaration, read_declarations
from worldprobe.formats.probes import Design, Implication, read_designs, site_folder
from worldprobe.formats.verdicts import (
    DEPTH,
    VERDICTS,
    Source,
    chosen_predictions,
    sources_of,
)
from worldprobe.io.files import atomically
from worldprobe.io.progress import pausable, progress
from worldprobe.probes import features
from worldprobe.probes.targets import build_targets
from worldprobe.verdicts.core import Judgement, judge
from worldprobe.verdicts.implied import Implied
from worldprobe.verdicts.readings import Fact, Layers, Predictor
from worldprobe.verdicts.text import Window, Words, last_words, words_of
from worldprobe.worlds import World
from worldprobe.worlds.catalogue import load_world, reference


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomically(path) as scratch:
        table.to_parquet(scratch)


def _stored(name: str, path: Path, layer: int | None = None) -> Predictor:
    return Predictor(name, partial(pd.read_parquet, path), layer)


class _Texts:
    """The words around each probed position of some episodes."""

    def __init__(self, folders: Sequence[Path], world: World[Any] | None) -> None:
        self._folders, self._world = folders, world
        self._by_row: dict[int, Words] = {}

    def _before(self, episode: Episode, step: int, site: Site, predicate: str) -> str:
        """The text that ends with the last token of a site."""
        if site == "mention":
            stated = statements(self._world, json.loads(episode.problem)) if self._world else {}
            last = max(span.end for span in episode.mentions) if episode.mentions else 0
            return episode.prompt[: stated[predicate].stop if predicate in stated else last]
        if site == "state":
            return episode.before(episode.positions[step])
        following = next((start for start in episode.starts[step + 1 :] if start >= 0), None)
        ends = {"verb": episode.verb_ends[step], "action": following}
        return f"{episode.prompt}\n{episode.answer[: ends[site]]}"

    def around(self, states: pd.DataFrame, site: Site, predicate: str) -> list[Words]:
        """The words for each state. Predicates that share a row of the dump share its words."""
        wanted = defaultdict(list)
        for name, step, row in states[["episode", "step", "row"]].itertuples(index=False):
            if row not in self._by_row:
                wanted[name].append((step, row))
        for episode in stream_episodes(*self._folders) if wanted else ():
            mentions: dict[str, list[Window]] = {span.name: [] for span in episode.mentions}
            for span in episode.mentions:
                mentions[span.name].append(last_words(episode.prompt[: span.end], mentions))
            trace = words_of(episode.trace, mentions)
            for step, row in wanted.get(episode.episode, ()):
                texts = [self._before(episode, step, site, predicate)]
                if site != "mention" and (message := episode.positions[step].message):
                    texts.append(episode.texts[message - 1])  # such as the prompt of an answer
                follows_trace = site != "mention" and episode.positions[step].message == ANSWER
                windows = [last_words(text, mentions) for text in texts]
                self._by_row[row] = Words(windows, mentions, trace if follows_trace else ())
        return [self._by_row[row] for row in states["row"]]


def _source_of(design: Design) -> Source | None:
    """The source that one of the paper's probes reads, or None if it reads none of the model's."""
    is_contextual = design.embedding == "contextual"
    if design.inputs == "state":
        return "both" if is_contextual else "state"
    return "entity" if design.inputs == "embedding" and is_contextual else None


def _with_predictors(fact: Fact, probes: Path, untrained: Path | None) -> Fact:
    """The fact with the paper's probes as readers, and with the controls that other jobs made."""
    readers: dict[Source, list[Predictor]] = {source: [] for source in fact.sources}
    shared = []
    for design in (d for d in read_designs(probes) if d.predicate == fact.name):
        if source := _source_of(design):
            readers[source].append(_stored("paper", design.predictions(probes), design.layer))
        elif design.inputs in ("history", "embedding"):
            shared.append(_stored(design.inputs, design.predictions(probes)))
    controls = {}
    for source in fact.sources:
        controls[source] = [*shared]
        if untrained and (path := chosen_predictions(untrained, fact.name, source)).exists():
            controls[source].append(_stored("untrained", path))
    return replace(fact, readers=readers, controls=controls)


def _write_predictions(out: Path, judgement: Judgement, layers: list[int]) -> None:
    """Those of the chosen reader, and of what recovery.csv sets beside the paper's probe."""
    fact, source = judgement.fact, judgement.source
    _write(judgement.chosen.predictor.predictions(), chosen_predictions(out, fact.name, source))
    for control in (reading.predictor for reading in judgement.controls):
        if control.name == "text" and source != "both":
            design = Design.text(fact.name, with_mentions=source == "entity")
            _write(control.predictions(), design.predictions(out))
    embeddings = {"state": "none" if fact.candidates is None else "word", "both": "contextual"}
    for name, predictions, layer in (reading.predictor for reading in judgement.readings):
        if name == "linear" and layer in layers and source in embeddings:
            design = Design(fact.name, "linear", layer, embeddings[source])
            _write(predictions(), design.predictions(out))


def _write_tables(
    out: Path, predicates: Sequence[Declaration], judgements: Sequence[Judgement]
) -> None:
    depth = [row for judgement in judgements for row in judgement.depth()]
    _write(pd.DataFrame(depth), out / DEPTH)
    rows = {(j.fact.name, j.source): j.row() for j in judgements}
    verdicts = [
        rows.get((p.name, source), {"predicate": p.name, "source": source, "verdict": NOT_PROBED})
        for p in predicates
        for source in sources_of(has_entities=p.candidates is not None)
    ]
    _write(pd.DataFrame(verdicts), out / VERDICTS)


def judge_probes(
    out: Path,
    labels: Path,
    episodes: Mapping[Split, Path],
    activations: list[Path],
    probes: Path,
    candidates: int | None = None,
    sites: Sequence[Site] = ("state",),
    after_verb: bool = False,
    untrained: Path | None = None,
    dataset: Dataset | None = None,
) -> None:
    """Judges every predicate that `train_probes` probed, at every site.

    Args:
        out: The job's folder.
        labels: The folder of the stage `label`.
        episodes: The folder of each probed split's episodes.
        activations: The shards of the dump.
        probes: The folder of the stage `train_probes`.
        candidates: The most candidates for a slot, as the probes had it.
        sites: Where the probes were trained.
        after_verb: Whether the predicates that ask for it are read after the next action's verb.
        untrained: The folder of this stage for the same model with random weights, as a control.
        dataset: The world, which says where a prompt states a fact. Only the site `mention` needs it.
    """
    dump, labelled = Dump(activations), pd.read_parquet(labels / LABELS)
    layers = Layers(*(features.tables_by_layer(dump, part) for part in ("states", "entities")))
    texts = _Texts([*episodes.values()], load_world(reference(dataset)) if dataset else None)
    units = {split: units_of(episodes[split]) for split in ("validation", "test")}
    predicates = read_declarations(probes)
    every_site: list[Site] = ["state", *(site for site in sites if site != "state")]
    left = [s for s in every_site if not (site_folder(out, s) / VERDICTS).exists()]
    for site in pausable(progress(left, "sites")):
        folder, facts = site_folder(out, site), []
        for predicate in predicates:
            read_at = features.site_read(predicate, site, after_verb)
            states = features.probed_states(labelled, dump, read_at, predicate.name)
            if targets := build_targets(states, predicate, candidates):
                entities = features.candidate_rows(targets, dump) if predicate.candidates else None
                rows = targets.states["row"].to_numpy(np.int64)
                words = texts.around(targets.states, read_at, predicate.name)
                fact = Fact(predicate, targets, rows, entities, texts=words)
                control = untrained and site_folder(untrained, site)
                facts.append(_with_predictors(fact, site_folder(probes, site), control))
        implied = Implied.each_of(facts)
        judgements = judge(facts, layers, units, implied)
        for judgement in judgements:
            _write_predictions(folder, judgement, dump.layers)
        for name, own in implied.items():
            if own.others:
                predictor = own.predictor([other.name for other in own.others])
                _write(predictor.predictions(), Implication(name).predictions(folder))
        _write_tables(folder, predicates, judgements)
