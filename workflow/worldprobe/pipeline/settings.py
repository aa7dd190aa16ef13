"""Turns config files into a validated `Config`, in which each experiment has all its settings.

The schema checks each value alone. This module checks that the values fit together and fit their
worlds, so that a setting which cannot apply is refused by name before any work starts.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from worldprobe.config import Config, Dataset, Experiment, Interventions, Stages
from worldprobe.config.files import lay_over, merge, preset_file, read_overlays, read_yaml
from worldprobe.config.values import BREAKDOWNS
from worldprobe.data.tasks.base import Task
from worldprobe.data.tasks.catalogue import load_task, reference
from worldprobe.errors import InputError, in_words, under, unknown
from worldprobe.formats.schemas import SCHEMAS
from worldprobe.io.files import read_text


def overlay_of(
    files: Iterable[Path], config: Mapping[str, Any], typed: Mapping[str, Any]
) -> dict[str, Any]:
    """The overlay that Snakemake was given, with every value as the user wrote it.

    Snakemake's own reading of YAML changes some values, so we read its files again.

    Args:
        files: The files that were passed as `--configfile`.
        config: Snakemake's `config`, of which only what did not come from those files is taken.
        typed: The values that were passed as `--config`.
    """
    paths = list(map(Path, files))
    ours = read_overlays(paths)
    theirs = reduce(merge, (yaml.safe_load(read_text(p)) or {} for p in paths), dict[str, Any]())
    return lay_over(lay_over(ours, _changes(theirs, config)), _from_command_line(typed))


def _changes(before: object, after: Mapping[Any, Any]) -> dict[str, Any]:
    """The part of a config that an earlier one lacks, or has with another value."""
    known = before if isinstance(before, Mapping) else {}
    return {
        str(key): _changes(known.get(key), value) if isinstance(value, Mapping) else value
        for key, value in after.items()
        if key not in known or known[key] != value
    }


def _from_command_line(value: Any, free_form: bool = False) -> Any:
    """Snakemake hands nested values over as text, even null and the numbers in `options`."""
    if isinstance(value, Mapping):
        return {k: _from_command_line(v, free_form or k == "options") for k, v in value.items()}
    if isinstance(value, list):
        return [_from_command_line(item, free_form) for item in value]
    if free_form and isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value)
    return None if value in ("null", "Null", "NULL", "~") else value


def load_config(overlay: Mapping[str, Any], base: Path = Path("config.yaml")) -> Config:
    """Lays an overlay over what its key `inherit` names: the file `base`, a preset, or nothing."""
    inherit = overlay.get("inherit", True)
    try:
        beneath = read_yaml(base) if TypeAdapter(bool).validate_python(inherit) else {}
    except ValidationError:
        with under("inherit"):
            beneath = _preset(str(inherit))
    return resolve(lay_over(beneath, overlay))


def _preset(name: str) -> dict[str, Any]:
    own = read_yaml(preset_file(name))
    return lay_over(_preset(own["inherit"]), own) if own["inherit"] else own


def resolve(data: Mapping[str, Any]) -> Config:
    """Validates a whole config, and merges the study's stage settings into each experiment's."""
    try:
        # A section whose keys are all commented out reads as null.
        given = Config.model_validate({k: v for k, v in data.items() if v is not None})
    except ValidationError as error:
        raise in_words(error) from None
    shared = given.model_dump(include=set(Stages.model_fields), exclude_unset=True)
    experiments = (merge(shared, e.model_dump(exclude_unset=True)) for e in given.experiments)
    config = given.model_copy(
        update={"experiments": tuple(map(Experiment.model_validate, experiments))}
    )
    _check_names(config)
    config = _with_defaults_for_recordings(config)
    for e in config.selected:
        _check_experiment(e, config)
    _check_interventions(given, config)
    _check_tables(config)
    if not any(config.datasets[e.dataset].recorded for e in config.experiments):
        _require_known("report.breakdowns", "value", config.report.breakdowns, BREAKDOWNS)
    selected = {e.title: _with_its_worlds_facts(e, config) for e in config.selected}
    return config.model_copy(
        update={"experiments": tuple(selected.get(e.title, e) for e in config.experiments)}
    )


def _with_defaults_for_recordings(config: Config) -> Config:
    """A model reads a recording as it is, and texts are set aside only if a model is trained."""
    experiments = tuple(
        e.model_copy(update={"adaptations": ("none",)})
        if config.datasets[e.dataset].recorded and "adaptations" not in e.model_fields_set
        else e
        for e in config.experiments
    )
    trained = {
        e.train_on or e.dataset
        for e in experiments
        if e.train_on or {"sft", "scratch"} & {*e.adaptations} or config.models[e.model].takes_words
    }
    datasets = {
        alias: dataset.model_copy(update={"train_share": 0.5 if alias in trained else 0.0})
        if dataset.recorded and dataset.train_share is None
        else dataset
        for alias, dataset in config.datasets.items()
    }
    return config.model_copy(update={"experiments": experiments, "datasets": datasets})


def _task(alias: str, config: Config) -> Task[Any]:
    dataset = config.datasets[alias]
    with under(f"datasets.{alias}.{'recorded' if dataset.recorded else 'world'}"):
        return load_task(reference(dataset))


def _predicates(experiments: Iterable[Experiment], config: Config) -> list[str]:
    tasks = (_task(alias, config) for alias in dict.fromkeys(e.dataset for e in experiments))
    return list(dict.fromkeys(p.name for task in tasks for p in task.predicates))


def _with_its_worlds_facts(e: Experiment, config: Config) -> Experiment:
    """A study of several worlds tests each of its facts in those worlds that have it."""
    known = _predicates([e], config) if _task(e.dataset, config).has_edits else []
    facts = tuple(fact for fact in e.interventions.facts if fact in known)
    return e.model_copy(
        update={"interventions": e.interventions.model_copy(update={"facts": facts})}
    )


def _require_known(
    key: str, what: str, names: Iterable[str | None], known: Collection[str]
) -> None:
    for name in names:
        if name is not None and name not in known:
            raise InputError(f"{key}: {unknown(what, name, known)}")


def _require_predicates(key: str, names: Collection[str], config: Config) -> None:
    """Each name must be a predicate of one of the study's worlds, which `only` may leave out."""
    if names and not set(names) <= set(_predicates(config.selected, config)):
        _require_known(key, "predicate", names, _predicates(config.experiments, config))


