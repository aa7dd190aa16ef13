import json
import os
import re
import shutil
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.conftest import cli, needs
from tests.workflow import slurm
from tests.workflow.conftest import COSTLY, SMOKE, call, clone, holder_of, snakemake

ON_GPU = {"rehearse", *COSTLY}
QUICK = (
    "--profile",
    "slurm",
    "--slurm-init-seconds-before-status-checks",
    "2",
    "--seconds-between-status-checks",
    "2",
    "--latency-wait",
    "5",
    "--max-threads",
    "1",
)


@pytest.fixture(scope="module")
def variables():
    needs(not slurm.obstacle(), slurm.obstacle())
    with (
        tempfile.TemporaryDirectory() as folder,
        slurm.cluster(Path(folder)) as found,
    ):  # a socket's path is short
        yield found


@pytest.fixture(scope="module")
def folder(tmp_path_factory, variables):
    folder = clone(tmp_path_factory.mktemp("cluster"))
    profile = folder / "profiles/slurm/config.yaml"
    profile.write_text(
        profile.read_text().replace("# slurm_partition: my-partition", "slurm_partition: mine")
    )
    snakemake(folder, *QUICK, *SMOKE, **variables)
    return folder


def jobs(folder, variables):
    lines = call(["scontrol", "--oneliner", "show", "jobs"], folder, **variables).splitlines()
    return [dict(re.findall(r"(\w+)=(\S+)", line)) for line in lines]


def rule_of(job):
    return re.sub(r"^rule_|_wildcards.*", "", job["Comment"])


def test_the_smoke_study_gives_the_local_tables_and_each_job_asks_for_what_it_needs(
    folder, variables, smoke
):
    for table in smoke.glob("results/smoke/tables/*"):
        assert (folder / "results/smoke/tables" / table.name).read_text() == table.read_text()
    submitted = jobs(folder, variables)
    assert {(job["JobState"], job["Partition"]) for job in submitted} == {("COMPLETED", "mine")}
    assert {rule_of(job) for job in submitted if "TresPerJob" in job} == ON_GPU
    assert not {"fetch_model", "check"} & {rule_of(job) for job in submitted}
    for job in submitted:
        if rule_of(job) in ON_GPU:
            assert job["TresPerJob"].endswith("gpu:1")
            assert (job["MinMemoryNode"], job["TimeLimit"]) == (
                "5036M",
                "00:16:00",
            )  # for 14M parameters
    small = [job for job in submitted if rule_of(job) not in {*ON_GPU, "train_probes"}]
    assert len(small) <= 4  # in place of 12


def test_doctor_answers_for_the_compute_nodes(folder, variables):
    result = cli("doctor", "--preset", "smoke", cwd=folder, env=os.environ | variables)
    assert jobs(folder, variables)[-1]["Partition"] == "mine"
    assert re.search(r"PROBLEM \S+: torch \S+ finds no GPU", result.stdout)  # ours are stand-ins
    assert re.search(r"ok +\S+: store: locks work", result.stdout)
    assert re.search(r"ok +\S+: model pythia-14m: its files are visible", result.stdout)


def test_a_failed_rehearsal_is_retried_with_more_and_stops_the_models_jobs(folder, variables):
    failing = (
        "--config",
        "compute={allow_cpu: false, max_hours: 0.5}",
        "plan={batch_size: 3}",
        "experiments=[{dataset: gripper-tiny, model: pythia-14m, adaptations: icl}]",
    )
    before = len(jobs(folder, variables))
    output = snakemake(
        folder, *QUICK, "--retries", "1", *SMOKE, *failing, succeeds=False, **variables
    )
    assert "Failed:\nerror: the job was given GPU" in output
    submitted = [
        (rule_of(job), job["JobState"], job["MinMemoryNode"], job["TimeLimit"])
        for job in jobs(folder, variables)[before:]
    ]
    assert submitted == [
        ("rehearse", "FAILED", "5036M", "00:16:00"),
        ("rehearse", "FAILED", "7553M", "00:30:00"),
    ]


def test_training_goes_on_past_three_time_limits_and_a_preemption(folder, variables, tmp_path):
    """The first three jobs are told that their time is all but up, which spares the test minutes."""
    [tuned] = folder.glob("results/store/finetune/*")
    unbroken, clock = json.loads((tuned / "manifest.json").read_text()), tmp_path / "squeue"
    shutil.rmtree(tuned)
    clock.write_text(
        f'#!/bin/sh\ncase "$*" in *%L*) echo >> {tmp_path}/jobs\n'
        f"[ $(wc -l < {tmp_path}/jobs) -le 3 ] && exec echo 0:01;; esac\n"
        f'SLURM_CONF={variables["SLURM_CONF"]} exec {shutil.which("squeue")} "$@"\n'
    )
    clock.chmod(0o755)
    (tmp_path / "jobs").touch()
    hurried = variables | {"PATH": f"{tmp_path}:{variables['PATH']}"}
    options = ("--retries", "0", "--forcerun", "finetune", "--until", "finetune")
    with ThreadPoolExecutor() as pool:
        saving = ("--config", "compute={checkpoint_minutes: 0}")
        run = pool.submit(snakemake, folder, *QUICK, *options, *SMOKE, *saving, **hurried)

        def wait(ready):
            while not ready():
                assert not run.done(), run.result()
                time.sleep(0.01)

        wait(lambda: (tmp_path / "jobs").stat().st_size == 4)
        saved = (tuned / "resume.safetensors").stat().st_mtime_ns
        wait(lambda: (tuned / "resume.safetensors").stat().st_mtime_ns > saved)
        os.kill(holder_of(tuned), signal.SIGSTOP)
        call(["srun", "--partition=urgent", "--exclusive", "--gpus=2", "true"], folder, **variables)
        run.result()
    [job] = (job for job in jobs(folder, variables) if job["Restarts"] != "0")
    assert (rule_of(job), job["Restarts"], job["JobState"]) == ("finetune", "4", "COMPLETED")
    assert json.loads((tuned / "manifest.json").read_text())["content"] == unbroken["content"]
