import pytest

from tests.conftest import ROOT
from tests.pipeline import studies
from worldprobe.config.files import read_yaml
from worldprobe.errors import InputError
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.settings import load_config

BASE = ROOT / "config.yaml"
TAXI = {
    "datasets": {"taxi": {"world": str(ROOT / "examples/taxi.py")}},
    "experiments": [{"dataset": d, "model": "smollm2-135m"} for d in ("taxi", "gripper-small")],
}


def test_an_overlay_inherits_the_defaults_facts_only_for_worlds_that_have_them():
    config = load_config(TAXI, BASE)
    assert [e.interventions.facts for e in config.experiments] == [(), ("agentLoc",)]
    with pytest.raises(InputError, match=r"interventions\.facts: unknown predicate 'agentLoc'"):
        load_config(TAXI | {"interventions": {"facts": "agentLoc"}}, BASE)


def test_the_preset_reuses_the_default_studys_training_and_plans():
    preset = read_yaml(ROOT / "workflow/presets/gripper-interventions.yaml")
    ours, default = (
        {
            job.folder
            for job in Graph(load_config(overlay, BASE)).jobs
            if job.rule in ("finetune", "plan")
        }
        for overlay in (preset, {})
    )
    assert len(ours) == 2
    assert ours < default


def test_a_layer_that_the_model_lacks_is_refused_before_training(tmp_path, subjects):
    model, changes = subjects["llama"].record.parent / "model", {"facts": "agentLoc", "layers": 9}
    study = studies.settings(tmp_path, model, interventions=changes)
    with pytest.raises(InputError, match=r"interventions\.layers: .* 3 blocks has no layer 9"):
        studies.make(studies.job_of(study, "check"))