def _require_adaptations(key: str, names: Iterable[str], experiments: Iterable[Experiment]) -> None:
    present = sorted({adaptation for e in experiments for adaptation in e.adaptations})
    for name in names:
        if name not in present:
            raise InputError(
                f"{key}: {name!r} is not among the `adaptations` that it could apply to, "
                f"which are: {', '.join(present)}"
            )


def _check_names(config: Config) -> None:
    for i, e in enumerate(config.experiments):
        _require_known(f"experiments.{i}.dataset", "dataset", [e.dataset], config.datasets)
        _require_known(f"experiments.{i}.train_on", "dataset", [e.train_on], config.datasets)
        _require_known(f"experiments.{i}.model", "model", [e.model], config.models)
    used = [name for e in config.experiments for name in (e.title, e.model, e.dataset)]
    _require_known("only", "experiment, model or dataset", config.only, used)


def _check_experiment(e: Experiment, config: Config) -> None:
    if e.plan.split != "test" and "solved" in config.report.breakdowns:
        raise InputError("report.breakdowns: `solved` needs `plan.split: test`")
    train_on = e.train_on or e.dataset
    for alias in dict.fromkeys([e.dataset, train_on]):
        _check_dataset(f"datasets.{alias}", config.datasets[alias], _task(alias, config))
    _check_task(e, config)
    predicates = _task(e.dataset, config).predicates
    names, padded = [p.name for p in predicates], [p.name for p in predicates if p.slots]
    if predicates:  # or else the stage `label` finds them in the data, and checks
        _require_known("probe.predicates", "predicate", e.probe.predicates or (), names)
    _require_known("probe.slots", "padded predicate", e.probe.slots, padded)
    model = config.models[e.model]
    adapted = model.adapter or any(c.adapter for c in model.checkpoints.values())
    if adapted and {*e.adaptations} - {"none", "icl"}:
        raise InputError(
            f"{e.title}: {e.model} has an `adapter`, so `adaptations` may be `none` and `icl`"
        )
    if model.shape and {*e.adaptations} - {"scratch", "untrained"}:
        raise InputError(
            f"{e.title}: {e.model} has a `shape` and no weights, so set `adaptations` to "
            "`scratch`, `untrained` or both"
        )
    if model.checkpoints and (e.finetune.checkpoints or e.scratch.checkpoints):
        raise InputError(
            f"{e.title}: give `checkpoints` to the model or to its training, not to both"
        )
    trained = config.datasets[train_on]
    if "train" in trained.files or trained.recorded:
        return  # the stage `check` counts a file's episodes
    for adaptation, stage in (("sft", "finetune"), ("scratch", "scratch")):
        examples = getattr(e, stage).examples
        if adaptation in e.adaptations and examples and examples > trained.train:
            raise InputError(
                f"{stage}.examples: is {examples}, but datasets.{train_on}.train is only "
                f"{trained.train}; raise `train`, or set `examples: null` to use them all"
            )


