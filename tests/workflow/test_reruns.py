import json
import re
import shutil

import pandas as pd
import pytest

from tests.conftest import cli
from tests.workflow.conftest import COSTLY, SMOKE, clone, planned, rules_in, snakemake
from worldprobe.pipeline.stages import STAGES

RESULTS = {"tables", "figures", "report"}
IDENTITY = ["experiment", "dataset", "train_on", "model", "adaptation", "step"]
COLUMNS = {
    "planning": "legal success optimal episodes success_low success_high seen_structures",
    "probes": "predicate layer embedding seeds score random recovery bits per_candidate",
    "recovery": "predicate layer embedding score random recovery sd baseline baseline_name net_recovery",
    "abstractions": "abstraction recovery recovery_low recovery_high net_recovery",
}


def costly_files(folder):
    files = (f for rule in COSTLY for f in (folder / "results/store" / rule).rglob("*"))
    return {
        f: f.stat().st_mtime_ns for f in files if f.suffix in (".safetensors", ".npy", ".parquet")
    }


def test_the_smoke_study_runs_every_rule_in_conda_with_a_log_and_a_benchmark(smoke):
    output, results = (smoke / "first.log").read_text(), smoke / "results"
    assert rules_in(output) == set(STAGES)
    assert len(set(re.findall(r"Activating conda environment: (.*)", output))) == 4
    assert "net recovery" in output
    assert "results/smoke/report.html" in output
    for rule in set(STAGES) - RESULTS:
        assert list(results.glob(f"store/logs/{rule}/*.log"))
        assert list(results.glob(f"store/benchmarks/{rule}/*.tsv"))
    for name, columns in COLUMNS.items():
        assert {*IDENTITY, *columns.split()} <= set(
            pd.read_csv(results / f"smoke/tables/{name}.csv")
        )
    recovery = pd.read_csv(results / "smoke/tables/recovery.csv")
    assert len(recovery) == 20
    assert (recovery["recovery_low"] <= recovery["recovery"]).all()
    assert (recovery["recovery"] <= recovery["recovery_high"]).all()
    for suffix in ("png", "csv", "pdf"):
        assert (results / f"smoke/figures/predicates-gripper-tiny.{suffix}").stat().st_size
    assert b"FontFile2" in (results / "smoke/figures/abstractions-gripper-tiny.pdf").read_bytes()
    own = results / "smoke/experiments/gripper-tiny-pythia-14m/sft"
    assert (own / "adapter/adapter_config.json").exists()
    manifest = json.loads((own / "probes/manifest.json").read_text())
    assert (manifest["format"], len(manifest["models"]["EleutherAI/pythia-14m"])) == (1, 40)
    assert "transformers" not in manifest["versions"]


def test_a_finished_study_is_shown_at_once_and_a_missing_result_is_made_again(moved):
    output = cli("run", "--preset", "smoke", cwd=moved).stdout
    assert output.startswith("Nothing to be done.")
    assert "net recovery" in output
    (moved / "results/smoke/report.html").unlink()
    assert rules_in(cli("run", "--preset", "smoke", cwd=moved).stderr) == {"report"}


def test_a_study_is_not_called_finished_after_a_shared_job_was_redone(moved):
    next(moved.glob("results/store/judge/*/done-*")).write_text("another result\n")
    assert rules_in(cli("run", "--preset", "smoke", cwd=moved).stderr) == RESULTS


def test_nothing_reruns_after_a_move_a_touch_a_new_pin_or_without_snakemakes_records(smoke, moved):
    assert "Nothing to be done" in snakemake(smoke, *SMOKE)
    for source in moved.glob("workflow/**/*.py"):
        source.touch()
    with (moved / "envs/model.yaml").open("a") as environment:
        environment.write("      - six==1.17.0\n")
    assert "Nothing to be done" in snakemake(moved, "--dry-run", *SMOKE)
    shutil.rmtree(moved / ".snakemake")
    assert not planned(moved, *SMOKE, "--config", "finetune={rank: '8', learning_rate: 0.002}")
    assert planned(moved, *SMOKE, "--config", "finetune={rank: 16, alpha: 8}") >= COSTLY | RESULTS


@pytest.mark.parametrize(
    ("source", "rules"),
    [
        ("report/plots.py", {"figures", "report"}),
        ("report/templates/viewer.js", {"report"}),
        ("probes/network.py", {"train_probes", *RESULTS}),
        ("worlds/replace/predicates.py", {"label", "audit", "train_probes", *RESULTS}),
        ("lm/finetune.py", set()),
    ],
)
def test_an_edit_reruns_from_its_stage_on(moved, source, rules):
    with (moved / "workflow/worldprobe" / source).open("a") as file:
        file.write("\n")
    assert planned(moved, *SMOKE) == rules


