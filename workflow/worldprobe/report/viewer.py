"""The data of the episode viewer."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from worldprobe.data.tasks.catalogue import load_task
from worldprobe.formats.arms import Arm, Run
from worldprobe.formats.episodes import Episode, read_columns, stream_episodes
from worldprobe.formats.labels import LABELS
from worldprobe.formats.probes import reported_designs
from worldprobe.formats.verdicts import READINGS

State = tuple[str, int]
"""An episode's name, with a step or a point of its trace."""
_ADAPTED = {
    "icl": "shown solved problems in its prompt",
    "sft": "after fine-tuning",
    "none": "as it is",
    "scratch": "trained from scratch",
    "untrained": "with random weights",
}
EXAMPLE = 2000
"""The first screen shows so many characters of a text, in a box that scrolls."""


def _words(value: str) -> str:
    decoded = json.loads(value)
    return "{" + ", ".join(map(str, decoded)) + "}" if isinstance(decoded, list) else str(decoded)


def _entries(predicate: str, table: pd.DataFrame, place: str) -> Iterator[tuple[State, list[Any]]]:
    """The viewer's line for each of a predicate's predictions, under its episode and its `place`."""
    has_slots = table["slot"].max() > 0
    for p in table.sort_values("slot", kind="stable").to_dict("records"):
        title = f"{predicate} [{p['slot']}]" if has_slots else predicate
        said = [_words(p["truth"]), _words(p["predicted"]), p["truth"] == p["predicted"]]
        yield (p["episode"], p[place]), [title, *said]


def _predictions(arm: Arm, recovery: pd.DataFrame, names: list[str]) -> dict[State, list[Any]]:
    """For each state, what the reported probes of the first seed say."""
    states = defaultdict(list)
    for design in reported_designs(recovery).values():
        table = pd.read_parquet(design.predictions(arm.runs[0].probes))
        table = table[table["episode"].isin(names) & (table["seed"] == table["seed"].min())]
        for state, entry in _entries(design.predicate, table, "step"):
            states[state].append(entry)
    return states


def _readings(traces: Path | None, names: list[str]) -> dict[State, list[Any]]:
    """For each point of a trace, what the readers behind reasoning.csv say."""
    points = defaultdict(list)
    if traces:
        table = pd.read_parquet(traces / READINGS)
        for predicate, own in table[table["episode"].isin(names)].groupby("predicate", sort=False):
            for point, entry in _entries(str(predicate), own, "progress"):
                points[point].append(entry)
    return points


def _texts(episode: Episode) -> list[tuple[str, str]]:
    """Each of the episode's texts under its title, in the order in which its marks number them."""
    if episode.messages:
        return [(message.role or "Text", message.content) for message in episode.messages]
    texts = [("Prompt", episode.prompt), ("The right answer", episode.answer)]
    return [("Instruction", episode.instruction), *texts] if episode.instruction else texts


def _answers(run: Run, names: list[str]) -> dict[str, tuple[Episode, str]]:
    """What the model wrote for those of these episodes that it answered, with the verdict."""
    if not run.plans:
        return {}
    rows = read_columns(run.plans, "failure", "optimal").to_dict("records")
    return {
        own.episode: (own, row["failure"] or ("optimal" if row["optimal"] else "success"))
        for own, row in zip(stream_episodes(run.plans), rows, strict=True)
        if own.episode in names
    }


def _abridged(text: str) -> str:
    text, half = text.strip(), EXAMPLE // 2
    return text if len(text) <= EXAMPLE else f"{text[:half]} … {text[-half:]}"


def first_example(arm: Arm) -> dict[str, str]:
    """The task in a sentence, and its first problem with the model's answer. It is not selected."""
    episode = next(stream_episodes(arm.episodes[arm.plan_split if arm.runs[0].plans else "test"]))
    own, verdict = _answers(arm.runs[0], [episode.episode]).get(episode.episode, (episode, ""))
    return {
        "model": f"{arm.model}, {_ADAPTED[arm.adaptation]}",
        "task": load_task(arm.world).summary,
        "problem": _abridged(episode.prompt or "\n".join(episode.texts)),
        "trace": _abridged(own.trace),
        "answer": _abridged(own.answer),
        "verdict": "right" if verdict in ("optimal", "success") else verdict,
    }


def episodes_of(arm: Arm, recovery: pd.DataFrame, count: int) -> list[dict[str, Any]]:
    """The first test episodes, unselected. `recovery` holds the arm's rows."""
    task, run = load_task(arm.world), arm.runs[0]
    episodes = list(islice(stream_episodes(arm.episodes["test"]), count))
    names = [episode.episode for episode in episodes]
    predictions, answers = _predictions(arm, recovery, names), _answers(run, names)
    readings = _readings(run.traces, names)
    labels = pd.read_parquet(
        run.labels / LABELS,
        columns=["episode", "step", "action", "taken"],
        filters=[("episode", "in", names)],
    )
    shown = []
    for episode in episodes:
        name, texts = episode.episode, _texts(episode)
        skipped = len(texts) - len(episode.texts)
        marks = {step: (skipped + m.message, m.at) for step, m in enumerate(episode.marks)}
        steps = [
            {
                "action": state["action"],
                "mark": marks.get(state["step"]),
                "drawing": task.draw(episode, json.loads(state["taken"])),
                "probes": predictions.get((name, state["step"]), []),
            }
            for state in labels[labels["episode"] == name].to_dict("records")
        ]
        own, verdict = answers.get(
            name, (Episode(episode=name), "not decoded" if run.plans else "")
        )
        trace = [
            {"progress": percent, "mark": (len(texts), at), "drawing": [], "probes": said}
            for percent, at in own.trace_marks.items()
            if (said := readings.get((name, percent)))
        ]
        if own.trace:
            texts.append(("The model's reasoning", own.trace))
        answered = {"answer": own.answer, "verdict": verdict}
        shown.append({"name": name, "texts": texts, **answered, "steps": trace + steps})
    return shown
