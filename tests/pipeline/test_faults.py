"""Jobs run as Snakemake runs them, and are killed, starved of disk and made to share GPUs."""

import json
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from tests import tiny
from tests.conftest import SMALL, cli, needs
from worldprobe.config.files import merge
from worldprobe.errors import InputError
from worldprobe.pipeline import store
from worldprobe.pipeline.__main__ import Spec, run
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.resources import request
from worldprobe.pipeline.settings import resolve


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"))


def settings(folder, model, **changes):
    study = {
        "store": str(folder),
        "datasets": {"d": SMALL | {"train": 48, "probe": 1100, "validation": 8, "test": 8}},
        "models": {"m": {"source": str(model), "precision": "fp32"}},
        "experiments": [{"dataset": "d", "model": "m", "adaptations": ["sft"]}],
        "finetune": {"rank": 4, "dropout": 0.1, "learning_rate": 1e-2, "batch_size": 2},
        "activations": {"layers": "all"},
    }
    return merge(study, changes)


def make(job):
    for upstream in job.upstream:
        make(upstream)
    if not job.marker.exists():
        run(Spec.model_validate_json(job.spec), 0)
    return job


def prepared(study, rule):
    """The rule's job, with all that it needs done."""
    job = next(job for job in Graph(resolve(study)).jobs.by_key.values() if job.rule == rule)
    for upstream in job.upstream:
        make(upstream)
    return job


def launch(job, gpus=0, **variables):
    command = [sys.executable, "-u", "-m", "worldprobe.pipeline", str(gpus)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(command, env=os.environ | variables, text=True, **pipes)
    process.stdin.write(job.spec)
    process.stdin.close()
    return process


@pytest.mark.parametrize(
    ("rule", "changes", "sign"),
    [
        ("finetune", {}, "resume.safetensors"),
        ("finetune", {"finetune": {"optimizer": "muon"}}, "resume.safetensors"),
        ("dump_activations", {}, "resume.json"),
    ],
)
def test_a_killed_job_resumes_to_the_result_of_an_unbroken_one(
    tmp_path, model, capsys, rule, changes, sign
):
    unbroken, broken = (
        prepared(settings(tmp_path / name, model, **changes), rule) for name in "ab"
    )
    with launch(broken, WORLDPROBE_CHECKPOINT_MINUTES="0") as process:
        while not (broken.folder / sign).exists():
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not broken.marker.exists()
    assert not store.finished(broken.folder)
    results = [store.finished(make(job).folder) for job in (unbroken, broken)]
    assert "resuming after" in capsys.readouterr().out
    assert results[0].digest == results[1].digest
    assert not list(broken.folder.glob("resume.*"))


def test_a_full_disk_leaves_nothing_finished_and_the_job_goes_on_once_there_is_room(
    tmp_path, model
):
    disk = tmp_path / "disk"
    disk.mkdir()
    mounted = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=7m", "tmpfs", disk], capture_output=True
    )
    needs(mounted.returncode == 0, "a small disk can only be mounted by root")
    try:
        job = prepared(settings(disk, model), "dump_activations")
        with launch(job) as process:
            output = process.stdout.read()
        assert "error: no space is left" in output
        assert "Traceback" not in output
        assert not job.marker.exists()
        assert not store.finished(job.folder)
        subprocess.run(["mount", "-o", "remount,size=64m", disk], check=True)
        unbroken = make(prepared(settings(tmp_path / "roomy", model), "dump_activations"))
        assert store.finished(make(job).folder).digest == store.finished(unbroken.folder).digest
    finally:
        subprocess.run(["umount", disk], check=True)


def test_replacing_local_weights_retrains_and_touching_them_does_not(tmp_path, capsys):
    study = settings(tmp_path / "store", tiny.save(tmp_path / "model"), finetune={"examples": 4})
    losses = []
    for seed, reused in ((0, False), (0, True), (1, False)):
        tiny.save(tmp_path / "model", seed=seed)
        (tmp_path / "model/results.json").write_text(str(losses))
        os.utime(tmp_path / "model/model.safetensors", (len(losses), len(losses)))  # as `cp -p` may
        losses.append(
            list(pd.read_csv(make(prepared(study, "finetune")).folder / "loss.csv")["loss"])
        )
        assert ("is reused" in capsys.readouterr().out) == reused
    assert losses[0] == losses[1] != losses[2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"activations": {"layers": [-12]}},
            r"d-m \(sft\): activations.layers: .*choose from -4 to 3",
        ),
        ({"plan": {"max_new_tokens": 2000}}, "context holds 2048; lower"),
        ({"finetune": {"checkpoints": [25]}}, "training has only 24 steps"),
        ({"models": {"m": {"source": "/no/such/folder"}}}, "neither a folder nor a Hub id"),
    ],
)
def test_a_study_that_cannot_finish_is_refused_by_the_check(tmp_path, model, changes, message):
    with pytest.raises(InputError, match=message):
        make(prepared(settings(tmp_path, model, **changes), "check"))


