"""From config files to a validated Config."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from worldprobe.config import Config, Dataset, Experiment, Stages
from worldprobe.config.files import merge, read_overlays, read_yaml
from worldprobe.config.schema import Sampling
from worldprobe.errors import InputError, in_words, under, unknown
from worldprobe.report.outputs import RESERVED
from worldprobe.worlds.catalogue import BUILT_IN, load_world, reference

_PROBLEMS = {*Sampling.model_fields, "world", "problems", "plan_length", "variants", "options"}
"""The keys of a dataset that say which problems it has."""


def overlay_of(
    files: Iterable[Path], config: Mapping[str, Any], typed: Mapping[str, Any]
) -> dict[str, Any]:
    """Snakemake's config, with its files merged in our way, and with null where `--config` has it."""

    def with_nulls(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: with_nulls(item) for key, item in value.items()}
        if isinstance(value, list):
            return [with_nulls(item) for item in value]
        return None if value in ("null", "Null", "NULL", "~") else value

    return merge(merge(read_overlays(map(Path, files)), config), with_nulls(typed))


def load_config(overlay: Mapping[str, Any], base: Path = Path("config.yaml")) -> Config:
    """config.yaml under an overlay, unless that says `inherit: false`."""
    try:
        inherits = TypeAdapter(bool).validate_python(overlay.get("inherit", True))
    except ValidationError as error:
        raise in_words(error, "inherit") from None
    if not inherits:
        return resolve(overlay)
    merged = merge(read_yaml(base), overlay)
    # A curriculum suits the problems that it was written for, and may not even be drawn for others.
    given = overlay.get("datasets")
    for alias, own in given.items() if isinstance(given, Mapping) else ():
        if isinstance(own, Mapping) and own.keys() & _PROBLEMS and "curriculum" not in own:
            merged = merge(merged, {"datasets": {alias: {"curriculum": []}}})
    return resolve(merged)


def resolve(data: Mapping[str, Any]) -> Config:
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
    _check_references(config, given.interventions.facts)
    selected = {e.title: _with_its_worlds_facts(e, config) for e in config.selected}
    return config.model_copy(
        update={"experiments": tuple(selected.get(e.title, e) for e in config.experiments)}
    )


def _with_its_worlds_facts(e: Experiment, config: Config) -> Experiment:
    if not e.interventions.facts:
        return e
    known = {p.name for p in load_world(reference(config.datasets[e.dataset])).predicates}
    facts = tuple(fact for fact in e.interventions.facts if fact in known)
    return e.model_copy(
        update={"interventions": e.interventions.model_copy(update={"facts": facts})}
    )


def _require_known(key: str, what: str, names: Any, known: Any) -> None:
    for name in names:
        if name is not None and name not in known:
            raise InputError(f"{key}: {unknown(what, name, known)}")


def _check_references(config: Config, shared_facts: tuple[str, ...]) -> None:
    for i, e in enumerate(config.experiments):
        _require_known(f"experiments.{i}.dataset", "dataset", [e.dataset], config.datasets)
        _require_known(f"experiments.{i}.train_on", "dataset", [e.train_on], config.datasets)
        _require_known(f"experiments.{i}.model", "model", [e.model], config.models)
    titles = [e.title for e in config.experiments]
    used = [*titles, *(name for e in config.experiments for name in (e.model, e.dataset))]
    _require_known("only", "experiment, model or dataset", config.only, used)
    for name, table in config.report.tables.items():
        if name in RESERVED:
            raise InputError(
                f"report.tables.{name}: the tool writes that table; choose another name"
            )
        _require_known(f"report.tables.{name}.experiments", "experiment", table.experiments, titles)
    declared = set()
    for e in config.selected:
        if e.plan.split != "test" and "solved" in config.report.breakdowns:
            raise InputError("report.breakdowns: `solved` needs `plan.split: test`")
        for alias in {e.dataset, e.train_on or e.dataset}:
            _check_dataset(f"datasets.{alias}", config.datasets[alias])
        predicates = load_world(reference(config.datasets[e.dataset])).predicates
        _require_known(
            "probe.predicates", "predicate", e.probe.predicates or (), [p.name for p in predicates]
        )
        _require_known(
            "probe.slots",
            "padded predicate",
            e.probe.slots,
            [p.name for p in predicates if p.slots],
        )
        facts = [fact for fact in e.interventions.facts if fact not in shared_facts]
        _require_known("interventions.facts", "predicate", facts, [p.name for p in predicates])
        declared |= {p.name for p in predicates}
        model = config.models[e.model]
        adapted = model.adapter or any(c.adapter for c in model.checkpoints.values())
        if adapted and {*e.adaptations} - {"none", "icl"}:
            raise InputError(
                f"{e.title}: {e.model} has an `adapter`, so `adaptations` may be `none` and `icl`"
            )
        if model.checkpoints and (e.finetune.checkpoints or e.scratch.checkpoints):
            raise InputError(
                f"{e.title}: give `checkpoints` to the model or to its training, not to both"
            )
    for name, table in config.report.tables.items():
        if not config.only:
            _require_known(
                f"report.tables.{name}.predicates", "predicate", table.predicates, declared
            )
    # An overlay for another world inherits the facts that config.yaml or a preset chose for ours.
    ours = {p.name for world in BUILT_IN.values() for p in world.predicates}
    own_facts = [fact for fact in shared_facts if fact not in ours]
    _require_known("interventions.facts", "predicate", own_facts, sorted(declared))


def _check_dataset(key: str, dataset: Dataset) -> None:
    with under(f"{key}.world"):
        world = load_world(reference(dataset))
    _require_known(f"{key}.variants", "variant", dataset.variants or (), world.variants)
    for split, path in dataset.files.items():
        if not Path(path).is_file():
            raise InputError(f"{key}.files.{split}: there is no file {path}")
