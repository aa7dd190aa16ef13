"""`run`: Snakemake on the study in this folder."""

import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from worldprobe import SNAKEFILE
from worldprobe.cli.conda import ensure_conda
from worldprobe.cli.console import condensed
from worldprobe.cli.folder import STARTER, overlay_files
from worldprobe.config.files import read_overlays
from worldprobe.errors import InputError
from worldprobe.io import locks
from worldprobe.io.digests import digest
from worldprobe.io.files import write_json
from worldprobe.pipeline import closing
from worldprobe.pipeline.environments import SCRATCH
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.settings import load_config
from worldprobe.pipeline.status import Status

_SETS_CORES = ("--cores", "-c", "--jobs", "-j", "--profile")
_LOCKS = Path(".snakemake/locks")


def run(
    preset: str | None,
    configfile: list[Path],
    directory: Path | None,
    full_output: bool,
    arguments: list[str],
) -> None:
    overlay = read_overlays(overlay_files(preset, configfile))
    if directory:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            os.chdir(directory)
        except OSError as error:
            raise InputError(f"--directory {directory}: {error.strerror}") from None
    if not overlay and not Path("config.yaml").exists():
        raise InputError("there is no config.yaml here; `worldprobe init` writes one")
    ensure_conda()
    snakefile = _snakefile()
    only_ours = snakefile == SNAKEFILE or Path(snakefile).read_bytes() == STARTER.encode()
    # Snakemake is slow to start.
    if only_ours and not arguments and (summary := _summary_if_current(overlay)):
        print(f"Nothing to be done.\n{summary}")
        return
    _unlock_after_a_kill()
    command = ["--snakefile", snakefile, *arguments]
    if not any(argument.startswith(_SETS_CORES) for argument in arguments):
        command += ["--cores", "all"]
    if overlay:  # Snakemake's own reader takes neither UTF-16 nor a file of comments
        merged = SCRATCH / f"overlay-{digest(json.dumps(overlay, default=str))}.json"
        if not merged.exists():
            write_json(merged, overlay)
        command += ["--configfile", str(merged)]
    from snakemake.cli import main

    with nullcontext() if full_output or "--verbose" in arguments else condensed():
        main(command)


def _snakefile() -> str:
    """The folder's own Snakefile, if it includes ours."""
    own = Path("Snakefile")
    return str(own) if own.is_file() and b"worldprobe" in own.read_bytes() else SNAKEFILE


def _summary_if_current(overlay: dict[str, Any]) -> str:
    graph = Graph(load_config(overlay))
    status = Status(graph)
    linked = (
        (graph.output / place).resolve() == dump.resolve()
        for place, dump in graph.links.items()
        if graph.by_folder[dump] in status.done
    )
    return "" if status.needed or not all(linked) else closing.summary(status)


def _unlock_after_a_kill() -> None:
    """Snakemake locks before a run makes its claim, so older locks are those of known runs."""
    runs = list(locks.claims(SCRATCH))
    taken = [lock.stat().st_mtime for lock in _LOCKS.glob("*")]
    dead = all(run.known_dead for run in runs)
    if taken and dead and max(taken) <= max((run.began for run in runs), default=0):
        print("An earlier run was killed; going on from where it stopped.")
        shutil.rmtree(_LOCKS)
        shutil.rmtree(SCRATCH / locks.CLAIMS)
