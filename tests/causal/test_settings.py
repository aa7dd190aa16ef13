import pytest

from tests.conftest import ROOT
from tests.pipeline import studies
from worldprobe.cli.folder import overlay_files
from worldprobe.config.files import merge, read_overlays, read_yaml
from worldprobe.errors import InputError
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.settings import load_config

BASE = ROOT / "config.yaml"
TAXI = {
    "datasets": {"taxi": {"world": str(ROOT / "examples/taxi.py")}, "gripper": {}},
    "models": {"m": {"source": "EleutherAI/pythia-14m"}},
    "experiments": [{"dataset": d, "model": "m"} for d in ("taxi", "gripper")],
}


@pytest.mark.parametrize("preset", [None, "smoke"])
def test_the_studys_facts_are_tested_in_the_worlds_that_have_them(preset):
    under = read_overlays(overlay_files(preset, []))
    config = load_config(merge(under, TAXI), BASE)
    assert [e.interventions.facts for e in config.experiments] == [(), ("agentLoc",)]
    alone = load_config(merge(under, TAXI | {"experiments": TAXI["experiments"][:1]}), BASE)
    assert alone.experiments[0].interventions.facts == ()


def test_a_misspelt_fact_is_refused_and_so_is_an_experiments_own_that_its_world_lacks():
    with pytest.raises(InputError, match=r"interventions\.facts: .*did you mean 'agentLoc'"):
        load_config(TAXI | {"interventions": {"facts": "agentloc"}}, BASE)
    own = [TAXI["experiments"][0] | {"interventions": {"facts": "nearby"}}]
    with pytest.raises(InputError, match=r"interventions\.facts: unknown predicate 'nearby'"):
        load_config(TAXI | {"experiments": own}, BASE)


def test_the_preset_reuses_the_training_and_plans_of_the_study_in_sentences():
    preset = read_yaml(ROOT / "workflow/presets/gripper-interventions.yaml")
    ours, default = (
        {
            job.folder
            for job in Graph(load_config(overlay, BASE)).jobs
            if job.rule in ("finetune", "plan")
        }
        for overlay in (preset, read_yaml(ROOT / "workflow/presets/gripper-sentences.yaml"))
    )
    assert len(ours) == 2
    assert ours < default


def test_a_layer_that_the_model_lacks_is_refused_before_training(tmp_path, subjects):
    model, changes = subjects["llama"].record.parent / "model", {"facts": "agentLoc", "layers": 9}
    study = studies.settings(tmp_path, model, interventions=changes)
    with pytest.raises(InputError, match=r"interventions\.layers: .* 3 blocks has no layer 9"):
        studies.make(studies.job_of(study, "check"))