def _check_task(e: Experiment, config: Config) -> None:
    """Refuses the settings that need more than the experiment's task offers."""
    task, teacher = _task(e.dataset, config), _task(e.train_on or e.dataset, config)
    if "icl" in e.adaptations and not (task.scores_answers and teacher.scores_answers):
        raise InputError(
            f"{e.title}: `icl` needs prompts with answers to demonstrate; use `none` for the "
            "model as it is"
        )
    planning_only = {
        "sites": bool({*e.activations.sites} - {"state", "reasoning"}),
        "along": e.activations.along == "own",
        "after_verb": e.activations.after_verb,
    }
    for key in (key for key, is_set in planning_only.items() if is_set and not task.world):
        raise InputError(f"{e.title}: `activations.{key}` does not apply to {task.name}; remove it")
    _check_answering(e, task)


def _check_answering(e: Experiment, task: Task[Any]) -> None:
    if e.plan.samples > 1 and not e.plan.temperature:
        raise InputError(
            f"{e.title}: `plan.samples` would all be the same answer; set `plan.temperature`"
        )
    if "reasoning" in e.activations.sites and not task.scores_answers:
        raise InputError(
            f"{e.title}: a model only reads {task.name}, so it has no `reasoning` of its own; "
            "remove that site, and put marks into the recorded traces"
        )
    if "reasoning" in e.activations.sites and e.plan.thinking is False:
        raise InputError(f"{e.title}: the site `reasoning` needs `plan.thinking`, which is false")


def _check_dataset(key: str, dataset: Dataset, task: Task[Any]) -> None:
    for name, value in dataset:
        if name not in task.keys and value != Dataset.model_fields[name].default:
            raise InputError(f"{key}.{name}: does not apply to {task.name}; remove it")
    _require_known(f"{key}.variants", "variant", dataset.variants or (), task.variants)
    for split, path in dataset.files.items():
        if not Path(path).is_file():
            raise InputError(f"{key}.files.{split}: there is no file {path}")


def _named_facts(settings: Interventions) -> tuple[str, ...]:
    """The facts that the user asked for. The default is for the worlds that happen to have it."""
    return settings.facts if "facts" in settings.model_fields_set else ()


def _require_edits(key: str, tasks: Collection[Task[Any]]) -> None:
    if not any(task.has_edits for task in tasks):
        names = ", ".join(dict.fromkeys(task.name for task in tasks))
        raise InputError(f"{key}: no fact of {names} can be edited; set `facts: []`")


def _check_interventions(given: Config, config: Config) -> None:
    """The study's settings must apply to some experiment, and an experiment's own to itself.

    `given` is the config before the study's settings were merged into the experiments'.
    """
    shared = given.interventions
    tasks = {e.title: _task(e.dataset, config) for e in config.selected}
    if _named_facts(shared) and len(tasks) == len(config.experiments):
        _require_edits("interventions.facts", tasks.values())
    _require_predicates("interventions.facts", _named_facts(shared), config)
    _require_adaptations("interventions.adaptations", shared.adaptations, config.experiments)
    for i, e in enumerate(given.experiments):
        key, own = f"experiments.{i}.interventions", e.interventions
        _require_adaptations(f"{key}.adaptations", own.adaptations, [e])
        if _named_facts(own) and e.title in tasks:
            _require_edits(f"{key}.facts", [tasks[e.title]])
            _require_known(f"{key}.facts", "predicate", own.facts, _predicates([e], config))


def _check_tables(config: Config) -> None:
    titles = [e.title for e in config.experiments]
    for name, table in config.report.tables.items():
        key = f"report.tables.{name}"
        if name in SCHEMAS:
            raise InputError(f"{key}: the tool writes that table; choose another name")
        _require_known(f"{key}.experiments", "experiment", table.experiments, titles)
        if all(_task(e.dataset, config).predicates for e in config.selected):
            _require_predicates(f"{key}.predicates", table.predicates, config)
        shown = (e for e in config.experiments if e.title in (table.experiments or titles))
        _require_adaptations(f"{key}.adaptations", table.adaptations, shown)
