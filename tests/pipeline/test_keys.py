"""Changing a setting reruns exactly the stages that depend on it."""

import ast
import copy
import json

import pytest

from tests.conftest import ROOT
from worldprobe.config.files import merge, read_yaml
from worldprobe.config.reference import keys
from worldprobe.pipeline import code
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.settings import load_config, resolve

BASE = {
    "datasets": {"d": {"train": 30}, "other": {"seed": 7}},
    "models": {"m": {"source": "owner/model"}, "other": {"source": "owner/other"}},
    "experiments": [{"dataset": "d", "model": "m", "adaptations": ["icl", "sft", "scratch"]}],
    "interventions": {"facts": []},
    "report": {"tables": {"t": {"of": "recovery"}}},
}
SHAPED = {"shape": {}}
TABLES = "tables figures report"
RESULTS = f"score_plans {TABLES}"
PROBES = f"train_probes judge_probes {RESULTS}"
DUMPS = f"dump_activations {PROBES}"
PLANS = f"plan judge {RESULTS}"
MODELS = f"{PLANS} {DUMPS}"
TUNED = f"finetune {MODELS}"
DATA = f"synthesize label {TUNED}"
RECORDED = f"synthesize label finetune {DUMPS}"
PROBED = f"synthesize label {DUMPS}"
TRIALS = f"intervene {RESULTS}"
BLOCKS = code.PACKAGE / "worlds/pddl/blocksworld"
TRAINING = {
    "learning_rate": 0.5, "batch_size": 3, "accumulation": 2, "epochs": 2, "examples": 9,
    "warmup": 0.5, "decay": 0.5, "gradient_checkpointing": True, "checkpoints": [1], "seeds": [1],
}  # fmt: skip


def under(section, rules, **values):
    return {f"{section}.{key}".lstrip("."): (value, rules) for key, value in values.items()}


