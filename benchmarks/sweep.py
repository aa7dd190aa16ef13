"""From texts to every fact's score at every layer, against nnsight with scikit-learn."""

import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from benchmarks.models import BATCH, Course, with_nnsight
from benchmarks.race import Sides
from worldprobe.config import PROBED_SPLITS, Activations, Loading, Origin
from worldprobe.data.episodes import synthesize
from worldprobe.data.labels import label
from worldprobe.formats.dumps import Dump
from worldprobe.formats.episodes import stream_episodes
from worldprobe.formats.labels import LABELS, read_declarations
from worldprobe.formats.subject import Subject
from worldprobe.lm.loading.fetch import fetch_model
from worldprobe.lm.prompts import load_prompter
from worldprobe.lm.running.activations import dump_activations
from worldprobe.lm.running.batches import by_length, padded
from worldprobe.pipeline.settings import load_config
from worldprobe.probes.features import tables_by_layer
from worldprobe.probes.targets import Answers, Targets, build_targets
from worldprobe.verdicts.core import linear_readers
from worldprobe.verdicts.linear import decided, outputs_by_name
from worldprobe.verdicts.readings import Fact, Layers
from worldprobe.verdicts.ridge import PENALTIES
from worldprobe.worlds.catalogue import reference

SIZES = {"probe": 240, "validation": 60, "test": 80}
"""Two fifths of the default study's episodes."""


def _accuracy(predictions: pd.DataFrame) -> float:
    test = predictions[predictions["split"] == "test"]
    return float((test["truth"] == test["predicted"]).mean())


def _with_scikit_learn(targets: Targets, states: np.ndarray) -> Answers:
    """One regression for each penalty, over all of the fact's slots and names at once."""
    (outputs, true), train = outputs_by_name(targets), targets.split("probe")
    scaled, wanted = StandardScaler().fit(states[train]).transform(states), true[train].toarray()
    fits = (Ridge(alpha).fit(scaled[train], wanted) for alpha in train.sum() * PENALTIES)
    with warnings.catch_warnings(action="ignore"):  # the smallest penalty is ill-conditioned
        predicted = np.array([fit.predict(scaled[~train]) for fit in fits])
    return decided(targets, np.take_along_axis(predicted[:, :, None], outputs[None, ~train], 3))


def _traced(subject: Subject, texts: list[tuple[list[int], list[int]]]) -> Callable[[], np.ndarray]:
    """A function that gives the (layers, states, hidden) states, from one trace for each batch."""
    traced = with_nnsight(subject)
    import nnsight

    @torch.no_grad()
    def states() -> np.ndarray:
        rows: dict[int, torch.Tensor] = {}
        for batch in by_length([ids for ids, _ in texts], BATCH):
            ids = padded([texts[i][0] for i in batch], traced.device)
            with traced.trace(ids, use_cache=False) as tracer:
                inputs = [block.input for block in traced.model.layers]
                layers = nnsight.save(torch.stack([*inputs, traced.model.norm.output]))
                tracer.stop()
            rows |= {i: layers[:, row, texts[i][1]].float().cpu() for row, i in enumerate(batch)}
        return torch.cat([rows[i] for i in sorted(rows)], 1).numpy()

    return states


def sweep(course: Course, sizes: dict[str, int] = SIZES) -> Sides:
    """The result is each fact's share of right answers on test, at each layer.

    Both sides read the state with ridge regression. Ours is the stage that dumps, with its loading
    of the model and its entities' rows, and then the linear reader.
    """
    folder = course.folder
    dataset = next(iter(load_config({}).datasets.values())).model_copy(update=sizes)
    splits = {split: folder / split for split in PROBED_SPLITS}
    for split, own in splits.items():
        own.mkdir()
        synthesize(own, dataset, split)
    label(folder, reference(dataset), splits, {})
    fetch_model(folder, Origin(source=course.source))
    loading = Loading(chat_template="", quantization=course.quantization)
    subject = Subject(record=folder, loading=loading)
    labels = pd.read_parquet(folder / LABELS).reset_index(names="row")
    facts = [
        Fact(predicate, targets, targets.states["row"].to_numpy())
        for predicate in read_declarations(folder)
        if not predicate.optional and (targets := build_targets(labels, predicate, None))
    ]

    def ours() -> torch.Tensor:
        out = Path(mkdtemp(dir=folder))
        dump_activations(out, subject, list(splits.values()), Activations(batch_size=BATCH), (0, 1))
        dump = Dump([out])
        states = np.flatnonzero(dump.index["role"] == "state")
        placed = [Fact(fact.predicate, fact.targets, states[fact.rows]) for fact in facts]
        found = linear_readers(placed, Layers(tables_by_layer(dump, "states")), "state")
        return torch.tensor([[_accuracy(p.predictions()) for p in found[f.name]] for f in facts])

    yield "ours", ours

    encoded = load_prompter(subject, "").encode(list(stream_episodes(*splits.values())))
    read = _traced(subject, [(e.prompt + e.answer, list(e.marked.values())) for e in encoded])

    def usual() -> torch.Tensor:
        def score(fact: Fact, states: np.ndarray) -> float:
            answers = _with_scikit_learn(fact.targets, states[fact.rows])
            return _accuracy(fact.tabulator.whole(answers))

        layers = read()
        return torch.tensor([[score(fact, states) for states in layers] for fact in facts])

    yield "nnsight", usual
