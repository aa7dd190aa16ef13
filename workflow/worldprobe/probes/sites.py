"""The stage `probe_sites`: each predicate's probe at every site and layer of a dump."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from worldprobe.config import Probe, Site
from worldprobe.formats.dumps import Dump
from worldprobe.formats.labels import LABELS, Declaration, read_declarations, write_declarations
from worldprobe.formats.probes import Design
from worldprobe.formats.sites import SiteProbe, write_site_probes
from worldprobe.io.files import atomically
from worldprobe.io.progress import pausable, progress
from worldprobe.probes import features
from worldprobe.probes.features import Features, Vectors
from worldprobe.probes.predictions import Tabulator, decide
from worldprobe.probes.targets import Targets, build_targets
from worldprobe.probes.training import fit


def _states(labels: pd.DataFrame, dump: Dump, site: Site, predicate: str) -> pd.DataFrame:
    """The labelled states, each with the site's row. A fact's own mention goes before any other."""
    rows = dump.index[(dump.index["role"] == site) & dump.index["name"].isin((predicate, ""))]
    rows = rows.reset_index(names="row").sort_values("name", kind="stable")
    rows = rows.drop_duplicates(["episode", "step"], keep="last")
    return labels.merge(rows[["episode", "step", "row"]])


def _designs(predicate: Declaration, layers: list[int], settings: Probe) -> list[Design]:
    embedding = predicate.embedding if predicate.candidates else "none"
    shapes = sorted({(w if d > 1 else 0, d) for w, d in product(settings.width, settings.depth)})
    return [
        Design(predicate.name, "state", layer, embedding, *shape)
        for layer, shape in product(layers, shapes)
    ]


def _predictions(
    design: Design, targets: Targets, dump: Dump, settings: Probe
) -> Iterator[pd.DataFrame]:
    table, e = features.layer_table(dump, design.layer), None
    if design.embedding != "none":
        rows = features.candidate_rows(targets, dump)
        word = design.embedding == "word"
        e = features.word_vectors(dump, rows) if word else Vectors(table, rows)
    inputs = Features(Vectors(table, targets.states["row"].to_numpy(np.int64)), e)
    tabulator = Tabulator(targets, design.predicate)
    for fitted in fit(targets, inputs, settings, max(design.width, 1), design.depth):
        offered = targets.mask[tabulator.held_out][:, fitted.slots]
        chosen = decide(targets.kind, fitted.logits, offered)
        yield tabulator.table(fitted.seed, fitted.slots, chosen, fitted.bits)


def probe_sites(out: Path, labels: Path, activations: list[Path], settings: Probe) -> None:
    """Candidates have their declared embedding at every site. It resumes probe by probe."""
    dump, labelled = Dump(activations), pd.read_parquet(labels / LABELS)
    predicates = [
        p
        for p in read_declarations(labels)
        if (p.name in settings.predicates if settings.predicates else not p.optional)
    ]
    sites = [site for site in get_args(Site) if (dump.index["role"] == site).any()]
    probes: list[SiteProbe] = []

    def left() -> Iterator[tuple[SiteProbe, Targets]]:
        for predicate, site in product(predicates, sites):
            states = _states(labelled, dump, site, predicate.name)
            if targets := build_targets(states, predicate, settings.candidates):
                for design in _designs(predicate, dump.layers, settings):
                    probes.append(SiteProbe(site, design))
                    if not probes[-1].predictions(out).exists():
                        yield probes[-1], targets

    for probe, targets in pausable(progress(left(), "probes at sites")):
        table = pd.concat(_predictions(probe.design, targets, dump, settings), ignore_index=True)
        with atomically(probe.predictions(out)) as partial:
            table.to_parquet(partial)
    write_declarations(out, predicates)
    write_site_probes(out, probes)