CHANGES = {
    **under(
        "datasets.*",
        DATA,
        containers=4,
        grid=[2, 2],
        objects=2,
        moved=3,
        nouns=50,
        letters="counted",
        colors=True,
    ),
    **under(
        "datasets.*",
        DATA,
        plan_length=3,
        variants="base",
        wording="short",
        instruction="Go.",
        detours=0.1,
    ),
    **under("datasets.*", DATA, options={"x": 1}, seed=1),
    **under("datasets.*", f"{DATA} audit", world="cook"),
    **under("datasets.*", RECORDED, recorded=str(ROOT / "README.md"), kinds={"a": "set"}),
    **under("datasets.*", RECORDED, train_share=0.1),
    **under("datasets.*", f"synthesize {TUNED}", train=31),
    **under("datasets.*.curriculum.*", f"synthesize {TUNED}", share=0.2, plan_length=2),
    **under("datasets.*.curriculum.*", f"synthesize {TUNED}", options={"x": 1}),
    **under("datasets.*", PROBED, probe=7, validation=7),
    **under(
        "datasets.*",
        f"{PROBED} {PLANS}",
        test=7,
        files={"test": str(ROOT / "examples/problems.jsonl")},
    ),
    **under(
        "models.*",
        f"fetch_model {TUNED}",
        source="a/b",
        revision="v2",
        tokenizer="a/b",
        any_base=True,
        trust_remote_code=True,
    ),
    **under("models.*.shape", f"fetch_model {TUNED}", blocks=2, width=64, heads=2, context=99),
    **under("models.*.shape", f"fetch_model {TUNED}", positions="learned"),
    **under("models.*", TUNED, chat_template="", precision="fp32", quantization="8bit"),
    **under("models.*", "report", gpus=2),
    **under("models.*.checkpoints.1", f"fetch_model {TUNED}", source="a/b", revision="v2"),
    **under("models.*", f"fetch_model {MODELS}", adapter="a/b", **{"checkpoints.1.adapter": "a/b"}),
    **under("finetune", TUNED, rank=8, alpha=8, dropout=0.1, optimizer="adamw", **TRAINING),
    **under("scratch", TUNED, optimizer="muon", **TRAINING),
    **under("icl", MODELS, demonstrations=1, seed=1),
    **under("plan", PLANS, split="validation", max_new_tokens=9, shards=2),
    **under("plan", PLANS, thinking=True, max_trace_tokens=9, temperature=0.5, samples=2),
    **under("", "report", **{"plan.batch_size": 3, "activations.batch_size": 3}),
    **under(
        "activations",
        DUMPS,
        layers="all",
        states="one",
        after_verb=True,
        per_state=True,
        sweep=False,
        shards=2,
    ),
    **under("activations", f"{MODELS} label", along="own"),
    **under("activations", DUMPS, sites=["state", "verb"]),
    **under("interventions", TRIALS, facts=["agentLoc", "store_u"], methods="swap", sites="verb"),
    **under("interventions", TRIALS, layers=[1], pairs=7, rank=2, steps=3, shards=2),
    **under("interventions", RESULTS, adaptations="sft"),
    **under("datasets.*", f"{DATA} audit", templates=str(BLOCKS / "templates.yaml")),
    **under("datasets.*", f"{DATA} audit", problems=str(BLOCKS / "problems/tower.pddl")),
    **under(
        "probe",
        PROBES,
        width=9,
        depth=1,
        seeds=[5],
        epochs=2,
        learning_rate=0.5,
        batch_size=3,
        candidates=3,
    ),
    **under(
        "probe",
        PROBES,
        predicates=["nearby"],
        standardize=False,
        network_per_slot=True,
        control_task=True,
        keep_weights=False,
    ),
    **under("probe", f"label {PROBES}", slots={"subgoal": 2}),
    **under("probe", RESULTS, embedding="select"),
    **under("experiments.*", DATA, dataset="other"),
    **under("experiments.*", f"fetch_model {TUNED}", model="other"),
    **under("experiments.*", MODELS, adaptations=["none"]),
    **under("experiments.*", f"synthesize {TUNED}", train_on="other"),
    **under("experiments.*", RESULTS, name="mine"),
    **under("report", RESULTS, bootstrap=500),
    **under("report", TABLES, breakdowns=["step"]),
    **under("report", "report", episodes=3),
    **under(
        "report.tables.*", TABLES, of="planning", caption="x", experiments="d-m", adaptations="icl"
    ),
    **under("report.tables.*", TABLES, predicates="nearby", also_layer=1, published=True),
    **under("compute", "", checkpoint_minutes=9, allow_cpu=True, max_hours=1),
    **under("compute", "", torch_index="file:///wheels"),
    **under("", "report", only=["m"]),
    **under("", RESULTS, output="elsewhere"),
    **under("", f"{DATA} fetch_model audit", store="elsewhere"),
    **under("", "", inherit=False),
}


def markers(data):
    """What is stored once a study has run. The check and the rehearsal only order jobs."""
    jobs = (job for job in Graph(resolve(data)).jobs if job.rule not in ("check", "rehearse"))
    return {job.folder: job.rule for job in jobs}


def rerun(before, after):
    done = markers(before)
    return {rule for marker, rule in markers(after).items() if marker not in done}


def changed(data, key, value):
    data = node = copy.deepcopy(data)
    *path, last = key.split(".")
    for part in path:
        node = (
            (node[0] if isinstance(node, list) else next(iter(node.values())))
            if part == "*"
            else node.setdefault(part, {})
        )
    node[last] = value
    return data


def test_every_key_of_the_schema_is_walked():
    assert {key.replace("checkpoints.1.", "checkpoints.*.") for key in CHANGES} == {
        key for key, _ in keys()
    }


@pytest.mark.parametrize("key", CHANGES)
def test_a_key_reruns_exactly_its_stages(key):
    value, rules = CHANGES[key]
    base = BASE
    if key.endswith("adapter"):
        base = changed(base, "experiments.*.adaptations", ["none"])
    elif ".shape." in key:
        base = changed(changed(base, "experiments.*.adaptations", ["scratch"]), "models.m", SHAPED)
    elif "curriculum" in key:
        base = changed(base, "datasets.d.curriculum", [{"share": 0.5}])
    elif rules == RECORDED:  # a graph does not read the file, so any will do
        base = changed(base, "datasets.d", {"recorded": __file__})
        base = changed(base, "experiments.*.adaptations", ["sft"])
    elif key == "plan.samples":
        base = changed(base, "plan.temperature", 1)
    elif key.startswith("interventions"):
        base = changed(base, "interventions.facts", ["agentLoc"])
    elif key.endswith(("templates", "problems")):
        domain = {"world": str(BLOCKS / "domain.pddl"), "problems": str(BLOCKS / "problems")}
        base = changed(base, "datasets.d", domain)
    assert rerun(base, changed(base, key, value)) == set(rules.split())


