import pytest

from tests.conftest import ROOT
from tests.pipeline.test_keys import BASE, changed
from worldprobe.config.files import read_overlays, read_yaml
from worldprobe.config.reference import markdown
from worldprobe.errors import InputError
from worldprobe.pipeline.settings import load_config, overlay_of, resolve


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("finetune.rnak", 8, "finetune: unknown key 'rnak'; did you mean 'rank'"),
        ("probes", {}, "unknown key 'probes'; did you mean 'probe'"),
        ("finetune.rank", 0, "finetune.rank: .*greater than or equal to 1, not 0"),
        ("finetune.rank", True, "finetune.rank: must be a number"),
        ("finetune.learning_rate", "fast", "finetune.learning_rate: .*valid number"),
        ("finetune.learning_rate", float("nan"), "finetune.learning_rate"),
        ("probe.seeds", [], "probe.seeds"),
        ("probe.predicates", ["nerby"], "probe.predicates: .*did you mean 'nearby'"),
        ("activations.layers", [1.5], "activations.layers: 1.5 is not an index"),
        ("experiments.*.adaptations", ["stf"], "experiments.0.adaptations.0: .*did you mean 'sft'"),
        ("experiments.*.model", "othr", "experiments.0.model: .*did you mean 'other'"),
        ("experiments.*.probe.widht", 3, "experiments.0.probe: .*did you mean 'width'"),
        ("experiments", [{"dataset": "d", "model": "m"}] * 2, "two are called 'd-m'"),
        ("datasets.a/b", {}, "did you mean 'a-b'"),
        ("datasets.*.world", "griper", "datasets.d.world: .*did you mean 'gripper'"),
        ("datasets.*.variants", ["lexicon"], "did you mean 'lexical'"),
        ("datasets.*.plan_length", [4, 2], r"datasets.d.plan_length: must be \[lowest, highest\]"),
        ("datasets.*.files", {"test": "gone.jsonl"}, "datasets.d.files.test: there is no file"),
        ("models.*.adapter", "a/b", "may be `none` and `icl`"),
        (
            "report.tables.planning",
            {"of": "planning"},
            "report.tables.planning: .*choose another name",
        ),
        ("report.tables.*.predicates", ["nerby"], "did you mean 'nearby'"),
        ("only", ["n"], "only: unknown"),
        ("datasets.*.train", 10**9, r"datasets.d.train: .*less than or equal to \d+"),
        ("datasets.*.plan_length", 10**6, "datasets.d.plan_length.*less than or equal to"),
        ("plan.shards", 10**6, "plan.shards: .*less than or equal to"),
        ("interventions.shards", 10**6, "interventions.shards: .*less than or equal to"),
        ("probe.width", 10**9, "probe.width.*less than or equal to"),
        ("compute.max_hours", 0.001, "compute.max_hours: .*greater than or equal to"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_key_and_the_remedy(key, value, message):
    with pytest.raises(InputError, match=message):
        resolve(changed(BASE, key, value))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it_reads_like_a_clean_one(tmp_path, encoding):
    saved = tmp_path / "config.yaml"
    saved.write_bytes((ROOT / "config.yaml").read_text().replace("\n", "\r\n").encode(encoding))
    assert load_config({}, saved) == load_config({}, ROOT / "config.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is given twice"),
        ("a:\n\tb: 1", "line 2"),
        ("- a", "mapping"),
        pytest.param("a: " + "[" * 5000 + "]" * 5000, "limit of 50 levels", id="deep"),
        ("a: &a [*a]", "or contains itself"),
        pytest.param(
            "a0: &a0 [x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)),
            "limit of 1,000,000 values",
            id="anchors",
        ),
    ],
)
def test_bad_yaml_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_yaml(tmp_path / "c.yaml")


@pytest.mark.parametrize("text", ["finetune:\n  # rank: 8\n", "# nothing yet\n", ""])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_overlay_of_comments_changes_nothing(tmp_path, text, encoding):
    (tmp_path / "mine.yaml").write_text(text, encoding)
    overlay = read_overlays([tmp_path / "mine.yaml"])
    assert load_config(overlay, ROOT / "config.yaml") == load_config({}, ROOT / "config.yaml")


def test_null_on_the_command_line_unsets_a_key():
    typed = {"finetune": {"examples": "null"}}  # as Snakemake hands it over
    base = changed(BASE, "finetune.examples", 8) | {"inherit": False}
    assert load_config(overlay_of([], base, typed)).finetune.examples is None


def test_the_config_reference_is_the_schemas():
    assert (ROOT / "docs/config.md").read_text() == markdown(), (
        "python -m worldprobe.config.reference > docs/config.md"
    )


def test_the_environments_pin_what_the_project_pins():
    pins = (ROOT / "pyproject.toml").read_text()
    for environment in ROOT.glob("envs/*.yaml"):
        for pin in read_yaml(environment)["dependencies"][-1]["pip"]:
            assert "==" in pin
            assert f'"{pin}"' in pins
