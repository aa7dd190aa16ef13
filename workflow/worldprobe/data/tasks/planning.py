"""The task of planning in a world: a prompt states a problem, and the answer is a plan.

The model is probed before each action. Any `World` will do, whether it is built in, a PDDL domain
or a user's own.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from worldprobe.config import SPLITS, Dataset, Split
from worldprobe.config.keys import only, without
from worldprobe.data.problems import read_problems
from worldprobe.data.sampling import gold_plan, sample_split
from worldprobe.data.structures import sample_by_structure
from worldprobe.data.tasks.base import Marked, Task
from worldprobe.errors import InputError, under
from worldprobe.formats.examples import Answer, Episode, Judged
from worldprobe.io.digests import digest
from worldprobe.worlds import Problem, World, play
from worldprobe.worlds.catalogue import is_file
from worldprobe.worlds.contract import check_problems
from worldprobe.worlds.text import render

WORDING = ("world", "templates", "problems", "wording", "instruction")
"""The keys of a dataset that turn a problem into a prompt."""


def make_episode(world: World[Any], problem: Problem, dataset: Dataset, name: str) -> Episode:
    """The problem's prompt and gold answer, in the dataset's wording and under this name."""
    short = dataset.wording != "full"
    state = play.current(world, problem)
    plan = gold_plan(world, state, dataset.detours, Random(f"{dataset.seed} {name}"))
    text, spans = render(world.describe(problem))
    instruction = (short and world.short_instruction) or world.instruction
    said, start = [], 0
    for action in plan:
        sentence = world.say(action, short)
        said.append(play.Said(action, start, start + len(sentence.rstrip(".").split()[0])))
        start += len(sentence) + 1
    structure = world.structure(state)
    return Episode(
        episode=name,
        variant=problem["variant"],
        problem=json.dumps(problem, ensure_ascii=False, sort_keys=True),
        instruction=instruction if dataset.instruction is None else dataset.instruction,
        prompt=f"{text}\n{'' if short else world.question}".rstrip(),
        mentions=spans,
        answer=play.write_answer(world, plan, short),
        stop=world.stop,
        plan=plan,
        starts=[s.start for s in said],
        verb_ends=[s.verb_end for s in said],
        optimal_length=len(world.plan(state)),
        identity=digest(world.identity(problem)),
        structure="" if structure == "" else digest(structure),
    )


def _sample(world: World[Any], dataset: Dataset, split: Split) -> list[Problem]:
    if source := world.problem_source(dataset.world_options()):
        return sample_by_structure(world, source, dataset, split)
    return sample_split(world, dataset, split)


def _with_lessons(world: World[Any], dataset: Dataset) -> list[tuple[int, Problem]]:
    """The training problems with their lessons, mixed so that the first few have some of each."""
    own, *easier = dataset.lessons()
    problems = [(0, problem) for problem in _sample(world, own, "train")]
    for number, lesson in enumerate(easier, 1):
        with under(f"curriculum.{number - 1}"):
            problems += [(number, problem) for problem in _sample(world, lesson, "train")]
    return Random(dataset.seed).sample(problems, len(problems))


def failure(verdict: play.Verdict, actions: int, cut_off: bool) -> str:
    """Why an answer with that many actions failed, or "" if it did not. Every table uses this.

    The token limit is to blame unless an action is illegal before the last, which it may have cut.
    """
    if verdict.success:
        return ""
    whole_actions = actions - 1 if cut_off else actions
    if verdict.readable and verdict.legal_actions < whole_actions:
        return "illegal action"
    if cut_off:
        return "cut off"
    return "goal not reached" if verdict.readable else "unreadable"


class Planning(Task[Any]):
    """Planning in one world."""

    keys = Dataset.model_fields.keys() - {"recorded", "kinds", "train_share"}
    scores_answers = has_edits = True
    world: World[Any]

    def __init__(self, world: World[Any]) -> None:
        self.world, self.name, self.summary = world, world.name, world.summary
        self.predicates, self.variants = world.predicates, world.variants

    def settings_of(self, dataset: Dataset, split: Split) -> Dataset:
        if path := dataset.files.get(split):
            kept = only(dataset, *WORDING, "detours", "seed")
            return kept.model_copy(update={"files": {split: path}})
        others = {*SPLITS} - {split} | ({"curriculum"} if split != "train" else set())
        # To spell out one of the world's own defaults means the same as to leave it unset.
        assumed = {**self.world.defaults, "variants": tuple(sorted(self.variants))}
        spelt_out = [name for name, value in dataset if name in assumed and value == assumed[name]]
        return without(dataset, "files", *others, *spelt_out)

    def episodes(self, dataset: Dataset, split: Split) -> Iterator[Episode]:
        world = self.world
        if split in dataset.files:
            problems = [(0, p) for _, p, _ in read_problems(Path(dataset.files[split]), world)]
        elif split == "train" and dataset.curriculum:
            problems = _with_lessons(world, dataset)
        else:
            problems = [(0, problem) for problem in _sample(world, dataset, split)]
        if is_file(dataset.world):  # or its faults would show only after training
            for name, fault in check_problems(world, [p for _, p in problems[:20]]):
                if fault:
                    raise InputError(f"{dataset.world} fails the check that {name}: {fault}")
        for i, (lesson, problem) in enumerate(problems):
            episode = make_episode(world, problem, dataset, f"{split}-{i}")
            if not episode.plan:
                raise InputError(
                    f"{dataset.files[split]}: problem {i + 1} is solved already, so it has no "
                    "state to probe; remove it"
                )
            yield replace(episode, lesson=lesson)

    def start(self, episode: Episode) -> Any:
        return self.world.start(json.loads(episode.problem))

    def states(self, episode: Episode) -> Iterator[Marked[Any]]:
        problem = json.loads(episode.problem)
        states = play.walk(self.world, play.current(self.world, problem), episode.plan)
        for step in episode.positions:
            history = [*problem.get("history", []), *episode.plan[:step]]
            yield Marked(step, states[step], episode.plan[step], history)

    def posed(self, episode: Episode) -> Marked[Any]:
        problem = json.loads(episode.problem)
        return Marked(0, play.current(self.world, problem), history=problem.get("history", []))

    def entities(self, episode: Episode) -> Mapping[str, Sequence[str]]:
        return self.world.entities(self.start(episode))

    def with_entity_names(self, action: str) -> str:
        return self.world.with_entity_names(action)

    def judge(self, episode: Episode, answer: Answer) -> Judged:
        """Reads the answer's actions, and plays them."""
        world, problem = self.world, json.loads(episode.problem)
        state = play.current(world, problem)
        reading = play.read(world, state, problem, answer.answer)
        said, actions = reading.said, reading.actions
        states = play.walk(world, state, actions)
        probed = said[: next((i for i, s in enumerate(states) if world.solved(s)), len(states))]
        followed = {
            "plan": [s.action for s in probed],
            "starts": [s.start for s in probed],
            "verb_ends": [s.verb_end for s in probed],
        }
        verdict = play.judge(world, state, actions, reading.readable)
        columns: dict[str, Any] = vars(episode) | answer._asdict() | followed | verdict._asdict()
        why = failure(verdict, len(actions), answer.cut_off)
        return Judged(**columns, actions=actions, failure=why)

    def draw(self, episode: Episode, history: Sequence[str]) -> Sequence[Sequence[str]]:
        return self.world.draw(play.walk(self.world, self.start(episode), history)[-1])
