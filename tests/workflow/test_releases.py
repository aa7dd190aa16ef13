"""What earlier releases stored opens whole, and their costly work is reused where it still holds.

Each archive is a study folder with its store, its model, its config and that release's example
world. Commit 2f8021b wrote release-0.1.tar.xz, c359246 release-0.2.tar.xz, and b965be0
release-0.3.tar.xz. The page and the pictures are left out for their size.
"""

import json
import re
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from tests.conftest import ROOT
from tests.pipeline.studies import make
from tests.workflow.conftest import WITHOUT_CONDA, rules_in, run_here, snakemake
from worldprobe import api
from worldprobe.cli import main
from worldprobe.config.files import merge, read_yaml
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.settings import load_config

pytestmark = pytest.mark.usefixtures("no_card")
RELEASES = ("0.1", "0.2", "0.3")
EARLIER_DEFAULTS = {
    "datasets": {"taxi": {"plan_length": [2, 6]}},
    "finetune": {"optimizer": "adamw", "batch_size": 8},
    "activations": {"sweep": False},
    "interventions": {"facts": [], "methods": ["patch"]},
}
"""What CHANGELOG.md says to write out."""


@pytest.fixture
def old(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"release-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def upgrade(folder):
    config = folder / "config.yaml"
    config.write_text(json.dumps(merge(read_yaml(config), EARLIER_DEFAULTS)))
    return Graph(load_config({}))


def stored(folder, *rules):
    """The weights, answers and activations that these rules have stored. A hard link adds none."""
    files = (file for rule in rules for file in (folder / "results/store" / rule).rglob("*"))
    found = (file.stat() for file in files if file.suffix in (".safetensors", ".npy", ".parquet"))
    return {(status.st_ino, status.st_mtime_ns) for status in found}


def readings(output):
    """All that the API gives of the tuned model."""
    run = api.Study(output).run("sft")
    index, rows = run.activations()
    problems = pd.read_parquet(output / "datasets/gripper/test.parquet")["problem"].map(json.loads)
    predicted = [found[0] for found in run.predict("nearby", list(problems))]
    [stored] = output.glob(
        f"experiments/*/sft/probes/predictions/nearby_state_*_{run.probe('nearby').embedding}_4_2.*"
    )
    expected = pd.read_parquet(stored).query("split == 'test' and step == 0")["predicted"]
    assert predicted == list(expected.map(json.loads))
    return index.to_dict(), rows.tolist(), run.labels().to_dict()


@pytest.mark.parametrize("old", RELEASES, indirect=True)
def test_a_stored_study_opens_whole_and_can_be_exported(old):
    study = api.Study("results")
    assert set(study.tables) == {file.stem for file in old.glob("results/tables/*.csv")}
    for name, table in study.tables.items():
        assert table.shape == pd.read_csv(f"results/tables/{name}.csv").shape
    assert {file.stem for file in old.glob("results/figures/*.csv")} <= set(study.figures)
    for name in study.figures:
        assert study.figure(name).axes
    assert main(["export", "results", "copy"]) == 0
    assert readings(old / "copy") == readings(old / "results")
    assert len(api.Study("copy").run("none").labels()) == len(study.run("none").labels()) > 0


@pytest.mark.parametrize("old", RELEASES, indirect=True)
def test_its_world_passes_the_contract_and_the_audit(old, capsys):
    assert main(["check", "taxi.py"]) == main(["audit", "taxi.py"]) == 0
    assert "pi = {nextAction} holds" in capsys.readouterr().out


@pytest.mark.parametrize("old", RELEASES, indirect=True)
def test_clean_keeps_all_that_a_stored_study_uses(old):
    before = readings(old / "results")
    assert main(["clean", "--unused", "--yes", "--preset", "smoke"]) == 0
    assert readings(old / "results") == before


@pytest.mark.parametrize("old", ["0.1"], indirect=True)
def test_the_first_releases_costly_work_is_done_again_beside_it(old):
    before = stored(old, "finetune", "plan", "dump_activations")
    [job] = (job for job in upgrade(old).jobs if job.rule == "finetune")
    make(job)
    assert stored(old, "finetune", "plan", "dump_activations") > before


@pytest.mark.parametrize("old", ["0.2"], indirect=True)
def test_an_upgrade_trains_nothing_keeps_the_answers_and_asks_for_no_gpu_to_find_that_out(old):
    """The answers are decoded again, since those of earlier releases lack their tokens."""
    first, before, answers = (
        api.Study("results").tables,
        stored(old, "finetune"),
        stored(old, "plan"),
    )
    jobs = upgrade(old).jobs
    for job in jobs:
        if job.rule in ("synthesize", "fetch_model", "rehearse"):
            make(job)
    options = (*WITHOUT_CONDA, "--snakefile", ROOT / "Snakefile")
    output = snakemake(old, *options, "--until", "finetune")
    assert rules_in(output) == {"check", "finetune"}
    assert re.search(r"rule finetune:\n(?:.+\n)*? +resources: .*gpu=0", output)
    run_here(old, last="tables")
    assert stored(old, "finetune") == before
    assert stored(old, "plan") > answers
    readings(old / "results")
    tables = api.Study("results").tables
    pd.testing.assert_frame_equal(tables["loss"][list(first["loss"])], first["loss"])
    assert list(tables["planning"]["success"]) == list(first["planning"]["success"])
