"""The jobs of one experiment. Each gets the settings that its result depends on, and no others."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

from worldprobe.config import (
    PROBED_SPLITS,
    SPLITS,
    Activations,
    Adaptation,
    Config,
    Experiment,
    Finetune,
    Interventions,
    Layers,
    Loading,
    Plan,
    Site,
    Split,
)
from worldprobe.config.keys import only, without
from worldprobe.data.tasks.catalogue import load_task, reference
from worldprobe.formats.arms import Arm, Run
from worldprobe.formats.cases import Case
from worldprobe.formats.subject import Subject
from worldprobe.pipeline import stages
from worldprobe.pipeline.assumptions import count_episodes
from worldprobe.pipeline.costs import Size
from worldprobe.pipeline.jobs import Job, Jobs, short_name
from worldprobe.pipeline.sources import wording_of
from worldprobe.pipeline.stages import Stage

P = ParamSpec("P")
Batched = TypeVar("Batched", Plan, Activations)


def _shards(count: int) -> list[tuple[int, int]]:
    return [(index, count) for index in range(count)]


def _count(layers: Layers) -> int:
    """For estimates, `all` counts as the layers of an 8B model."""
    return 33 if layers == "all" else len(layers)


class Given(NamedTuple):
    """The weights that a user gave, with their step if they are one of a series."""

    step: int | None
    record: Path


class Branch:
    """One adaptation of one checkpoint in an experiment: its arms, and the jobs behind them."""

    def __init__(
        self,
        jobs: Jobs,
        config: Config,
        episodes: Mapping[str, Mapping[Split, Path]],
        e: Experiment,
        adaptation: Adaptation,
        checkpoint: Given,
        untrained: Path | None = None,
    ) -> None:
        """`untrained` holds the verdicts on the same model with random weights, as a control."""
        self.untrained = untrained
        self.jobs, self.e, self.adaptation, self.checkpoint = jobs, e, adaptation, checkpoint
        self.dataset, self.train_on = config.datasets[e.dataset], e.train_on or e.dataset
        self.episodes, self.train = dict(episodes[e.dataset]), episodes[self.train_on].get("train")
        self.examples = count_episodes(config.datasets[self.train_on], "train")
        self.world, self.random = reference(self.dataset), adaptation in ("scratch", "untrained")
        self.task = load_task(self.world)
        others = tuple(site for site in e.activations.sites if site != "reasoning")
        self.sites: tuple[Site, ...] = others or ("state",)
        """The sites of the paper's probes. The site `reasoning` has jobs of its own."""
        self.reads_traces = "reasoning" in e.activations.sites
        self.plan = e.plan.model_copy(update={"thinking": self._thinks()})
        scratch = without(Finetune(**dict(e.scratch)), "rank", "alpha", "dropout")
        self.training = {"sft": e.finetune, "scratch": scratch}.get(adaptation)
        model = config.models[e.model]
        self.size = Size(checkpoint.record, model.gpus, arm=(e.title, adaptation))
        loading = Loading(**model.model_dump(include=set(Loading.model_fields)))
        self.base = Subject(
            record=checkpoint.record,
            loading=without(loading, "quantization") if self.random else loading,
        )
        if adaptation == "icl":
            self.base = self.base.model_copy(update={"icl": e.icl, "demonstrations": self.train})
        self.costly: set[Job] = set()
        """The jobs that load the model."""
        self.arms = list(self._arms())

    def _thinks(self) -> bool | None:
        """Whether the model reasons, or None if that is left to its chat template."""
        if self.e.plan.thinking is not None:
            return self.e.plan.thinking
        if self.reads_traces or self.task.has_traces:
            return True
        return None if self.adaptation in ("icl", "none") else False

    def case(self) -> Case:
        """What the check and the rehearsal try."""
        e, interventions = self.e, self._interventions()
        is_followed = e.activations.along == "own" or self.reads_traces
        decoded = PROBED_SPLITS if is_followed else [e.plan.split]
        return Case(
            title=f"{self.e.title} ({self.adaptation})",
            subject=self._untuned(self.e.scratch.seeds[0]),
            probed=[self.episodes[split] for split in PROBED_SPLITS],
            decoded=[self.episodes[split] for split in decoded],
            train=self.train,
            training=self.training and without(self.training, "seeds"),
            from_scratch=self.adaptation == "scratch",
            plan=without(self.plan, "shards", "split") if self.task.scores_answers else None,
            activations=without(self.e.activations, "shards", "along", "sites"),
            probe=only(e.probe, "width", "depth", "batch_size", "candidates"),
            interventions=interventions and only(interventions, "layers", "methods"),
        )

    def _with_keyed_batch_size(self, settings: Batched) -> Batched:
        """Only in 8-bit can the batch size change a result. Other jobs take the rehearsal's."""
        if self.base.loading.quantization == "8bit" and settings.batch_size:
            return settings
        return without(settings, "batch_size")

    def _add(
        self, stage: Stage[P], alias: str | None = None, size: Size | None = None
    ) -> Callable[P, Path]:
        e = self.e
        # Labels of gold plans are the dataset's, whichever experiments use them.
        name = alias if alias == e.dataset else f"{short_name(e.title)[:80]}-{self.adaptation}"
        alias = alias or f"{e.dataset}-{e.model}-{self.adaptation}"
        add = self.jobs.add(stage, alias, e.title, name=name, size=size)

        def folder(*none: P.args, **arguments: P.kwargs) -> Path:
            job = add(*none, **arguments)
            if stage.costly:
                self.costly.add(job)
            return job.folder

        return folder

    def _untuned(self, seed: int) -> Subject:
        return self.base.model_copy(update={"random_seed": seed}) if self.random else self.base

    def _subjects(self) -> dict[int | None, Subject]:
        """The model to evaluate, for each seed of the adaptation."""
        if self.adaptation == "untrained":
            return {seed: self._untuned(seed) for seed in self.e.scratch.seeds}
        if self.training is None or self.train is None:
            return {None: self.base}
        examples = (self.training.examples or self.examples) * self.training.epochs
        finetune = self._add(
            stages.FINETUNE,
            f"{self.train_on}-{self.e.model}-{self.adaptation}",
            replace(self.size, episodes=examples),
        )
        settings = without(self.training, "seeds")
        tuned = {
            seed: finetune(
                subject=self._untuned(seed), episodes=self.train, settings=settings, seed=seed
            )
            for seed in self.training.seeds
        }
        return {seed: self.base.model_copy(update={"tuned": t}) for seed, t in tuned.items()}

    def _interventions(self) -> Interventions | None:
        wanted = self.e.interventions
        applies = not wanted.adaptations or self.adaptation in wanted.adaptations
        return without(wanted, "adaptations", "shards") if wanted.facts and applies else None

    def _arms(self) -> Iterator[Arm]:
        e, subjects = self.e, self._subjects()
        kept = self.training.checkpoints if self.training else ()
        for step in (*kept, None):
            at_step = {} if step is None else {"step": step}
            yield Arm(
                experiment=e.title,
                dataset=e.dataset,
                train_on=self.train_on,
                model=e.model,
                adaptation=self.adaptation,
                step=step or self.checkpoint.step,
                in_series=bool(kept) or self.checkpoint.step is not None,
                plan_split=e.plan.split,
                world=self.world,
                wording=self.dataset.model_dump(include={"wording", "instruction"}),
                after_verb=e.activations.after_verb,
                embedding=e.probe.embedding,
                episodes={
                    split: self.episodes[split] for split in SPLITS if split in self.episodes
                },
                train=self.train,
                runs=[self._run(s, own.model_copy(update=at_step)) for s, own in subjects.items()],
                sweeps_layers=_count(e.activations.layers) > 1,
                sites=self.sites,
                interventions=self._interventions(),
                has_abstractions=any(p.levels for p in self.task.predicates),
                has_candidates=any(p.candidates for p in self.task.predicates),
            )

    def _judged(self, subject: Subject, split: Split) -> Path:
        settings, episodes = self.plan, self.episodes[split]
        count = count_episodes(self.dataset, split) * settings.samples // settings.shards
        size = replace(self.size, episodes=count, has_traces=bool(settings.thinking))
        plan = self._add(stages.PLAN, size=size)
        kept = self._with_keyed_batch_size(without(settings, "shards", "split"))
        answers = [
            plan(subject=subject, episodes=episodes, settings=kept, shard=shard)
            for shard in _shards(settings.shards)
        ]
        judge = self._add(stages.JUDGE, size=Size(episodes=count * settings.shards))
        return judge(world=self.world, episodes=episodes, answers=answers)

    def _dumps(
        self, subject: Subject, episodes: list[Path], settings: Activations, size: Size
    ) -> list[Path]:
        size = replace(size, episodes=size.episodes // settings.shards)
        dump = self._add(stages.DUMP_ACTIVATIONS, size=size)
        kept = self._with_keyed_batch_size(without(settings, "shards", "along"))
        # Only further sites need the world. Other dumps have always been keyed without it.
        world: dict[str, Any] = {}
        if {*settings.sites} - {"state", "reasoning"}:
            world["dataset"] = wording_of(self.dataset)
        return [
            dump(subject=subject, episodes=episodes, settings=kept, shard=shard, **world)
            for shard in _shards(settings.shards)
        ]

    def _trials(self, subject: Subject) -> list[Path]:
        if not (settings := self._interventions()):
            return []
        shards = self.e.interventions.shards
        cells = len(settings.facts) * len(settings.sites) * _count(settings.layers)
        passes = cells * len(settings.methods) * settings.pairs // shards
        if "das" in settings.methods:  # every shard trains; a step costs as much as 8 tested pairs
            passes += cells * 8 * settings.steps
        intervene = self._add(stages.INTERVENE, size=replace(self.size, episodes=passes))
        episodes = {split: self.episodes[split] for split in PROBED_SPLITS}
        dataset = wording_of(self.dataset)
        return [
            intervene(
                subject=subject, dataset=dataset, episodes=episodes, settings=settings, shard=s
            )
            for s in _shards(shards)
        ]

    def _size(self, is_own: bool) -> Size:
        """Of a job on all probed splits, along the model's own answers or the gold ones."""
        count = sum(count_episodes(self.dataset, split) for split in PROBED_SPLITS)
        if not is_own:
            return replace(self.size, episodes=count)
        thinks = bool(self.plan.thinking)
        return replace(self.size, episodes=count * self.plan.samples, has_traces=thinks)

    def _traces(self, subject: Subject) -> Path | None:
        if not self.reads_traces:
            return None
        answered, size = {s: self._judged(subject, s) for s in PROBED_SPLITS}, self._size(True)
        kept = only(self.e.activations, "layers", "sweep", "per_state", "batch_size", "shards")
        settings = kept.model_copy(update={"sites": ("reasoning",)})
        return self._add(stages.JUDGE_TRACES, size=size)(
            world=self.world,
            episodes=answered,
            activations=self._dumps(subject, list(answered.values()), settings, size),
            settings=only(self.e.probe, "predicates", "slots", "candidates"),
        )

    def _run(self, seed: int | None, subject: Subject) -> Run:
        e, own = self.e, self.e.activations.along == "own"
        followed = {s: self._judged(subject, s) if own else self.episodes[s] for s in PROBED_SPLITS}
        size, sites, after_verb = self._size(own), self.sites, e.activations.after_verb
        # The config was checked against the predicates that are known without reading the data.
        wanted = {} if self.task.predicates else {"required": e.probe.predicates or ()}
        labels = self._add(stages.LABEL, None if own else e.dataset, Size(episodes=size.episodes))(
            world=self.world, episodes=followed, slots=e.probe.slots, **wanted
        )
        settings = e.activations.model_copy(update={"sites": sites})
        dumps = self._dumps(subject, list(followed.values()), settings, size)
        probe = without(e.probe, "embedding", "slots")
        probes = self._add(stages.TRAIN_PROBES, size=size)(
            labels=labels, activations=dumps, settings=probe, sites=sites, after_verb=after_verb
        )
        verdicts = self._add(stages.JUDGE_PROBES, size=size)(
            labels=labels,
            episodes=followed,
            activations=dumps,
            probes=probes,
            candidates=probe.candidates,
            sites=sites,
            after_verb=after_verb,
            untrained=self.untrained,
            dataset=wording_of(self.dataset) if "mention" in sites else None,
        )
        return Run(
            seed=seed,
            subject=subject,
            plans=self._judged(subject, e.plan.split) if self.task.scores_answers else None,
            labels=labels,
            activations=dumps,
            probes=probes,
            verdicts=verdicts,
            traces=self._traces(subject),
            trials=self._trials(subject),
        )
