import re
import tempfile
from pathlib import Path

import pytest

from tests.conftest import needs
from tests.workflow import slurm
from tests.workflow.conftest import COSTLY, SMOKE, call, clone, snakemake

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
    assert {rule_of(job) for job in submitted if "TresPerJob" in job} == COSTLY
    assert not {"fetch_model", "check"} & {rule_of(job) for job in submitted}
    for job in submitted:
        if rule_of(job) in COSTLY:
            assert job["TresPerJob"].endswith("gpu:1")
            assert (job["MinMemoryNode"], job["TimeLimit"]) == (
                "5036M",
                "00:16:00",
            )  # for 14M parameters
    small = [job for job in submitted if rule_of(job) not in {*COSTLY, "train_probes"}]
    assert len(small) <= 4  # in place of 11


@pytest.mark.usefixtures("smoke")  # to run on the same worker
def test_a_failed_job_is_retried_with_more_and_then_reported(folder, variables):
    failing = (
        "--config",
        "compute={allow_cpu: false}",
        "plan={batch_size: 3}",
        "experiments=[{dataset: gripper-tiny, model: pythia-14m, adaptations: icl}]",
    )
    output = snakemake(
        folder, *QUICK, "--retries", "1", *SMOKE, *failing, succeeds=False, **variables
    )
    assert "Error in rule plan" in output
    assert "error: gripper-tiny-pythia-14m: the job was given GPU" in output
    failed = [
        (job["MinMemoryNode"], job["TimeLimit"])
        for job in jobs(folder, variables)
        if job["JobState"] == "FAILED"
    ]
    assert failed == [("5036M", "00:16:00"), ("7553M", "00:31:00")]
