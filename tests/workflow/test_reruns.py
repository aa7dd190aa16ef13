import json
import os
import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import f1_score

from tests.conftest import ROOT, cli
from tests.workflow.conftest import (
    COSTLY,
    GATES,
    PROBES,
    RESULTS,
    SMOKE,
    TABLES,
    WITHOUT_CONDA,
    clone,
    planned,
    rules_in,
    run_here,
    snakemake,
)
from worldprobe.config.files import read_overlays
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.settings import load_config
from worldprobe.pipeline.stages import STAGES

IN_SMOKE = set(STAGES) - {"judge_traces"}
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
    assert rules_in(output) == IN_SMOKE
    assert len(set(re.findall(r"Activating conda environment: (.*)", output))) == 3
    assert next(smoke.glob("results/store/tables/*/summary.txt")).read_text() in output
    assert "results/smoke/report.html" in output
    assert "gpu=1" in output
    for rule in IN_SMOKE:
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
    gain = (recovery["score"] - recovery["random"]).clip(lower=0) / (100 - recovery["random"])
    assert list(recovery["recovery"]) == pytest.approx(list(100 * gain), abs=0.05)
    for suffix in ("png", "csv", "pdf"):
        assert (results / f"smoke/figures/predicates-gripper-tiny.{suffix}").stat().st_size
    assert b"FontFile2" in (results / "smoke/figures/abstractions-gripper-tiny.pdf").read_bytes()
    own = results / "smoke/experiments/gripper-tiny-pythia-14m/sft"
    assert (own / "adapter/adapter_config.json").exists()
    manifest = json.loads((own / "probes/manifest.json").read_text())
    assert (manifest["format"], len(manifest["models"]["EleutherAI/pythia-14m"])) == (2, 40)
    assert "transformers" not in manifest["versions"]


def test_the_score_of_a_class_is_what_the_stored_predictions_give(smoke):
    """Worked out again from the files, with scikit-learn."""
    own = smoke / "results/smoke/experiments/gripper-tiny-pythia-14m/sft"
    table = pd.read_csv(smoke / "results/smoke/tables/recovery.csv")
    [row] = table.query("adaptation == 'sft' and predicate == 'agentLoc'").to_dict("records")
    [file] = own.glob("probes/predictions/agentLoc_state_*")
    tested = pd.read_parquet(file).query("split == 'test'")
    scores = [
        100 * f1_score(s["truth"], s["predicted"], labels=s["truth"].unique(), average="macro")
        for _, s in tested.groupby("seed")
    ]
    assert row["score"] == pytest.approx(np.mean(scores), abs=0.01)


def test_a_finished_study_is_shown_at_once_and_lost_results_are_made_again(moved):
    output, results = cli("run", "--preset", "smoke", cwd=moved).stdout, moved / "results/smoke"
    assert output.startswith("Nothing to be done.")
    assert next(moved.glob("results/store/tables/*/summary.txt")).read_text() in output
    (results / "figures/mine.png").write_text("the user's own")
    files = {f: f.read_bytes() for f in results.rglob("*") if f.suffix in (".csv", ".parquet")}
    paths, before = set(results.rglob("*")), costly_files(moved)
    for name in ("datasets", "experiments"):
        shutil.rmtree(results / name)
    for name in ("study.json", "tables/loss.csv", "figures/planning-gripper-tiny.png"):
        (results / name).unlink()
    output = cli("run", "--preset", "smoke", *WITHOUT_CONDA, "--full-output", cwd=moved).stderr
    assert not rules_in(output)
    assert set(results.rglob("*")) == paths
    assert {f: f.read_bytes() for f in files} == files
    assert (results / "figures/mine.png").read_text() == "the user's own"
    assert costly_files(moved) == before


def test_a_result_that_was_edited_stops_the_run_before_it_starts(moved):
    table = moved / "results/smoke/tables/recovery.csv"
    os.truncate(table, 100)
    output = snakemake(moved, *SMOKE, *WITHOUT_CONDA, "--forceall", succeeds=False)
    assert "error: a run would replace your results/smoke/tables/recovery.csv; move it" in output
    assert (rules_in(output), table.stat().st_size) == (set(), 100)


def test_every_rule_names_all_the_jobs_that_its_stage_reads(tmp_path):
    """The experiments have every kind of edge: controls, demonstrations and the model's own plans."""
    own = "adaptations: [untrained, icl, sft], activations: {along: own, sites: [state, verb]}"
    overlay = {
        "experiments": yaml.safe_load(f"[{{dataset: gripper-tiny, model: pythia-14m, {own}}}]")
    }
    (clone(tmp_path) / "own.json").write_text(json.dumps(overlay))
    output = snakemake(tmp_path, *WITHOUT_CONDA, "--dry-run", *SMOKE, "own.json")
    declared = {}
    a_key = "/([0-9a-f]{12})(?:-1)?/"
    for inputs, key in re.findall(rf"(?:input: (.*)\n +)?output: \S+?{a_key}", output):
        declared[key] = set(re.findall(a_key, inputs))
    with chdir(tmp_path):
        graph = Graph(load_config(read_overlays([Path(SMOKE[1]), Path("own.json")])))
    for job in graph.jobs:
        assert declared[job.spec.key] >= {other.spec.key for other in job.upstream}, job.rule


