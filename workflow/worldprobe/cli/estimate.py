"""`estimate`: what a study would run and reuse, and its time, memory and disk."""

from pathlib import Path

from tabulate import tabulate

from worldprobe.cli.folder import study_config
from worldprobe.cli.forecast import Forecaster, usable_rate
from worldprobe.cli.space import estimate_bytes, in_units
from worldprobe.errors import InputError
from worldprobe.pipeline import slurm
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.jobs import Job
from worldprobe.pipeline.stages import STAGES
from worldprobe.pipeline.status import Status


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def _computing(status: Status) -> set[Job]:
    """A costly job whose stored work still holds is started, but ends at once."""
    jobs = {job for job in status.needed if not job.stage.costly or status.is_new(job)}
    return jobs | {g for job in jobs for g in status.waits_for(job) if g not in status.done} - (
        status.needed
    )


def estimate(preset: str | None, configfile: list[Path]) -> None:
    config, cluster = study_config(preset, configfile), slurm.is_up()
    status = Status(Graph(config))
    forecaster = Forecaster(status.graph, cluster)
    forecasts, unknown = {}, {}
    computing = _computing(status)
    for job in computing:
        try:
            forecasts[job] = forecaster.of(job)
        except InputError as error:
            unknown[forecaster.experiments[job.size.arm[0]].model] = error
    rows = []
    for rule in STAGES:
        jobs = [job for job in status.graph.jobs if job.rule == rule]
        own = [forecasts[job] for job in jobs if job in forecasts]
        runs = sum(job in computing for job in jobs)
        reuses = sum(bool(status.manifests[job]) for job in jobs if job not in computing)
        row: list[object] = [rule, runs, reuses]
        if own:
            row += [
                _duration(sum(f.seconds for f in own)),
                in_units(1e6 * max(f.memory_mb for f in own)),
                "measured" if all(f.measured for f in own) else "guessed",
            ]
        if runs or reuses:
            rows.append(row + [""] * (6 - len(row)))
    print(tabulate(rows, ("stage", "runs", "reuses", "time", "memory", "basis")), end="\n\n")
    if not computing:
        print("Nothing is left to run.")
        return
    titles = {job.size.arm[0] for job in forecasts if job.stage.computes}
    changed = [e for e in config.selected if e.title in titles]
    disk = sum(estimate_bytes(config, e, forecaster.skeleton(e.model)) for e in changed)
    speed = "a slow GPU" if cluster else f"this machine's {usable_rate() / 1e9:,.0f} GFLOP/s"
    print(
        f"Time:   about {_duration(sum(f.seconds for f in forecasts.values()))}, one job after "
        "another, without downloads and building environments\n"
        f"Memory: about {in_units(1e6 * max(f.memory_mb for f in forecasts.values()))}\n"
        f"Disk:   up to {in_units(disk)} more in the store, guessed\n"
        f"Measured figures are a rehearsal's. Guesses assume {speed};\n"
        "`worldprobe run --until rehearse` measures the model's stages."
    )
    for alias, cause in sorted(unknown.items()):
        print(f"Left out: {alias}, as {cause!s:.60}")
