"""The data of the episode viewer."""

import json
from typing import Any

import pandas as pd

from worldprobe.formats.arms import Arm
from worldprobe.formats.episodes import EPISODES, read_episodes
from worldprobe.formats.labels import LABELS
from worldprobe.formats.probes import reported_designs
from worldprobe.worlds.catalogue import load_world
from worldprobe.worlds.play import walk


def _words(value: str) -> str:
    decoded = json.loads(value)
    return "{" + ", ".join(map(str, decoded)) + "}" if isinstance(decoded, list) else str(decoded)


def _predictions(
    arm: Arm, recovery: pd.DataFrame, names: list[str]
) -> dict[tuple[str, int], list[Any]]:
    """For each state, what the reported probes of the first seed say."""
    states: dict[tuple[str, int], list[Any]] = {}
    for design in reported_designs(recovery).values():
        table = pd.read_parquet(design.predictions(arm.runs[0].probes))
        table = table[table["episode"].isin(names) & (table["seed"] == table["seed"].min())]
        for p in table.sort_values("slot", kind="stable").to_dict("records"):
            title = design.predicate + (f" [{p['slot']}]" if table["slot"].max() > 0 else "")
            entry = [
                title,
                _words(p["truth"]),
                _words(p["predicted"]),
                p["truth"] == p["predicted"],
            ]
            states.setdefault((p["episode"], p["step"]), []).append(entry)
    return states


def episodes_of(arm: Arm, recovery: pd.DataFrame, count: int) -> list[dict[str, Any]]:
    """The first test episodes, unselected. `recovery` holds the arm's rows."""
    world, run = load_world(arm.world), arm.runs[0]
    episodes = read_episodes(arm.episodes["test"])[:count]
    predictions = _predictions(arm, recovery, [episode.episode for episode in episodes])
    labels = pd.read_parquet(run.labels / LABELS, columns=["episode", "step", "action", "taken"])
    plans = pd.read_parquet(run.plans / EPISODES).set_index("episode")
    shown = []
    for episode in episodes:
        name, start = episode.episode, world.start(json.loads(episode.problem))
        steps = [
            {
                "action": state["action"],
                "drawing": world.draw(walk(world, start, json.loads(state["taken"]))[-1]),
                "probes": predictions.get((name, state["step"]), []),
            }
            for state in labels[labels["episode"] == name].to_dict("records")
        ]
        answer, verdict = "", "not decoded"
        if name in plans.index:
            answer = plans.at[name, "answer"]
            solved = "optimal" if plans.at[name, "optimal"] else "success"
            verdict = plans.at[name, "failure"] or solved
        prompt = f"{episode.instruction}\n\n{episode.prompt}".strip()
        shown.append(
            {
                "name": name,
                "prompt": prompt,
                "gold": episode.answer,
                "answer": answer,
                "verdict": verdict,
                "steps": steps,
            }
        )
    return shown