def test_an_experiments_own_settings_merge_into_the_studys():
    shared = changed(changed(BASE, "finetune.rank", 8), "finetune.alpha", 16)
    own = changed(changed(BASE, "finetune.rank", 8), "experiments.*.finetune.alpha", 16)
    assert rerun(shared, own) == {"report"}
    assert "finetune" in rerun(
        shared, changed(changed(BASE, "finetune.rank", 16), "finetune.alpha", 8)
    )


def test_tuning_leaves_in_context_learning_alone():
    base = changed(BASE, "experiments.*.adaptations", ["icl"])
    assert rerun(base, changed(base, "finetune.rank", 8)) == {"report"}


@pytest.mark.parametrize(
    ("key", "one", "other"),
    [
        ("finetune.learning_rate", "1e-4", 0.0001),
        ("finetune.alpha", "16", 16.0),
        ("finetune.gradient_checkpointing", "off", False),
        ("probe.width", 64, ["64"]),
        ("probe.seeds", [1, 0, 1], [0, 1]),
        ("activations.layers", ["0.5", "-6"], [-6, 0.5]),
        ("datasets.*.plan_length", 3, [3, 3]),
        ("models.*.source", "./a/b/", "a/b"),
        ("experiments.*.adaptations", ["sft", "icl"], ["icl", "sft"]),
    ],
)
def test_equal_values_spelt_differently_rerun_nothing(key, one, other):
    assert markers(changed(BASE, key, one)) == markers(changed(BASE, key, other))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("datasets.*.containers", 5),
        ("datasets.*.objects", [1, 4]),
        ("datasets.*.variants", ["history", "partial", "lexical", "base"]),
        ("models.*.revision", "main"),
    ],
)
def test_spelling_out_what_is_assumed_changes_only_the_page_that_quotes_the_config(key, value):
    assert rerun(BASE, changed(BASE, key, value)) == {"report"}


def test_a_default_spelt_out_and_a_renamed_alias_retrain_nothing(tmp_path):
    base = BASE | {"store": str(tmp_path)}
    assert not rerun(base, changed(base, "finetune.rank", 32))
    for marker in markers(base):
        if marker.is_relative_to(tmp_path):
            marker.mkdir(parents=True)
    assert rerun(base, json.loads(json.dumps(base).replace('"m"', '"renamed"'))) == set(
        RESULTS.split()
    )


def keys_of(config, rule):
    return {job.spec.key for job in Graph(config).jobs if job.rule == rule}


def preset(name):
    overlay = read_yaml(ROOT / f"workflow/presets/{name}.yaml") if name else {}
    return load_config(overlay, ROOT / "config.yaml")


@pytest.mark.parametrize(
    ("name", "finetune", "plan"),
    [
        ("gripper-sentences", {"484fc2682307"}, {"9407640a4206", "a47c01e40daf"}),
        ("blocksworld-small", {"63c52fef4382"}, {"0faace8093e3"}),
        ("smoke", {"cf438516ca7b"}, {"3f9ab05ddb08", "e447c52a1504"}),
    ],
)
def test_the_presets_find_the_work_that_earlier_releases_stored(name, finetune, plan):
    """If this fails, an upgrade would train again. Only a raised revision may change these keys."""
    assert keys_of(preset(name), "finetune") == finetune
    assert keys_of(preset(name), "plan") == plan


def test_earlier_defaults_that_are_spelt_out_find_the_work_that_was_stored_under_them():
    earlier = merge(
        changed(BASE, "experiments.*.adaptations", ["sft"]),
        {
            "datasets": {"d": {"plan_length": [2, 6]}},
            "finetune": {"optimizer": "adamw", "learning_rate": 1e-4, "batch_size": 8},
            "plan": {"max_new_tokens": 128},
        },
    )
    assert keys_of(resolve(earlier), "finetune") == {"5b9022de825a"}
    assert keys_of(resolve(earlier), "plan") == {"47f1040d8d97"}


