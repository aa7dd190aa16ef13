"""From a config to its jobs. Each job gets the settings that its result depends on, and no others."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from worldprobe.config import (
    PROBED_SPLITS,
    SPLITS,
    Adaptation,
    Config,
    Experiment,
    Loading,
    Report,
    Split,
    Training,
)
from worldprobe.pipeline.jobs import Job, Jobs, Size
from worldprobe.pipeline.sources import count_episodes, episodes_job, model_jobs, world_watch


class _Weights(NamedTuple):
    """A model to evaluate: `subject` is a `data.subject.Subject` with jobs in place of folders."""

    seed: int | None
    subject: dict[str, Any]


class Graph:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.jobs = Jobs(Path(config.store))
        self._cases: list[dict[str, Any]] = []
        self.arms = [arm for experiment in config.selected for arm in self._arms(experiment)]
        self.check = self.jobs.add("check", "study", "", {"cases": self._cases})
        audits = {
            world: self.jobs.add(
                "audit",
                "world",
                world,
                {"world": world},
                world_watch(world),
            )
            for world in sorted({arm["world"] for arm in self.arms})
        }
        settings = config.report.model_copy(update={"episodes": Report().episodes})
        self.tables = self._publish("tables", arms=self.arms, settings=settings)
        self.figures = self._publish("figures", after=self.tables)
        self.report = self._publish(
            "report",
            after=self.figures,
            arms=self.arms,
            audits=audits,
            episodes=config.report.episodes,
            settings=config.model_dump(mode="json", exclude={"compute", "inherit"}),
        )

    def pending(self) -> set[Job]:
        """The jobs that the results wait for. Deleted work that nothing needs is not among them."""
        found: set[Job] = set()
        new = {self.tables, self.figures, self.report}
        while new := {job for job in new - found if not job.marker.exists()}:
            found |= new
            new = {upstream for job in new for upstream in job.upstream}
        return found

    def _publish(self, rule: str, **arguments: Any) -> Job:
        output = Path(self.config.output)
        size = Size(networks=len(self.arms))
        return self.jobs.add(
            rule, "", "", {"output": output, **arguments}, size=size, folder=output / ".jobs" / rule
        )

    def _episodes(self, alias: str, split: Split) -> Job:
        return episodes_job(self.jobs, alias, self.config.datasets[alias], split)

    def _training(self, e: Experiment, adaptation: Adaptation) -> Training | None:
        return {"sft": e.finetune, "scratch": e.scratch}.get(adaptation)

    def _weights(self, e: Experiment, adaptation: Adaptation, record: Job) -> list[_Weights]:
        """One for each seed of the adaptation."""
        model = self.config.models[e.model]
        random = adaptation in ("scratch", "untrained")
        kept = set(Loading.model_fields) - ({"quantization"} if random else set())
        base = {"record": record, "loading": Loading(**model.model_dump(include=kept))}
        train = self._episodes(e.train_on or e.dataset, "train")
        if adaptation == "icl":
            base |= {"icl": e.icl, "demonstrations": train}
        training = self._training(e, adaptation)
        self._cases.append(
            {
                "title": f"{e.title} ({adaptation})",
                "subject": base,
                "layers": e.activations.layers,
                "max_new_tokens": e.plan.max_new_tokens,
                "probed": [self._episodes(e.dataset, split) for split in PROBED_SPLITS],
                "train": train,
                "training": training,
            }
        )
        if adaptation == "untrained":
            return [_Weights(seed, base | {"random_seed": seed}) for seed in e.scratch.seeds]
        if training is None:
            return [_Weights(None, base)]
        examples = training.examples or count_episodes(
            self.config.datasets[e.train_on or e.dataset], "train"
        )
        size = Size(record.folder, model.gpus, examples * training.epochs, trains_all=random)
        settings = training.model_dump(mode="json", exclude_defaults=True, exclude={"seeds"})
        tuned = []
        for seed in training.seeds:
            subject = base | ({"random_seed": seed} if random else {})
            arguments = {"subject": subject, "episodes": train, "settings": settings, "seed": seed}
            job = self.jobs.add(
                "finetune",
                f"{e.train_on or e.dataset}-{e.model}-{adaptation}",
                e.title,
                arguments,
                size=size,
            )
            tuned.append(_Weights(seed, base | {"tuned": job}))
        return tuned

    def _arms(self, e: Experiment) -> Iterator[dict[str, Any]]:
        for adaptation in e.adaptations:
            training = self._training(e, adaptation)
            kept = training.checkpoints if training else ()
            for given_step, record in model_jobs(self.jobs, e.model, self.config.models[e.model]):
                weights = self._weights(e, adaptation, record)
                for step in (*kept, None):
                    at_step = {} if step is None else {"step": step}
                    yield {
                        "experiment": e.title,
                        "dataset": e.dataset,
                        "train_on": e.train_on or e.dataset,
                        "model": e.model,
                        "adaptation": adaptation,
                        "step": step or given_step,
                        "in_series": bool(kept) or given_step is not None,
                        "plan_split": e.plan.split,
                        "world": self.config.datasets[e.dataset].world,
                        "wording": self.config.datasets[e.dataset].model_dump(
                            include={"wording", "instruction"}
                        ),
                        "after_verb": e.activations.after_verb,
                        "embedding": e.probe.embedding,
                        "episodes": {split: self._episodes(e.dataset, split) for split in SPLITS},
                        "train": self._episodes(e.train_on or e.dataset, "train"),
                        "runs": [
                            {"seed": w.seed, **self._run(e, adaptation, w.subject | at_step)}
                            for w in weights
                        ],
                    }

    def _run(
        self, e: Experiment, adaptation: Adaptation, subject: dict[str, Any]
    ) -> dict[str, Any]:
        alias, dataset = f"{e.dataset}-{e.model}-{adaptation}", self.config.datasets[e.dataset]
        record, gpus = subject["record"], self.config.models[e.model].gpus
        watches = world_watch(dataset.world)

        def sharded(
            rule: str, episodes: object, count: int, settings: Any, *unused: str
        ) -> list[Job]:
            kept = settings.model_dump(
                mode="json", exclude_defaults=True, exclude={"shards", *unused}
            )
            arguments = {"subject": subject, "episodes": episodes, "settings": kept}
            size = Size(record.folder, gpus, count // settings.shards)
            shards = ((i, settings.shards) for i in range(settings.shards))
            return [
                self.jobs.add(rule, alias, e.title, arguments | {"shard": s}, size=size)
                for s in shards
            ]

        def judged(split: Split) -> Job:
            episodes = self._episodes(e.dataset, split)
            answers = sharded("plan", episodes, count_episodes(dataset, split), e.plan, "split")
            arguments = {"world": dataset.world, "episodes": episodes, "answers": answers}
            return self.jobs.add("judge", alias, e.title, arguments, watches)

        own = e.activations.along == "own"
        followed = {s: judged(s) if own else self._episodes(e.dataset, s) for s in PROBED_SPLITS}
        count = sum(count_episodes(dataset, split) for split in PROBED_SPLITS)
        arguments: dict[str, Any] = {
            "world": dataset.world,
            "episodes": followed,
            "slots": e.probe.slots,
        }
        labels = self.jobs.add("label", alias if own else e.dataset, e.title, arguments, watches)
        dumps = sharded("dump_activations", list(followed.values()), count, e.activations, "along")
        probe = e.probe.model_dump(
            mode="json", exclude_defaults=True, exclude={"embedding", "slots"}
        )
        layers = 33 if e.activations.layers == "all" else len(e.activations.layers)
        networks = (
            layers
            * len(e.probe.width)
            * len(e.probe.depth)
            * len(e.probe.seeds)
            * (3 if e.probe.network_per_slot else 1)
        )
        size = Size(
            record.folder, min(gpus, 1), count * e.probe.epochs, max(e.probe.width), networks
        )
        arguments = {"labels": labels, "activations": dumps, "settings": probe}
        return {
            "subject": subject,
            "plans": judged(e.plan.split),
            "labels": labels,
            "activations": [job.folder for job in dumps],  # not jobs: tables do not need the dumps
            "probes": self.jobs.add("train_probes", alias, e.title, arguments, size=size),
        }