def requests_of(folder, *arguments):
    output = snakemake(folder, *WITHOUT_CONDA, *arguments, *SMOKE, "--dry-run", "--forceall")
    found = re.findall(r"rule (\w+):\n(?:.+\n)*? +resources: (.*)", output)
    return {rule: dict(re.findall(r"(\w+)=([^,]+)", line)) for rule, line in found}


def test_the_rehearsal_gets_the_nodes_that_the_manuals_profile_names(smoke, tmp_path):
    [profile] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL)
    (tmp_path / "config.yaml").write_text(f"cores: 1\n{profile}")
    found = requests_of(smoke, "--profile", tmp_path)
    wanted = {"gpu_model": "a100", "slurm_partition": "gpu", "gpu": "1", "nodes": "1"}
    assert all(found[rule].items() >= wanted.items() for rule in ("rehearse", *COSTLY))
    assert not found["judge"].keys() & {"gpu_model", "nodes"}


def test_a_gpu_that_gres_names_is_not_asked_for_twice(smoke):
    given = ("finetune:gres=gpu:a100:1", "finetune:mem_mb=777", "plan:gres=scratch:10")
    found = requests_of(smoke, "--set-resources", *given)
    assert [found[rule]["gpu"] for rule in ("rehearse", "finetune", "plan")] == ["0", "0", "1"]
    assert (found["rehearse"]["gres"], found["rehearse"]["mem_mb"]) == ("gpu:a100:1", "777")


def test_a_study_is_not_called_finished_after_a_shared_job_was_redone(moved):
    manifest = next(moved.glob("results/store/judge/*/manifest.json"))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"content": "another"}))
    assert planned(moved, *SMOKE) == RESULTS


def test_snakemake_shows_the_files_and_experiments_by_name_and_finds_no_change(smoke):
    summary = snakemake(smoke, *SMOKE, *WITHOUT_CONDA, "--summary")
    declared = set(re.findall(r"^results/smoke/[^\t]+", summary, re.MULTILINE))
    found = (f for f in smoke.glob("results/smoke/**/*") if f.is_symlink() or f.is_file())
    assert {str(f.relative_to(smoke)) for f in found if ".worldprobe" not in f.parts} == declared
    assert re.search(
        r"/finetune/gripper-tiny-pythia-14m-sft/\w+/weights\t.*\tok\tno update", summary
    )
    assert "name: gripper-tiny-pythia-14m-icl" in snakemake(smoke, *SMOKE, *WITHOUT_CONDA, "--dag")
    # With `params`, Snakemake 9.27 lists a file of every job in any workflow. --summary covers them.
    assert "params changed" not in summary
    for kind in ("input", "code"):
        assert "results/" not in snakemake(smoke, *SMOKE, *WITHOUT_CONDA, "--list-changes", kind)


def test_the_workflow_is_a_module_under_snakemakes_default_triggers(moved):
    shutil.rmtree(moved / "profiles")
    (moved / "outer.smk").write_text(
        'module probing:\n    snakefile: "Snakefile"\n    config: config["probing"]\n\n'
        "use rule * from probing as probing_*\n\n"
        'rule count:\n    input: "results/smoke/tables/planning.csv"\n    output: "count.txt"\n'
        '    shell: "wc -l < {input} > {output}"\n'
    )
    study = read_overlays([moved / SMOKE[1]])
    study["report"]["bootstrap"] = 100
    (moved / "outer.json").write_text(json.dumps({"probing": study, "mine": 1}))
    shutil.rmtree(moved / ".snakemake")
    outer = ("--configfile", "outer.json", "--snakefile", "outer.smk", "count.txt")
    assert rules_in(snakemake(moved, *outer)) == {
        *("probing_score_plans", "probing_publish_planning", "count")
    }
    assert (moved / "count.txt").read_text() == "3\n"
    assert "Nothing to be done" in snakemake(moved, *outer, "--dry-run")


def test_the_target_planning_and_a_table_by_its_path_need_no_dump(tmp_path):
    expected = {"synthesize", "fetch_model", *GATES, "finetune", "plan", "judge", "score_plans"}
    assert planned(clone(tmp_path), "results/smoke/tables/planning.csv", *SMOKE) == expected
    after_dashes = cli(
        "run", "--preset", "smoke", "-n", *WITHOUT_CONDA, "--", "planning", cwd=tmp_path
    )
    assert rules_in(after_dashes.stdout) == expected


