"""Every stage, declared once. The graph, the rules and the runner read these declarations."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, ParamSpec

from worldprobe.formats.models import RECORD

if TYPE_CHECKING:
    from worldprobe.audit.stage import audit
    from worldprobe.data.episodes import synthesize
    from worldprobe.data.judging import judge
    from worldprobe.data.labels import label
    from worldprobe.lm.gates.check import check
    from worldprobe.lm.gates.rehearsal import rehearse
    from worldprobe.lm.interventions.stage import intervene
    from worldprobe.lm.loading.fetch import fetch_model
    from worldprobe.lm.running.activations import dump_activations
    from worldprobe.lm.running.plan import plan
    from worldprobe.lm.training.finetune import finetune
    from worldprobe.probes.stage import train_probes
    from worldprobe.report.figures import figures
    from worldprobe.report.page import report
    from worldprobe.report.planning import score_plans
    from worldprobe.report.tables import tables
    from worldprobe.verdicts.stage import judge_probes
    from worldprobe.verdicts.traces import judge_traces

P = ParamSpec("P")
STAGES: dict[str, "Stage[Any]"] = {}
"""By rule, in the order of the method."""


@dataclass(frozen=True)
class Stage(Generic[P]):
    rule: str
    module: str
    """It has a function with the rule's name, which takes the job's folder first."""
    signature: Callable[[], Callable[Concatenate[Path, P], object]]
    """Gives that function to the type checker alone, as the Snakefile cannot import torch."""
    environment: Literal["data", "model", "report"]
    computes: bool = False
    """Whether it runs torch on the job's device."""
    revision: int | None = None
    """Costly stages ignore their source. Raise this when their results change."""
    online: bool = False
    repeats: bool = False
    """It tests things outside the store, so an earlier result is never reused."""
    keeps: tuple[str, ...] = ()
    """Files that the stage is shown again when it reruns."""
    ignores: tuple[str, ...] = ()
    """Source files of a world that cannot change the stage's result."""
    assets: tuple[str, ...] = ()
    """Files of the package, other than modules, that can."""
    only_names: tuple[str, ...] = ()
    """Rules whose folders it is told of, but does not need."""

    def __post_init__(self) -> None:
        STAGES[self.rule] = self

    @property
    def costly(self) -> bool:
        return self.revision is not None


_NOT_TEXT = ("replace/predicates.py", "replace/edits.py")
_NOT_RULES = ("replace/parser.py", "replace/sampling.py", "replace/edits.py")

SYNTHESIZE = Stage("synthesize", "data.episodes", lambda: synthesize, "data", ignores=_NOT_TEXT)
AUDIT = Stage("audit", "audit.stage", lambda: audit, "data", ignores=_NOT_RULES)
FETCH_MODEL = Stage(
    "fetch_model", "lm.loading.fetch", lambda: fetch_model, "model", online=True, keeps=(RECORD,)
)
CHECK = Stage("check", "lm.gates.check", lambda: check, "model", online=True, repeats=True)
REHEARSE = Stage("rehearse", "lm.gates.rehearsal", lambda: rehearse, "model", computes=True)
FINETUNE = Stage(
    "finetune", "lm.training.finetune", lambda: finetune, "model", computes=True, revision=1
)
PLAN = Stage("plan", "lm.running.plan", lambda: plan, "model", computes=True, revision=2)
JUDGE = Stage("judge", "data.judging", lambda: judge, "data", ignores=_NOT_TEXT)
LABEL = Stage(
    "label",
    "data.labels",
    lambda: label,
    "data",
    ignores=(*_NOT_RULES, "replace/wording.py", "replace/terse.py"),
)
DUMP_ACTIVATIONS = Stage(
    "dump_activations",
    "lm.running.activations",
    lambda: dump_activations,
    "model",
    computes=True,
    revision=1,
)
TRAIN_PROBES = Stage("train_probes", "probes.stage", lambda: train_probes, "model", computes=True)
JUDGE_PROBES = Stage("judge_probes", "verdicts.stage", lambda: judge_probes, "model", computes=True)
JUDGE_TRACES = Stage(
    "judge_traces", "verdicts.traces", lambda: judge_traces, "model", computes=True
)
INTERVENE = Stage(
    "intervene",
    "lm.interventions.stage",
    lambda: intervene,
    "model",
    computes=True,
    revision=4,
    ignores=("replace/parser.py", "replace/sampling.py"),
)
SCORE_PLANS = Stage(
    "score_plans",
    "report.planning",
    lambda: score_plans,
    "report",
    ignores=_NOT_TEXT,
    only_names=(
        "label",
        "dump_activations",
        "train_probes",
        "judge_probes",
        "judge_traces",
        "intervene",
    ),
)
TABLES = Stage(
    "tables",
    "report.tables",
    lambda: tables,
    "report",
    assets=("*/published/*.csv",),
    only_names=("dump_activations",),
)
FIGURES = Stage("figures", "report.figures", lambda: figures, "report")
REPORT = Stage(
    "report",
    "report.page",
    lambda: report,
    "report",
    assets=("report/templates/*",),
    only_names=("dump_activations", "rehearse"),
)