def test_a_job_is_told_all_its_settings_so_that_its_manifest_holds_them():
    config = preset(None)
    [job] = (job for job in Graph(config).jobs if job.rule == "finetune")
    assert job.spec.arguments["settings"] == config.finetune.model_dump(mode="json")


def test_a_config_of_five_lines_gets_the_settings_of_the_default_study():
    short = resolve(
        {
            "datasets": {"d": {}},
            "models": {"m": {"source": "owner/model"}},
            "experiments": [{"dataset": "d", "model": "m"}],
        }
    )
    [ours], [default] = short.experiments, preset(None).experiments
    assert (ours.finetune.optimizer, ours.finetune.learning_rate) == ("muon", 5e-4)
    for section in ("finetune", "activations", "probe"):
        assert getattr(ours, section) == getattr(default, section)
    assert ours.scratch == preset("gripper-pythia").scratch
    assert short.datasets["d"].plan_length[0] == 1


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("workflow/presets/*.yaml")), ids=lambda path: path.stem
)
def test_a_preset_ignores_config_yaml_and_has_its_own_output(tmp_path, file):
    (tmp_path / "config.yaml").write_text("finetune: {rank: 1}\nnonsense: 1")
    config = load_config(read_yaml(file), tmp_path / "config.yaml")
    assert config == preset(file.stem)
    assert config.output == f"results/{file.stem}"


@pytest.mark.parametrize("module", ["reading", "markup"])
def test_other_rules_for_answers_score_them_again_and_generate_nothing(monkeypatch, module):
    def digests():
        return {rule: code.code_digest.__wrapped__(rule) for rule in ("judge", "plan", "finetune")}

    before, edited = digests(), code.PACKAGE / f"worlds/answers/{module}.py"
    real = code.file_digest
    monkeypatch.setattr(code, "file_digest", lambda file: "new" if file == edited else real(file))
    assert [rule for rule, found in digests().items() if found != before[rule]] == ["judge"]


def test_every_import_within_the_package_is_followed():
    for file in code.PACKAGE.rglob("*.py"):
        followed = {
            ".".join(f.relative_to(code.PACKAGE.parent).with_suffix("").parts).removesuffix(
                ".__init__"
            )
            for f in code.imports(file)
        }
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("worldprobe") for alias in node.names), file
            elif isinstance(node, ast.ImportFrom) and (node.level or "worldprobe" in node.module):
                assert node.module in followed, file
                folder = code.PACKAGE.parent / node.module.replace(".", "/")
                modules = (a.name for a in node.names if (folder / f"{a.name}.py").exists())
                assert {f"{node.module}.{name}" for name in modules} <= followed, file


@pytest.mark.parametrize("name", ["gripper-controls", "gripper-interventions", "suboptimal-small"])
def test_a_preset_on_the_task_in_sentences_reuses_that_studys_adapter(name):
    assert keys_of(preset("gripper-sentences"), "finetune") <= keys_of(preset(name), "finetune")


def test_the_bf16_preset_is_the_papers_study_without_quantisation():
    paper, bf16 = preset("paper"), preset("paper-bf16")
    apart = {"models", "output", "inherit"}
    assert bf16.model_dump(exclude=apart) == paper.model_dump(exclude=apart)
    assert {model.quantization for model in bf16.models.values()} == {"none"}
    for alias, model in paper.models.items():
        quantised = model.quantization != "none"
        assert bf16.models[alias].source == model.source
        assert bf16.models[alias].precision == ("bf16" if quantised else model.precision)


@pytest.mark.parametrize(
    ("key", "value", "drawn"),
    [
        ("experiments.*.adaptations", ["none", "untrained"], False),
        ("experiments.*.adaptations", ["none", "icl"], True),
        ("experiments.*.train_on", "other", True),
        ("report.breakdowns", ["seen"], True),
    ],
)
def test_a_training_split_is_drawn_only_where_it_is_needed(key, value, drawn):
    study = changed(changed(BASE, "experiments.*.adaptations", ["none"]), key, value)
    graph = Graph(resolve(study))
    splits = [job.spec.arguments["split"] for job in graph.jobs if job.rule == "synthesize"]
    assert splits.count("train") == drawn
    assert {arm.train is not None for arm in graph.arms} == {drawn}