def test_nothing_reruns_after_a_move_a_touch_a_new_pin_or_without_snakemakes_records(moved):
    for source in moved.glob("workflow/**/*.py"):
        source.touch()
    with (moved / "envs/model.yaml").open("a") as environment:
        environment.write("      - six==1.17.0\n")
    assert "Nothing to be done" in snakemake(moved, "--dry-run", *SMOKE)
    shutil.rmtree(moved / ".snakemake")
    shutil.rmtree(moved / "results/store/studies")
    for file in moved.glob("results/store/synthesize/*/*"):  # as a copy of the store may leave them
        file.touch()
    assert not planned(moved, *SMOKE, "--config", "finetune={rank: '8', learning_rate: 0.002}")
    other = ("--config", "finetune={rank: 16, alpha: 8}")
    output = snakemake(
        moved, "results/smoke/tables/recovery.csv", *WITHOUT_CONDA, "-n", *SMOKE, *other
    )
    assert rules_in(output) >= COSTLY | RESULTS
    assert re.search(
        r"reason: Missing output files: \S+/finetune/gripper-tiny-pythia-14m-sft/", output
    )
    assert "Forced" not in output


def test_an_edit_reruns_from_its_stage_on(moved):
    """tests/pipeline/test_code.py has the stages of more source files."""
    with (moved / "workflow/worldprobe/probes/network.py").open("a") as file:
        file.write("\n")
    output = snakemake(moved, *WITHOUT_CONDA, "--dry-run", *SMOKE)
    assert rules_in(output) == {*PROBES, *TABLES}
    assert re.search("The source code of train_probes.* has changed", output)


def test_going_back_is_free_and_never_leaves_the_other_settings_tables(moved):
    table = moved / "results/smoke/tables/recovery.csv"
    first = table.read_text()
    other = {"probe": {"embedding": "contextual"}, "report": {"breakdowns": ["step"]}}
    run_here(moved, SMOKE[1], last="tables", **other)
    assert table.read_text() != first
    assert table.with_name("breakdowns.csv").exists()
    shutil.rmtree(moved / ".snakemake")
    assert not rules_in(snakemake(moved, *WITHOUT_CONDA, *SMOKE, "--", table.relative_to(moved)))
    assert table.read_text() == first
    assert not table.with_name("breakdowns.csv").exists()


def test_an_added_experiment_shares_the_adapter(moved):
    same = "dataset: gripper-tiny, model: pythia-14m, interventions: {adaptations: sft}"
    deep = "name: deep, adaptations: sft, activations: {layers: -1}"
    added = f"experiments=[{{{same}, name: renamed}}, {{{same}, {deep}}}]"
    assert planned(moved, *SMOKE, "--config", added) == {
        *GATES,
        "dump_activations",
        *PROBES,
        *RESULTS,
    }


def test_deleted_dumps_are_made_again_only_when_they_are_needed(moved):
    first, second = moved.glob("results/store/dump_activations/*")
    cli("clean", f"dump_activations/{first.name}", "--yes", *SMOKE, cwd=moved)
    next(second.glob("layer-*.npy")).unlink()
    assert not first.exists()
    decoding = planned(moved, *SMOKE, "--config", "plan={max_new_tokens: 99}")
    assert decoding == {*GATES, "plan", "judge", *RESULTS}
    output = snakemake(moved, *WITHOUT_CONDA, "--dry-run", *SMOKE, "--config", "probe={width: 8}")
    assert rules_in(output) == {*GATES, "dump_activations", *PROBES, *RESULTS}
    assert output.count("rule dump_activations:") == 2


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("finetune={rnak: 8}", "did you mean 'rank'?"),
        ("activations={layers: -12}", "choose from -7 to 6"),
    ],
)
def test_a_mistake_ends_the_run_before_any_costly_job_without_a_traceback(moved, setting, message):
    before = costly_files(moved)
    result = cli("run", "--preset", "smoke", *WITHOUT_CONDA, "--config", setting, cwd=moved)
    assert (result.returncode, (result.stdout + result.stderr).count(message)) == (1, 1)
    assert not re.search("Traceback|launch.py", result.stderr)
    assert costly_files(moved) == before


def test_the_paper_is_planned_offline_and_so_is_a_part_of_it(tmp_path):
    paper = (*WITHOUT_CONDA, "--dry-run", "--configfile", "workflow/presets/paper.yaml")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    whole = snakemake(clone(tmp_path), *paper, **offline)
    assert rules_in(whole) == set(STAGES) - {"intervene", "judge_traces"}
    assert (whole.count("rule fetch_model:"), whole.count("rule finetune:")) == (7, 14)
    part = load_config(read_overlays([tmp_path / paper[-1]]) | {"only": ["llama3-8b"]})
    assert sum(job.rule == "finetune" for job in Graph(part).jobs) == 3
    assert not (tmp_path / "hub").exists()
    assert not (tmp_path / "results").exists()


def test_snakemakes_own_report_holds_the_figures(moved):
    snakemake(moved, *SMOKE, *WITHOUT_CONDA, "--report", "snakemake.html")
    assert "abstractions-gripper-tiny.png" in (moved / "snakemake.html").read_text()
