"""Real Snakemake and real conda, in copies of the tree that share one set of environments."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from tests.conftest import ROOT
from worldprobe.cli.conda import ensure_conda

SMOKE = ("--configfile", "workflow/presets/smoke.yaml")
COSTLY = {"finetune", "plan", "dump_activations"}
# Toy jobs spend their time importing torch, so two at once, with a core each, halve the wait.
CORES = ("--cores", "2", "--max-threads", "1")


@pytest.fixture(scope="session", autouse=True)
def conda(tmp_path_factory):
    os.environ.setdefault("SNAKEMAKE_CONDA_PREFIX", str(ROOT / ".snakemake/conda"))
    with FileLock(ROOT / ".snakemake/tests.lock"):  # one worker builds, and the other waits
        ensure_conda()
        snakemake(clone(tmp_path_factory.mktemp("envs")), *SMOKE, "--conda-create-envs-only")


def clone(folder):
    for name in ("envs", "profiles", "workflow", "examples"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("Snakefile", "config.yaml", "slurm"):
        shutil.copy2(ROOT / name, folder / name, follow_symlinks=False)
    return folder


def call(command, folder, succeeds=True, **variables):
    result = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | variables,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=1500,
    )
    assert (result.returncode == 0) == succeeds, result.stdout[-8000:]
    return result.stdout


def snakemake(folder, *arguments, **options):
    cores = () if "--profile" in arguments else CORES
    return call(
        [Path(sys.executable).with_name("snakemake"), *cores, *arguments], folder, **options
    )


def rules_in(output):
    return set(re.findall(r"^\s*(?:local)?rule (\w+):", output, re.MULTILINE)) - {"all"}


def planned(folder, *arguments):
    """A dry run that spares itself conda's start, which takes seconds and decides no rerun."""
    return rules_in(snakemake(folder, "--sdm", "env-modules", "--dry-run", *arguments))


@pytest.fixture(scope="session")
def smoke(tmp_path_factory, conda):
    """A clone in which the smoke study has run. Its path is one that a careless shell would break."""
    folder = clone(tmp_path_factory.mktemp("smoke") / "my study")
    (folder / "first.log").write_text(snakemake(folder, *SMOKE))
    return folder


@pytest.fixture
def moved(smoke, tmp_path):
    """The same, moved elsewhere, for a test to change."""
    return Path(shutil.copytree(smoke, tmp_path / "moved", symlinks=True))
