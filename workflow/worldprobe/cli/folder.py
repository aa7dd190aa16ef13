"""`init` and `run`: a study folder, and the workflow that ships with the package."""

import os
import shutil
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from worldprobe.cli.conda import ensure_conda
from worldprobe.config import Config
from worldprobe.config.files import merge, read_yaml
from worldprobe.errors import InputError, unknown
from worldprobe.pipeline.settings import load_config
from worldprobe.pipeline.stages import PACKAGE
from worldprobe.pipeline.study import Study

ROOT = (
    PACKAGE / "bundled" if (PACKAGE / "bundled" / "Snakefile").exists() else PACKAGE.parent.parent
)
"""Where the Snakefile is: inside the wheel, or at the top of a checkout."""
_SETS_CORES = ("--cores", "-c", "--jobs", "-j", "--profile")


def _overlays(preset: str | None, configfile: list[Path]) -> list[Path]:
    presets = {path.stem: path for path in sorted(ROOT.glob("workflow/presets/*.yaml"))}
    if preset and preset not in presets:
        raise unknown("preset", preset, presets)
    return [presets[preset], *configfile] if preset else configfile


def _overlay(files: list[Path]) -> dict[str, Any]:
    return reduce(merge, map(read_yaml, files), dict[str, Any]())


def study_config(preset: str | None, configfile: list[Path]) -> Config:
    return load_config(_overlay(_overlays(preset, configfile)))


def init(folder: Path) -> None:
    for name in ("config.yaml", "profiles", "slurm"):
        if os.path.lexists(folder / name):
            raise InputError(f"{folder / name} exists already; nothing was written")
    try:
        shutil.copytree(ROOT / "profiles", folder / "profiles")
        shutil.copyfile(ROOT / "config.yaml", folder / "config.yaml")
        (folder / "slurm").symlink_to("profiles/slurm")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    print(f"Wrote {folder / 'config.yaml'}. In that folder, `worldprobe run` runs the study.")


def run(preset: str | None, configfile: list[Path], arguments: list[str]) -> None:
    files = _overlays(preset, configfile)
    if not _overlay(files) and not Path("config.yaml").exists():
        raise InputError("there is no config.yaml here; `worldprobe init` writes one")
    ensure_conda()
    # Snakemake and conda take seconds to start.
    if not arguments and (study := Study(_overlay(files))).is_current():
        print(f"Nothing to be done.\n{study.summary()}")
        return
    cores = [] if any(a.startswith(_SETS_CORES) for a in arguments) else ["--cores", "all"]
    overlays = ["--configfile", *map(str, files)] if files else []
    command = [*overlays, *cores, "--snakefile", str(ROOT / "Snakefile"), *arguments]
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *command])
