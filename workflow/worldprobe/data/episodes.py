"""The stages `synthesize` and `judge`, which write tables of episodes."""

import json
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from worldprobe.config import Dataset, Split
from worldprobe.data.catalogue import is_file, load_world
from worldprobe.data.files import digest
from worldprobe.data.problems import read_problems
from worldprobe.data.sampling import gold_plan, sample_split
from worldprobe.errors import InputError
from worldprobe.worlds import Problem, World, play
from worldprobe.worlds.contract import check_problems
from worldprobe.worlds.text import render

Episode = dict[str, Any]
EPISODES = "episodes.parquet"
ANSWERS = "answers.parquet"
_SEEN_BY_MODELS = (
    "episode",
    "instruction",
    "prompt",
    "answer",
    "stop",
    "starts",
    "verb_ends",
    "mentions",
)


def read_episodes(folder: Path) -> list[Episode]:
    return list(pq.read_table(folder / EPISODES).to_pylist())


def shard_of(episodes: list[Episode], shard: tuple[int, int]) -> list[Episode]:
    index, count = shard
    return episodes[index::count]


def _write(out: Path, episodes: list[Episode]) -> str:
    """Returns a digest of what models see, so that no other change makes them run again."""
    pq.write_table(pa.Table.from_pylist(episodes), out / EPISODES)
    return digest([[episode[column] for column in _SEEN_BY_MODELS] for episode in episodes])


def _offsets(said: Iterable[play.Said]) -> dict[str, list[Any]]:
    actions = list(said)
    return {
        "plan": [s.action for s in actions],
        "starts": [s.start for s in actions],
        "verb_ends": [s.verb_end for s in actions],
    }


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
    return {
        "episode": name,
        "variant": problem["variant"],
        "problem": json.dumps(problem, ensure_ascii=False, sort_keys=True),
        "instruction": instruction if dataset.instruction is None else dataset.instruction,
        "prompt": f"{text}\n{'' if short else world.question}".rstrip(),
        "mentions": [span._asdict() for span in spans],
        "answer": play.write_answer(world, plan, short),
        "stop": world.stop,
        **_offsets(said),
        "optimal_length": len(world.plan(state)),
        "identity": digest(world.identity(problem)),
        "structure": digest(world.structure(state)),
    }


def synthesize(out: Path, dataset: Dataset, split: Split) -> str:
    world = load_world(dataset.world)
    if split in dataset.files:
        problems = [problem for _, problem, _ in read_problems(Path(dataset.files[split]), world)]
    else:
        problems = sample_split(world, dataset, split)
    if is_file(dataset.world):  # or its faults would show only after training
        for name, failure in check_problems(world, problems[:20]):
            if failure:
                raise InputError(f"{dataset.world} fails the check that {name}: {failure}")
    episodes = [make_episode(world, p, dataset, f"{split}-{i}") for i, p in enumerate(problems)]
    for number, episode in enumerate(episodes, 1):
        if not episode["plan"]:
            raise InputError(
                f"{dataset.files[split]}: problem {number} is solved already, so it has no state "
                "to probe; remove it"
            )
    return _write(out, episodes)


def judge(out: Path, world: str, episodes: Path, answers: list[Path]) -> str:
    """The episodes again, with the model's answer and its verdicts in place of the gold one.

    `actions` is all that was parsed. `plan` stops with the first illegal action, or at the goal,
    so that the state before each of its actions can be probed.
    """
    rules = load_world(world)
    decoded = pd.concat(pd.read_parquet(folder / ANSWERS) for folder in answers)
    by_episode = decoded.set_index("episode").to_dict("index")
    judged = []
    for episode in read_episodes(episodes):
        own = by_episode[episode["episode"]]
        problem = json.loads(episode["problem"])
        state = play.current(rules, problem)
        said = play.parse(rules, state, problem, own["answer"])
        actions = [s.action for s in said]
        states = play.walk(rules, state, actions)
        probed = next((i for i, s in enumerate(states) if rules.solved(s)), len(states))
        verdict = play.judge(rules, state, actions)._asdict()
        judged.append({**episode, **own, "actions": actions, **_offsets(said[:probed]), **verdict})
    return _write(out, judged)
