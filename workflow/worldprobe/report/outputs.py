"""The paths of a study's results within its output folder. They follow from the config alone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from worldprobe.config import Report
from worldprobe.formats.arms import Arm, Run
from worldprobe.formats.schemas import BREAKDOWNS, CAUSAL, PLANNING, PROBING, REASONING
from worldprobe.formats.subject import weights_folder
from worldprobe.io.digests import digest

ANSWER_TABLES = ("planning", "lengths", "failures")
FOR_PAPERS = ("verdicts", "interventions")
"""The tables that every study also writes as LaTeX."""
REPORT = Path("report.html")
PLANS = "plans.parquet"
_MAX_NAME_BYTES = 255


def table_file(name: str, suffix: str = "csv") -> Path:
    return Path("tables", f"{name}.{suffix}")


def figure_file(name: str, suffix: str) -> Path:
    return Path("figures", f"{name}.{suffix}")


def _folder_name(name: str) -> str:
    """The name itself if a file system takes it, and else its start and a digest of the whole."""
    safe = re.sub(r"[^\w.-]+", "-", name).strip(".-")
    fits = safe == name and len(name.encode()) <= _MAX_NAME_BYTES
    return name if fits else f"{safe[:40]}-{digest(name)[:6]}".lstrip("-")


def _runs(arms: Iterable[Arm]) -> Iterator[tuple[Path, Arm, Run]]:
    """Each run, with its folder under `experiments/` and its arm."""
    for arm in arms:
        folder = Path("experiments", _folder_name(arm.experiment), arm.adaptation)
        if arm.step is not None:
            folder /= f"step-{arm.step}"
        for run in arm.runs:
            yield (folder / f"seed-{run.seed}" if len(arm.runs) > 1 else folder), arm, run


def episode_copies(arms: Sequence[Arm]) -> dict[Path, Path]:
    """The place of each copy of episodes, and the stored file that it is a copy of."""
    splits = {
        Path("datasets", arm.dataset, f"{split}.parquet"): folder
        for arm in arms
        for split, folder in arm.episodes.items()
    }
    folders = splits | {here / PLANS: run.plans for here, _, run in _runs(arms) if run.plans}
    return {place: folder / "episodes.parquet" for place, folder in folders.items()}


def weight_links(arms: Sequence[Arm]) -> dict[Path, Path]:
    """The place of each link to trained weights, and their folder."""
    return {
        here / ("adapter" if arm.adaptation == "sft" else "weights"): weights_folder(
            run.subject.tuned, run.subject.step
        )
        for here, arm, run in _runs(arms)
        if run.subject.tuned
    }


def probe_links(arms: Sequence[Arm]) -> dict[Path, Path]:
    """The place of each link to labels or to probes, and their folder."""
    return {
        here / name: folder
        for here, _, run in _runs(arms)
        for name, folder in (("labels", run.labels), ("probes", run.probes))
    }


def activation_links(arms: Sequence[Arm]) -> dict[Path, Path]:
    """The place of each link to a shard of a dump, and its folder."""
    return {
        here / (f"activations-{i}" if i else "activations"): shard
        for here, _, run in _runs(arms)
        for i, shard in enumerate(run.activations)
    }


def has_causal_tables(arms: Sequence[Arm]) -> bool:
    """Whether any arm is intervened on, or probed at further sites."""
    return any(arm.interventions or arm.sites != ("state",) for arm in arms)


def has_answers(arms: Sequence[Arm]) -> bool:
    """Whether any arm's task scores answers."""
    return any(run.plans for arm in arms for run in arm.runs)


def early_table_files(arms: Sequence[Arm]) -> list[Path]:
    """The tables of the stage `score_plans` that can have rows."""
    unused = () if has_answers(arms) else ANSWER_TABLES
    return [table_file(name) for name in PLANNING if name not in unused]


def table_files(arms: Sequence[Arm], settings: Report) -> list[Path]:
    """What the stage `tables` writes."""
    names = list(PROBING)
    if settings.breakdowns:
        names += BREAKDOWNS
    if any(run.traces for arm in arms for run in arm.runs):
        names += REASONING
    if has_causal_tables(arms):
        names += CAUSAL
    asked = (table_file(name, s) for name in settings.tables for s in ("csv", "md", "tex"))
    return [*map(table_file, names), *(table_file(name, "tex") for name in FOR_PAPERS), *asked]


def figure_names(arms: Sequence[Arm]) -> list[str]:
    """Each figure as `{kind}-{dataset}`, without the kinds that cannot have data."""
    names = []
    for arm in arms:
        possible = {
            "overview": True,
            "depth": True,
            "abstractions": arm.has_abstractions,
            "planning": has_answers([arm]),
            "predicates": True,
            "embeddings": arm.has_candidates,
            "loss": any(run.subject.tuned for run in arm.runs),
            "layers": arm.sweeps_layers,
            "series": arm.in_series and arm.has_abstractions,
            "reasoning": any(run.traces for run in arm.runs),
            "interventions": arm.interventions is not None,
        }
        names += [f"{kind}-{arm.dataset}" for kind, drawn in possible.items() if drawn]
    return list(dict.fromkeys(names))


def figure_files(arms: Sequence[Arm]) -> list[Path]:
    """What the stage `figures` writes."""
    return [figure_file(name, s) for name in figure_names(arms) for s in ("png", "pdf", "csv")]
