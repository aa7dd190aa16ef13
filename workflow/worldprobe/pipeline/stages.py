"""The stages, and which source files each one depends on."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from worldprobe.io.digests import digest, file_digest

PACKAGE = Path(__file__).resolve().parent.parent
_NEVER = ("__init__.py", "config/__init__.py", "errors.py", "io/progress.py")
_PREDICATES = ("worlds/replace/predicates.py",)
_IMPORT = re.compile(r"^ *from (worldprobe[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
"""Parsing the package instead would slow every start of Snakemake."""


@dataclass(frozen=True)
class Stage:
    module: str
    """It has a function with the rule's name."""
    revision: int | None = None
    """Costly stages ignore their source. Raise this when their results change."""
    resumes: bool = False
    """Finished work is reused, and unfinished work continued, while the inputs are equal."""
    keeps: tuple[str, ...] = ()
    """Files that the stage is shown again when it reruns."""
    ignores: tuple[str, ...] = ()
    assets: tuple[str, ...] = ()


STAGES = {
    "synthesize": Stage("data.episodes", ignores=_PREDICATES),
    "fetch_model": Stage("lm.fetch", keeps=("model.json",)),
    "check": Stage("lm.preflight"),
    "finetune": Stage("lm.finetune", revision=1, resumes=True),
    "plan": Stage("lm.decoding", revision=1, resumes=True),
    "judge": Stage("data.judging", ignores=_PREDICATES),
    "label": Stage("data.labels"),
    "dump_activations": Stage("lm.activations", revision=1, resumes=True),
    "train_probes": Stage("probes.stage", resumes=True),
    "audit": Stage("audit.stage"),
    "tables": Stage("report.tables", assets=("report/published/*.csv",)),
    "figures": Stage("report.figures"),
    "report": Stage("report.page", assets=("report/templates/*",)),
}


@cache
def _imports(file: Path) -> set[Path]:
    names = set()
    for module, imported in _IMPORT.findall(file.read_text(encoding="utf-8")):
        names |= {module, *(f"{module}.{name}" for name in re.findall(r"\w+", imported))}
    paths = (PACKAGE.joinpath(*name.split(".")[1:]) for name in names)
    return {f for p in paths for f in (p.with_suffix(".py"), p / "__init__.py") if f.is_file()}


@cache
def code_digest(rule: str) -> str:
    """Of the stage's module, all that it imports from this package, and its assets."""
    stage = STAGES[rule]
    if stage.revision is not None:
        return f"revision {stage.revision}"
    files, new = set[Path](), {PACKAGE / f"{stage.module.replace('.', '/')}.py"}
    while new:
        files |= new
        new = (
            set().union(*map(_imports, new)) - files - {PACKAGE / f for f in _NEVER + stage.ignores}
        )
    files |= {file for pattern in stage.assets for file in PACKAGE.glob(pattern)}
    return digest({str(file.relative_to(PACKAGE)): file_digest(file) for file in files})
