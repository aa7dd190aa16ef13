"""The stage `synthesize`: the episodes of one split."""

import json
from pathlib import Path
from random import Random
from typing import Any

from worldprobe.config import Dataset, Split
from worldprobe.data.problems import read_problems
from worldprobe.data.sampling import gold_plan, sample_split
from worldprobe.data.structures import sample_by_structure
from worldprobe.errors import InputError
from worldprobe.formats.episodes import Episode, read_episodes, write_episodes
from worldprobe.io.digests import digest
from worldprobe.worlds import Problem, World, play
from worldprobe.worlds.catalogue import is_file, load_world, reference
from worldprobe.worlds.contract import check_problems
from worldprobe.worlds.faults import blaming_the_world
from worldprobe.worlds.pddl.world import PddlWorld
from worldprobe.worlds.text import render

__all__ = ["make_episode", "read_episodes", "synthesize"]


def make_episode(world: World[Any], problem: Problem, dataset: Dataset, name: str) -> Episode:
    short = dataset.wording == "short"
    state = play.current(world, problem)
    plan = gold_plan(world, state, dataset.detours, Random(f"{dataset.seed} {name}"))
    text, spans = render(world.describe(problem))
    instruction = (short and world.short_instruction) or world.instruction
    said, start = [], 0
    for action in plan:
        sentence = world.say(action, short)
        said.append(play.Said(action, start, start + len(sentence.rstrip(".").split()[0])))
        start += len(sentence) + 1
    nameless = type(world).structure  # the default keeps the names, so it says nothing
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
        structure="" if nameless is World.structure else digest(world.structure(state)),
    )


@blaming_the_world()
def synthesize(out: Path, dataset: Dataset, split: Split) -> str:
    world = load_world(reference(dataset))
    if split in dataset.files:
        problems = [problem for _, problem, _ in read_problems(Path(dataset.files[split]), world)]
    elif isinstance(world, PddlWorld):
        problems = sample_by_structure(world, dataset, split)
    else:
        problems = sample_split(world, dataset, split)
    if is_file(dataset.world):  # or its faults would show only after training
        for name, failure in check_problems(world, problems[:20]):
            if failure:
                raise InputError(f"{dataset.world} fails the check that {name}: {failure}")
    episodes = [make_episode(world, p, dataset, f"{split}-{i}") for i, p in enumerate(problems)]
    for number, episode in enumerate(episodes, 1):
        if not episode.plan:
            raise InputError(
                f"{dataset.files[split]}: problem {number} is solved already, so it has no state "
                "to probe; remove it"
            )
    return write_episodes(out, episodes)
