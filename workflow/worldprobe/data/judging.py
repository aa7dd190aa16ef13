"""The stage `judge`: the verdicts on a model's answers."""

from collections import defaultdict
from pathlib import Path

from worldprobe.data.tasks.catalogue import load_task
from worldprobe.formats.episodes import read_answers, read_columns, stream_episodes, write_episodes
from worldprobe.formats.examples import sample_name
from worldprobe.worlds.catalogue import WorldRef


def judge(out: Path, world: WorldRef, episodes: Path, answers: list[Path]) -> str:
    """Has the task score each answer, and writes it as an episode with its verdict.

    It prints the share that succeeds, since the tables come only after all models have answered.
    """
    task = load_task(world)
    by_episode = defaultdict(list)
    for answer in read_answers(answers):
        named = answer._replace(episode=sample_name(answer.episode, answer.sample))
        by_episode[answer.episode].append(named)
    judged = (
        task.judge(e, own) for e in stream_episodes(episodes) for own in by_episode[e.episode]
    )
    digest = write_episodes(out, judged)
    success, split = (
        read_columns(out, "success")["success"],
        next(iter(by_episode)).partition("-")[0],
    )
    model = out.name.rpartition("-")[0]
    print(f"result: {model} solves {success.mean():.1%} of {len(by_episode)} {split} problems")
    return digest
