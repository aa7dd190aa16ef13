"""The stage `tables`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from pathlib import Path

import pandas as pd

from worldprobe.analysis.evaluation import Evaluation, choose_embeddings
from worldprobe.analysis.measures import Measures, Row
from worldprobe.config import Report
from worldprobe.formats.arms import IDENTITY, Arm
from worldprobe.formats.episodes import EPISODES
from worldprobe.formats.models import read_record
from worldprobe.formats.study import remove_study, write_study
from worldprobe.formats.tables import write_csv
from worldprobe.report import layouts
from worldprobe.report.formats import latex, markdown
from worldprobe.report.links import link_all
from worldprobe.report.verdicts import headline

_PROBE = [
    "predicate",
    "layer",
    "embedding",
    "score",
    "random",
    "recovery",
    "net_recovery",
    "inputs",
    "width",
    "depth",
]
_FIRST_COLUMNS = {
    "planning": [],
    "probes": [*_PROBE, "selected"],
    "recovery": _PROBE,
    "abstractions": ["abstraction", "recovery", "net_recovery"],
    "differences": ["quantity", "versus", "difference"],
    "loss": ["seed", "training_step", "loss"],
}


def _reference(measures: Measures, study: list[Measures]) -> Measures | None:
    """What a trained model is compared with: the same experiment's model before training."""
    wanted = {"sft": ("icl", "none", "untrained"), "scratch": ("untrained", "icl", "none")}
    for adaptation in wanted.get(measures.arm.adaptation, ("untrained",)):
        for other in study:
            same = other.arm.experiment == measures.arm.experiment and other.arm.step in (
                None,
                measures.arm.step,
            )
            if same and other.arm.adaptation == adaptation and other is not measures:
                return other
    return None


def _overlap(arms: list[Arm]) -> Iterator[Row]:
    pairs: dict[tuple[str, ...], tuple[Path, Path]] = {}
    for arm in arms:
        splits = {(arm.dataset, s): f for s, f in arm.episodes.items()} | {
            (arm.train_on, "train"): arm.train
        }
        pairs |= {
            (*b, *a): (splits[a], splits[b]) for a, b in combinations(splits, 2) if a[1] != b[1]
        }
    for names, folders in pairs.items():
        first, second = (
            {*pd.read_parquet(f / EPISODES, columns=["identity"])["identity"]} for f in folders
        )
        keys = ("dataset", "split", "other_dataset", "other_split")
        yield dict(zip(keys, names, strict=True)) | {"shared": len(first & second)}


def build_tables(arms: list[Arm], settings: Report) -> dict[str, pd.DataFrame]:
    evaluations = [Evaluation(arm, settings.bootstrap) for arm in arms]
    measured = (Measures(e, e.select(choose_embeddings(e, evaluations))) for e in evaluations)
    # A kept checkpoint may be the final step, which is then listed once.
    study = list({tuple(m.identity.values()): m for m in measured}.values())
    sources: dict[str, Callable[[Measures], Iterable[Row]]] = {
        "planning": Measures.planning,
        "probes": Measures.probes,
        "recovery": Measures.recoveries,
        "abstractions": Measures.abstractions,
        "differences": lambda m: m.differences(_reference(m, study)),
        "loss": Measures.loss,
    }
    if settings.breakdowns:
        sources["breakdowns"] = lambda m: m.breakdowns(settings.breakdowns)
    tables = {"overlap": pd.DataFrame(_overlap(arms))}
    for name, rows in sources.items():
        table = pd.DataFrame([m.identity | row for m in study for row in rows(m)])
        table = table.reindex(
            columns=list(dict.fromkeys([*IDENTITY, *_FIRST_COLUMNS.get(name, []), *table]))
        )
        tables[name] = table.astype(
            {c: "Int64" for c in ("step", "layer", "width", "depth", "seeds") if c in table}
        )
    return tables


def tables(out: Path, output: Path, arms: list[Arm], settings: Report) -> None:
    built = build_tables(arms, settings)
    blocks = {arm.model: read_record(arm.runs[0].subject.record).blocks for arm in arms}
    files, texts = dict(built), {}
    for name, table in settings.tables.items():
        if len(rows := layouts.tidy(table, built, blocks)):
            files[name] = rows
            for suffix, form in (("md", markdown), ("tex", latex)):
                texts[f"{name}.{suffix}"] = form(layouts.cells(table, rows), layouts.caption(table))
    remove_study(output)
    folder = output / "tables"
    for name, rows in files.items():
        write_csv(rows, folder / f"{name}.csv")
    for name, text in texts.items():
        (folder / name).write_text(text)
    written = [
        *(folder / f"{name}.csv" for name in files),
        *(folder / name for name in texts),
        *link_all(output, arms),
    ]
    write_study(output, arms, written)
    (out / "summary.txt").write_text(headline(built))