def test_an_upgrade_reuses_costly_work_and_gives_the_same_tables(moved):
    """Every cheap stage runs again, from edited source, so this also shows that seeds repeat."""
    tables = {f: f.read_bytes() for f in moved.glob("results/smoke/tables/*")}
    before = costly_files(moved)
    with (moved / "workflow/worldprobe/data/files.py").open("a") as file:
        file.write("print('the edited package')\n")
    output = snakemake(moved, *SMOKE)
    assert rules_in(output) == set(STAGES)
    assert "the edited package" in output
    assert costly_files(moved) == before
    assert {f: f.read_bytes() for f in moved.glob("results/smoke/tables/*")} == tables


def test_going_back_is_free_and_never_leaves_the_other_settings_tables(moved):
    table = moved / "results/smoke/tables/recovery.csv"
    first = table.read_text()
    other = ("--config", "probe={embedding: contextual}", "report={breakdowns: [step]}")
    assert rules_in(snakemake(moved, *SMOKE, *other)) == RESULTS
    assert table.read_text() != first
    shutil.rmtree(moved / ".snakemake")
    assert rules_in(snakemake(moved, *SMOKE)) == RESULTS
    assert table.read_text() == first
    assert not table.with_name("breakdowns.csv").exists()


def test_an_added_experiment_shares_the_adapter(moved):
    same = "dataset: gripper-tiny, model: pythia-14m"
    deep = "name: deep, adaptations: sft, activations: {layers: -1}"
    added = f"experiments=[{{{same}, name: renamed}}, {{{same}, {deep}}}]"
    assert planned(moved, *SMOKE, "--config", added) == {
        "check",
        "dump_activations",
        "train_probes",
        *RESULTS,
    }


def test_deleted_dumps_are_made_again_only_when_they_are_needed(moved):
    first, second = moved.glob("results/store/dump_activations/*")
    cli("clean", f"dump_activations/{first.name}", "--yes", *SMOKE, cwd=moved)
    next(second.glob("layer-*.npy")).unlink()
    assert not first.exists()
    assert not planned(moved, *SMOKE)
    assert "dump_activations" not in planned(moved, *SMOKE, "--config", "plan={max_new_tokens: 9}")
    output = snakemake(moved, "--dry-run", *SMOKE, "--config", "probe={width: 8}")
    assert rules_in(output) == {"check", "dump_activations", "train_probes", *RESULTS}
    assert output.count("rule dump_activations:") == 2


@pytest.mark.parametrize(
    ("setting", "message", "rules"),
    [
        ("finetune={rnak: 8}", "did you mean 'rank'?", set()),
        ("activations={layers: -12}", "choose from -7 to 6", {"check"}),
    ],
)
def test_a_mistake_ends_the_run_before_any_costly_job_without_a_traceback(
    moved, setting, message, rules
):
    output = snakemake(moved, *SMOKE, "--config", setting, succeeds=False)
    assert message in output
    assert "Traceback" not in output
    assert rules_in(output) == rules


def test_the_paper_is_planned_offline_and_so_is_a_part_of_it(tmp_path):
    paper = ("--dry-run", "--configfile", "workflow/presets/paper.yaml")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    whole = snakemake(clone(tmp_path), *paper, **offline)
    assert rules_in(whole) == set(STAGES)
    assert (whole.count("rule fetch_model:"), whole.count("rule finetune:")) == (7, 14)
    assert (
        snakemake(tmp_path, *paper, "--config", "only=[llama3-8b]", **offline).count(
            "rule finetune:"
        )
        == 3
    )
    assert not (tmp_path / "hub").exists()
    assert not (tmp_path / "results").exists()


def test_snakemakes_own_report_holds_the_figures(moved):
    snakemake(moved, *SMOKE, "--report", "snakemake.html")
    assert "abstractions-gripper-tiny.png" in (moved / "snakemake.html").read_text()


def test_doctor_passes_the_smoke_study_and_estimates_its_size(smoke):
    result = cli("doctor", "--preset", "smoke", cwd=smoke)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "ok      conda " in result.stdout
    assert "model pythia-14m: 14M parameters" in result.stdout
    stored = sum(f.stat().st_size for f in smoke.glob("results/store/**/*") if f.is_file())
    assert 0.5 < float(re.search(r"about ([\d.]+) MB", result.stdout)[1]) * 1e6 / stored < 2


def test_doctor_finds_a_missing_model_and_too_little_space(tmp_path):
    huge = "datasets: {gripper-tiny: {probe: 1000000000000}}\nmodels: {other: {source: /no/such/folder}}\n"
    both = "experiments: [{dataset: gripper-tiny, model: other}, {dataset: gripper-tiny, model: pythia-14m}]"
    (tmp_path / "mine.yaml").write_text(huge + both)
    result = cli("doctor", "--preset", "smoke", "--configfile", "mine.yaml", cwd=tmp_path)
    assert result.returncode == 1
    assert "PROBLEM model other" in result.stdout
    assert "PROBLEM disk" in result.stdout