def test_work_from_a_later_format_is_refused_and_kept(tmp_path, model):
    job = make(prepared(settings(tmp_path, model), "synthesize"))
    manifest = job.folder / store.MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="from a later worldprobe"):
        run(Spec.model_validate_json(job.spec), 0)
    assert (job.folder / "episodes.parquet").exists()


def test_no_two_jobs_share_a_gpu(tmp_path):
    script = (
        "import os, sys\nfrom worldprobe.pipeline.gpus import claim\n"
        "with claim(1):\n    print(os.environ['CUDA_VISIBLE_DEVICES'], flush=True)\n    sys.stdin.read()"
    )
    variables = os.environ | {"CUDA_VISIBLE_DEVICES": "2,5", "TMPDIR": str(tmp_path)}

    def job():
        return subprocess.Popen(
            [sys.executable, "-c", script],
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    with job() as first, job() as second:
        devices = [first.stdout.readline().strip(), second.stdout.readline().strip()]
        assert sorted(devices) == ["2", "5"]
        with job() as third:
            second.kill()
            assert third.stdout.readline().strip() == devices[1]


@pytest.mark.parametrize("variable", ["CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS"])
def test_a_job_that_was_given_a_gpu_and_finds_none_fails_at_once(tmp_path, model, variable):
    job = prepared(settings(tmp_path, model), "finetune")
    with launch(job, 1, **{variable: "99"}) as process:
        assert "error: the job was given GPU" in process.stdout.read()
    assert process.returncode == 1


def test_requests_fit_the_model_and_grow_on_a_retry(tmp_path, model):
    study = settings(tmp_path, model, probe={"width": 8600}, finetune={"examples": 10_000})
    jobs = {job.rule: job for job in Graph(resolve(study)).jobs.by_key.values()}
    path = make(jobs["fetch_model"]).folder / "model.json"
    small = {rule: request(job) for rule, job in jobs.items()}
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"parameters": 13 * 10**9, "hidden_size": 5120})
    )
    large = {rule: request(job) for rule, job in jobs.items()}
    assert {rule for rule in jobs if small[rule].gpu} == {"finetune", "plan", "dump_activations"}
    assert {rule for rule in jobs if large[rule].gpu} == {
        "finetune",
        "plan",
        "dump_activations",
        "train_probes",
    }
    assert small["finetune"].mem_mb < 6000 < 26_000 < large["finetune"].mem_mb
    assert small["finetune"].runtime < 20 < 180 < large["finetune"].runtime
    again = request(jobs["finetune"], 2)
    assert again.mem_mb > large["finetune"].mem_mb
    assert again.runtime > large["finetune"].runtime


def test_clean_removes_only_what_is_named_and_only_in_the_store(tmp_path, model):
    root, outside = tmp_path / "store", tmp_path / "outside"
    old = make(prepared(settings(root, model, datasets={"d": {"seed": 1}}), "synthesize"))
    (tmp_path / "config.yaml").write_text(json.dumps(settings(root, model)))
    used, fetched = (
        make(prepared(settings(root, model), rule)) for rule in ("synthesize", "fetch_model")
    )
    (outside / "thesis").mkdir(parents=True)
    (root / "synthesize/link-0123456789ab").symlink_to(outside)
    (root / "synthesize/notes").mkdir()
    (old.folder / "link").symlink_to(outside)
    before = set(tmp_path.rglob("*"))
    assert old.folder.name in cli("clean", cwd=tmp_path).stdout
    assert "add --yes" in cli("clean", "synthesize", cwd=tmp_path, stdin=subprocess.DEVNULL).stderr
    assert "unknown rule or folder" in cli("clean", "../outside", "--yes", cwd=tmp_path).stderr
    assert set(tmp_path.rglob("*")) == before
    cli("clean", "--unused", "--yes", cwd=tmp_path)
    assert (old.folder.exists(), used.marker.exists()) == (False, True)
    cli("clean", "synthesize", "--yes", cwd=tmp_path)
    assert sorted(path.name for path in (root / "synthesize").iterdir()) == [
        "link-0123456789ab",
        "notes",
    ]
    assert (outside / "thesis").exists()
    assert fetched.marker.exists()
