"""The functions that the rules call for a job's inputs, params, resources and command.

Snakemake decides what runs. A job's outputs have its key in their path, so other settings or other
files of the user's ask for other outputs. Those are missing, unless the store has them to link.
"""

import atexit
import json
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from worldprobe.errors import InputError
from worldprobe.io import locks
from worldprobe.io.digests import digest
from worldprobe.io.files import atomically, is_link
from worldprobe.pipeline import closing, environments, gpus, requests, reuse, scheduling, slurm
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.invocation import Invocation
from worldprobe.pipeline.plan import Plan, Task
from worldprobe.pipeline.planner import Planner
from worldprobe.pipeline.publishing import RESULTS
from worldprobe.pipeline.settings import load_config
from worldprobe.pipeline.stages import STAGES
from worldprobe.pipeline.status import Status

Wildcards = Any
Paths = Callable[[Wildcards], list[Any]]
_STUDIES = count()
"""Numbers the studies that one Snakefile loads, as it may have several modules."""
_REUSING = {"gpu": 0, "mem_mb": 2000, "runtime": 60}
"""The most that a job asks for if it only has to verify stored work."""


class Study:
    def __init__(self, workflow: Any, config: Mapping[str, Any], as_module: bool = False) -> None:
        """Plans the study. In a job on a cluster, it reads the plan that was made for the run."""
        self.invocation, self._began, self._claims = Invocation(workflow), time.time(), ExitStack()
        self._variable = f"WORLDPROBE_PLAN_{next(_STUDIES)}"
        self._planner: Planner | None = None
        if not self.invocation.is_main and self._variable in os.environ:
            self.plan = Plan.model_validate_json(Path(os.environ[self._variable]).read_bytes())
        else:
            try:
                graph = Graph(load_config(self.invocation.overlay(config, as_module)))
                inputs = {name for job in graph.jobs for name in job.spec.files}
                for publication in graph.publications.values():
                    publication.require_room(inputs)
                self._planner = Planner(graph)
                self._planner.link_stored_work()
            except InputError as error:
                sys.exit(f"error: {error}")
            except OSError as error:
                sys.exit(f"error: {error.filename}: {error.strerror}")
            self.plan, status = self._planner.plan, self._planner.status
            if edited := dict.fromkeys(job.rule for job in status.edited if job in status.needed):
                print(f"The source code of {', '.join(edited)} has changed.", file=sys.stderr)
        slurm.correct_job_states()

    @cached_property
    def _requests(self) -> requests.Requests:
        assert self._planner
        grouped = self._planner.status.needed if self.invocation.submits else ()
        return requests.Requests(self._planner.graph, grouped)

    @cached_property
    def _plan_file(self) -> Path:
        """Completes the plan and saves it, which has to wait until Snakemake has loaded the rules."""
        if not (planner := self._planner):
            return Path(os.environ[self._variable])
        outputs = planner.outputs.items()
        planner.add_gates({job for job, own in outputs if self.invocation.forces(job.rule, own)})
        priorities = scheduling.priorities(planner.graph)
        for key, job in planner.jobs.items():
            self.plan.tasks[key].priority = priorities.get(job, 0)
            self.plan.tasks[key].group = self._requests.group(job)
        file = (
            environments.SCRATCH / f"plan-{os.getpid()}-{self._variable[-1]}-{self._began:.0f}.json"
        )
        with atomically(file) as partial:
            partial.write_text(self.plan.model_dump_json())
        atexit.register(file.resolve().unlink, missing_ok=True)
        os.environ[self._variable] = str(file.resolve())
        return file

    def _task(self, wildcards: Wildcards) -> Task:
        if wildcards.key not in self.plan.tasks:
            raise InputError(f"this study has no job with the key {wildcards.key}")
        assert self._plan_file
        return self.plan.tasks[wildcards.key]

    def keys(self, rule: str) -> str:
        """A pattern for the keys of the rule's jobs. An earlier run's gate is then a plain file."""
        return "|".join(k for k, task in self.plan.tasks.items() if task.spec.rule == rule) or "-"

    # Inputs

    def made_by(self, rule: str, file: str) -> Paths:
        """This output of each of the rule's jobs that the job reads."""
        return lambda wildcards: [
            str(outputs / file) for outputs in self._task(wildcards).inputs.get(rule, ())
        ]

    def users_files(self, wildcards: Wildcards) -> list[Any]:
        """The user's files that the job reads. Their content is in its key, so times don't count."""
        names = self._task(wildcards).spec.files
        return [ancient(name) for name in names if Path(name).is_file() and _is_literal(name)]

    def gates(self, wildcards: Wildcards) -> list[Any]:
        """The check and the rehearsal, which a job waits for but whose results it does not depend on."""
        return [ancient(str(gate)) for gate in self._task(wildcards).gates]

    def sources(self, part: str, rule: str, file: str) -> list[Any]:
        """This output of each of the rule's jobs that a part of the output folder comes from."""
        folders = {*self.plan.publications[part].sources}
        tasks = (task for task in self.plan.tasks.values() if task.spec.folder in folders)
        return [str(task.outputs / file) for task in tasks if task.spec.rule == rule]

    def changes(self, part: str) -> Callable[[Wildcards], Any]:
        """A file that is new whenever this part of the output folder comes from other work."""

        def changes(wildcards: Wildcards) -> Any:
            planner, publication = self._planner, self.plan.publications[part]
            assert planner
            jobs = {planner.graph.by_folder[folder] for folder in publication.sources}
            current = publication.is_current() and not jobs & planner.status.needed
            return self._trigger(f"planned-{part}", current, publication.sources)

        return changes

    def _trigger(self, name: str, current: bool, folders: list[Path]) -> str:
        """Files in the output folder have no key in their path. Snakemake would notice other work
        behind them only by its own records, which users delete. So they also get this input."""
        file = environments.SCRATCH / self.plan.home.name / f"{name}.txt"
        if not current or not file.exists():
            with atomically(file) as partial:
                partial.write_text("\n".join([f"Planned at {self._began}", *map(str, folders), ""]))
        if current:
            os.utime(file, (1, 1))
        return str(file)

    # The output folder

    def published(self, part: str, *suffixes: str) -> list[str]:
        """The files of this part of the output folder that have one of the suffixes."""
        files = self.plan.publications[part].files
        return [str(self.plan.output / place) for place in files if place.suffix in suffixes]

    def linked(self, part: str) -> list[str]:
        """The links of this part of the output folder."""
        return [str(self.plan.output / place) for place in self.plan.publications[part].links]

    def targets(self, *parts: str) -> list[str]:
        """All of these parts, except links to work that was removed and that nothing needs."""
        if not (planner := self._planner):
            return []
        done = {job.folder for job in planner.status.done}
        places = (place for part in parts for place in self.plan.publications[part].places(done))
        return [str(self.plan.output / place) for place in places]

    def _dump(self, wildcards: Wildcards) -> tuple[Path, Task]:
        """The place of a link to activations, and the job that dumps them."""
        place, dumps = Path("experiments", wildcards.place), self.plan.publications[RESULTS].dumps
        if place not in dumps:
            raise InputError(f"this study has no {place}")
        [task] = (task for task in self.plan.tasks.values() if task.spec.folder == dumps[place])
        return self.plan.output / place, task

    def dump_index(self, wildcards: Wildcards) -> str:
        return str(self._dump(wildcards)[1].outputs / "index.parquet")

    def dump_changes(self, wildcards: Wildcards) -> str:
        path, task = self._dump(wildcards)
        current = is_link(path, task.spec.folder) or not path.is_symlink()
        return self._trigger(f"planned-link-{digest(wildcards.place)}", current, [task.spec.folder])

    def dump_folder(self, wildcards: Wildcards, output: object) -> str:
        path, task = self._dump(wildcards)
        _spare_folders([path])
        return os.path.relpath(task.spec.folder.resolve(), path.parent.resolve())

    # Params and commands

    def settings(self, wildcards: Wildcards) -> dict[str, Any]:
        """The arguments of the job's stage, except those that name its inputs."""
        store, arguments = json.dumps(f"{self.plan.store}/")[:-1], self._task(wildcards).spec.recipe
        return {name: value for name, value in arguments.items() if store not in json.dumps(value)}

    def _command(self, *arguments: str, online: bool = False) -> str:
        variables = environments.VARIABLES | ({} if online else {"HF_HUB_OFFLINE": "1"})
        assignments = (f"{name}={value}" for name, value in variables.items())
        launcher = ("python", str(environments.LAUNCHER), "worldprobe.pipeline")
        return shlex.join(["env", *assignments, *launcher, str(self._plan_file), *arguments])

    def command(self, wildcards: Wildcards, resources: Any) -> str:
        """Runs the job's stage. Snakemake does not track a param that takes `resources`."""
        options = [f"--gpus={resources.gpu}", *["--submitted"] * self.invocation.is_on_node]
        online = STAGES[self._task(wildcards).spec.rule].online
        return self._command(wildcards.key, *options, online=online)

    def publish(self, part: str) -> Callable[..., str]:
        def command(wildcards: Wildcards, output: object) -> str:
            _spare_folders(map(Path, self.linked(part)))
            return self._command(part)

        return command

    def model_environment(self) -> str:
        """envs/model.yaml, or a copy with the user's `compute.torch_index`."""
        return str(environments.conda_file("model", self.plan.compute))

    # Resources

    def resources(self, rule: str) -> dict[str, Any]:
        """Snakemake evaluates these again once the job's inputs exist, just before it submits it."""

        def resource(name: str) -> Callable[..., int]:
            def value(wildcards: Wildcards, input: object, attempt: int) -> int:
                task = self._task(wildcards)
                if not self._planner:  # on the node, where any number within the grant will do
                    return min(task.gpus, slurm.granted_gpus()) if name == "gpu" else 1
                job = self._planner.jobs[wildcards.key]
                wanted = int(getattr(self._requests.of(job, attempt), name))
                is_hit = job.stage.computes and not task.forced and reuse.is_stored(job.spec)
                return min(wanted, _REUSING[name]) if is_hit else wanted

            return value

        own: dict[str, Any] = {name: resource(name) for name in requests.Request._fields}
        gres = self.invocation.gres(rule)
        if rule == "rehearse":  # it must get the kind of node that the profile gives to real jobs
            for costly in ("dump_activations", "plan", "finetune"):
                given = self.invocation.set_resources(costly)
                own |= {name: setting for name, setting in given.items() if name != "runtime"}
                gres = self.invocation.gres(rule) or self.invocation.gres(costly) or gres
        if gres and "gpu" in gres:  # SLURM refuses both kinds of request together
            own["gpu"] = 0
        if STAGES[rule].environment == "model":  # else a job's GPUs may lie on several nodes
            own["nodes"] = 1
        return own

    def threads(self, wildcards: Wildcards, input: object) -> int:
        """Like the resources, they are evaluated again once the job's model has been fetched."""
        most = self.invocation.torch_threads()
        if not self._planner or self.invocation.submits or gpus.visible():
            return most
        return scheduling.threads(self._planner.jobs[wildcards.key], most)

    def priority(self, wildcards: Wildcards) -> int:
        return self._task(wildcards).priority

    def group(self, wildcards: Wildcards) -> str | None:
        """Small jobs share one submission to a cluster."""
        return self._task(wildcards).group

    # Handlers

    def start(self) -> None:
        """Tells `clean` which work this run needs, until it ends."""
        assert self._planner
        graph = self._planner.graph
        try:
            self._claims.enter_context(locks.claim(graph.store, graph.by_folder))
        except OSError as error:
            sys.exit(f"error: store: cannot write to {graph.store}: {error.strerror}")
        locks.forget_dead_claims(environments.SCRATCH)
        self._claims.enter_context(locks.claim(environments.SCRATCH, ()))  # as the lock's holder
        atexit.register(self._claims.close)
        for job in self._planner.status.damaged:
            print(f"warning: the content of {job.folder} is damaged, so it is made anew")

    def succeed(self) -> None:
        assert self._planner
        self._claims.close()
        print(closing.summary(Status(self._planner.graph)))

    def fail(self) -> None:
        assert self._planner
        self._claims.close()
        print(closing.failures(self._planner, self._began), file=sys.stderr)


def _spare_folders(links: Iterable[Path]) -> None:
    """Snakemake would delete a real folder that the user has put in a link's place during the run.

    It evaluates a job's params once more just before it does, so they are where this is refused.
    """
    for path in links:
        if path.is_dir() and not path.is_symlink():
            raise InputError(f"the run would replace your {path}; move it, and run again")


def _is_literal(name: str) -> bool:
    """Whether Snakemake would take the path as it is, and not find a path variable in it."""
    return not re.search(r"<\w+>", name)
