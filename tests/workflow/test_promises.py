"""What release 0.1 stored, and the names that it made public.

release-0.1.tar.xz is a study folder that commit 2f8021b wrote, with its store, its model, its
config and the example world of that commit. The page and the figures are left out for their size.
"""

import json
import re
import tarfile
from inspect import signature
from pathlib import Path

import pandas as pd
import pytest

from tests.conftest import ROOT, cli
from tests.workflow.conftest import CORES, COSTLY, WITHOUT_CONDA, rules_in
from worldprobe import api, worlds
from worldprobe.config.reference import keys
from worldprobe.pipeline.stages import STAGES

PUBLIC = json.loads(Path(__file__).with_name("release-0.1.json").read_text())


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("release-0.1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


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


def test_a_stored_study_opens_whole_and_can_be_exported(old):
    study = api.Study(old / "results")
    assert set(study.tables) == {file.stem for file in old.glob("results/tables/*.csv")}
    assert len(study.tables["planning"]) == 3
    assert set(PUBLIC["figures"]) <= set(study.figures)
    for name in study.figures:
        assert study.figure(name).axes
    assert cli("export", "results", "copy", cwd=old).returncode == 0
    assert readings(old / "copy") == readings(old / "results")
    assert len(api.Study(old / "copy").run("none").labels()) == len(study.run("none").labels()) > 0


def test_running_its_config_again_trains_decodes_and_dumps_nothing(old):
    def costly():
        files = (f for rule in COSTLY for f in (old / "results/store" / rule).rglob("*"))
        kinds = (".safetensors", ".npy", ".parquet")
        return {f: f.stat().st_mtime_ns for f in files if f.suffix in kinds}

    tables, files, read = api.Study(old / "results").tables, costly(), readings(old / "results")
    result = cli("run", *CORES, *WITHOUT_CONDA, "--full-output", cwd=old)
    assert result.returncode == 0, result.stderr
    assert "rehearse" not in rules_in(result.stderr)
    assert costly() == files
    assert readings(old / "results") == read
    for name, table in api.Study(old / "results").tables.items():
        if name in tables:
            assert set(tables[name]) <= set(table)
            assert len(table) == len(tables[name]), name
        if name in ("planning", "loss", "overlap"):
            same = [c for c in tables[name] if not re.search("_low|_high|seen_structures", c)]
            pd.testing.assert_frame_equal(table[same], tables[name][same])


def test_its_world_passes_the_contract_and_the_audit(old):
    assert cli("check", "taxi.py", cwd=old).returncode == 0
    assert "pi = {nextAction} holds" in cli("audit", "taxi.py", cwd=old).stdout


def test_its_config_keys_rules_and_presets_are_still_there():
    assert set(PUBLIC["keys"]) <= {key for key, _ in keys()}
    assert set(PUBLIC["rules"]) <= set(STAGES)
    assert set(PUBLIC["presets"]) <= {file.stem for file in ROOT.glob("workflow/presets/*.yaml")}


@pytest.mark.parametrize(("command", "flags"), PUBLIC["commands"].items())
def test_its_commands_keep_their_flags(command, flags):
    assert set(flags) <= set(re.findall(r"--[\w-]+", cli(command, "--help").stdout))


def test_its_functions_take_the_same_arguments():
    for path, before in PUBLIC["functions"].items():
        module, *names = path.split(".")
        found = {"api": api, "worlds": worlds}[module]
        for name in names:
            found = getattr(found, name)
        now = list(signature(found).parameters.values())
        assert [p.name for p in now[: len(before)]] == before, path
        assert all(p.default is not p.empty for p in now[len(before) :]), path
