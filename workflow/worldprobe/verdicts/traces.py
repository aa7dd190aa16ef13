"""The stage `judge_traces`: what a model holds at each point of its own reasoning.

The facts are those of the problem, and the answer that the model finally gives. Each point is asked
apart, by the same core as any other state. The control `text` reads the trace up to that point.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from worldprobe.analysis.intervals import units_of
from worldprobe.analysis.rows import Row
from worldprobe.analysis.verdicts import FEW, NO_ROOM
from worldprobe.config import Probe, Split
from worldprobe.data.labels import label_states, predicates_of
from worldprobe.data.tasks.base import Task
from worldprobe.data.tasks.catalogue import load_task
from worldprobe.formats.dumps import Dump
from worldprobe.formats.episodes import Episode, stream_episodes
from worldprobe.formats.examples import PROGRESS
from worldprobe.formats.labels import Declaration, column
from worldprobe.formats.verdicts import COURSE, FINAL_ANSWER, READINGS
from worldprobe.io.progress import progress
from worldprobe.probes import features
from worldprobe.probes.targets import Targets, build_targets
from worldprobe.verdicts.core import Judgement, judge
from worldprobe.verdicts.implied import Implied
from worldprobe.verdicts.linear import LinearReader
from worldprobe.verdicts.readings import Fact, Layers
from worldprobe.verdicts.text import Words, last_words, words_of
from worldprobe.worlds import Predicate
from worldprobe.worlds.catalogue import WorldRef
from worldprobe.worlds.faults import blaming_the_world

ANSWER_WORDS = 8
"""So many of the answer's first words are read, each as a slot."""
RARE = "(a rare word)"
"""The class of the words that too few answers have in a slot to learn them from."""
_ANSWER = Declaration.model_validate(
    Predicate(FINAL_ANSWER, "class", list, slotted=True, gloss="its final answer")
)
_SHOWN = ["predicate", "progress", "episode", "slot", "truth", "predicted"]


def _answer_labels(episodes: Sequence[Episode], splits: Sequence[str]) -> list[str]:
    """The label `final_answer` of each episode. Of a plan, the actions count and no remark does."""
    said = (words_of((" ".join(e.plan) or e.answer).casefold()) for e in episodes)
    answers = [[word for word in words if word.isalnum()][:ANSWER_WORDS] for words in said]
    trained = (words for words, split in zip(answers, splits, strict=True) if split == "probe")
    counts = Counter(slot for words in trained for slot in enumerate(words))
    return [
        json.dumps([word if counts[i, word] >= FEW else RARE for i, word in enumerate(words)])
        for words in answers
    ]


def _labels(
    task: Task[Any], predicates: Sequence[Predicate], traced: Sequence[tuple[Split, Episode]]
) -> pd.DataFrame:
    """A row for each trace, with the columns of labels.parquet."""
    rows = [
        {"split": split, **row}
        for split, episode in traced
        for row in label_states(task, predicates, episode, [task.posed(episode)])
    ]
    answers = _answer_labels([episode for _, episode in traced], [split for split, _ in traced])
    return pd.DataFrame(rows).drop(columns="changed").assign(**{column(FINAL_ANSWER): answers})


def _words(episode: Episode, percent: int) -> Words:
    names, so_far = (
        {m.name for m in episode.mentions},
        episode.trace[: episode.trace_marks[percent]],
    )
    windows = [last_words(text, names) for text in (f"{episode.prompt}\n{so_far}", episode.prompt)]
    return Words(windows, trace=words_of(so_far, names))


def _facts(
    targets: Mapping[Declaration, Targets], episodes: Sequence[Episode], dump: Dump, percent: int
) -> Iterator[Fact]:
    """The facts at one point, each with the control `history` where the prompt tells of actions."""
    here = dump.index[dump.index["step"] == percent]
    row_of = dict(zip(here["episode"], here.index, strict=True))
    words = {episode.episode: _words(episode, percent) for episode in episodes}
    for predicate, own in targets.items():
        names = own.states["episode"]
        rows = names.map(row_of).to_numpy(np.int64)
        fact = Fact(predicate, own, rows, texts=[words[name] for name in names])
        if own.states["history"].nunique() > 1:
            history = features.history_features(own, with_verb=False, with_entities=False)
            control = fact.predictor("history", LinearReader(own, history).answers(own))
            fact = replace(fact, controls={"state": [control]})
        yield fact


def _row(judgement: Judgement, percent: int) -> Row:
    [text] = (reading for reading in judgement.controls if reading.predictor.name == "text")
    row = {k: v for k, v in judgement.row().items() if k not in ("source", "implied_by")}
    return row | {
        "gloss": judgement.fact.predicate.words,
        "progress": percent,
        "traces": int(judgement.fact.targets.split("test").sum()),
        "text_score": 100 * text.test.score[0],
        "written": judgement.verdict == NO_ROOM
        and bool(text.validation.score[0] >= text.test.ceiling),
    }


@blaming_the_world()
def judge_traces(
    out: Path,
    world: WorldRef,
    episodes: Mapping[Split, Path],
    activations: list[Path],
    settings: Probe,
) -> None:
    """Judges each fact at each point of the traces that the model finished.

    Args:
        out: The job's folder.
        world: The task.
        episodes: The folder of the model's judged answers, for each probed split.
        activations: The shards of the dump at the site `reasoning`.
        settings: The predicates, their slots, and the most candidates for a slot.
    """
    task, dump = load_task(world), Dump(activations)
    declared = predicates_of(task, settings.slots)
    wanted = settings.predicates or [p.name for p in declared if not p.optional]
    predicates = [p for p in declared if p.name in wanted]
    traced = [
        (split, replace(episode, trace_tokens=()))
        for split, folder in episodes.items()
        for episode in stream_episodes(folder)
        if episode.trace_marks
    ]
    targets = {}
    if traced:
        labels = _labels(task, predicates, traced)
        for predicate in (*map(Declaration.model_validate, predicates), _ANSWER):
            if own := build_targets(labels, predicate, settings.candidates):
                targets[predicate] = own
    layers = Layers(features.tables_by_layer(dump, "states"))
    units = {split: units_of(episodes[split]) for split in ("validation", "test")}
    course, readings = [], [pd.DataFrame(columns=_SHOWN)]
    for percent in progress(PROGRESS if targets else (), "points of the trace"):
        facts = list(_facts(targets, [episode for _, episode in traced], dump, percent))
        # When a fact is held matters here, even if another fact implies it.
        alone = {fact.name: Implied(fact, []) for fact in facts}
        for judgement in judge(facts, layers, units, alone):
            course.append(_row(judgement, percent))
            said = judgement.chosen.predictor.predictions().query("split == 'test'")
            readings.append(said.assign(predicate=judgement.fact.name, progress=percent)[_SHOWN])
    pd.DataFrame(course).to_parquet(out / COURSE)
    pd.concat(readings, ignore_index=True).to_parquet(out / READINGS)
