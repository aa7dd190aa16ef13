"""The stage `judge`: the verdicts on a model's answers."""

import json
from pathlib import Path
from typing import Any

from worldprobe.formats.episodes import Judged, read_answers, read_episodes, write_episodes
from worldprobe.worlds import play
from worldprobe.worlds.catalogue import WorldRef, load_world


def judge(out: Path, world: WorldRef, episodes: Path, answers: list[Path]) -> str:
    rules = load_world(world)
    by_episode = {answer.episode: answer for answer in read_answers(answers)}
    judged = []
    for episode in read_episodes(episodes):
        own = by_episode[episode.episode]
        problem = json.loads(episode.problem)
        state = play.current(rules, problem)
        said = play.parse(rules, state, problem, own.answer)
        actions = [s.action for s in said]
        states = play.walk(rules, state, actions)
        probed = said[: next((i for i, s in enumerate(states) if rules.solved(s)), len(states))]
        followed = {
            "plan": [s.action for s in probed],
            "starts": [s.start for s in probed],
            "verb_ends": [s.verb_end for s in probed],
        }
        verdict = play.judge(rules, state, actions)
        columns: dict[str, Any] = vars(episode) | own._asdict() | followed | verdict._asdict()
        judged.append(Judged(**columns, actions=actions, failure=verdict.failure(own.cut_off)))
    return write_episodes(out, judged)
