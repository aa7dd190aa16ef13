"""What one arm's tables say, in words. A function gives "" where it has nothing to say."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

import pandas as pd

from worldprobe.analysis import verdicts
from worldprobe.report.formats import with_interval
from worldprobe.report.words import counted, listed, percent

Record = Mapping[Any, Any]
_GOAL, _GENERAL = "goal-oriented predicates (q, pi)", "general ones (raw, world)"


def _plans_of(lengths: Iterable[int]) -> str:
    """For instance "plans of 1 and 3 to 5 actions"."""
    ordered, spans = sorted(lengths), []
    for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        own = [str(length) for _, length in run]
        spans += own if len(own) < 3 else [f"{own[0]} to {own[-1]}"]
    return f"plans of {listed(spans)} {'action' if ordered == [1] else 'actions'}"


def _solved(lengths: pd.DataFrame) -> str:
    episodes = lengths["episodes"].sum()
    share = (lengths["success"] * lengths["episodes"]).sum() / episodes
    return f"{share:.0f}% of {counted(episodes, 'problem')}"


def _thinking(row: Record) -> str:
    """Whether the model reasoned before it answered."""
    if pd.isna(row.get("trace_tokens")):
        return "without reasoning first"
    way = {"template": "by its chat template", "instruction": "when told to"}[row["thinking"]]
    cut = f", {row['trace_cut_off']:.0f}% of traces cut off" if row["trace_cut_off"] else ""
    return f"after reasoning {way} ({row['trace_tokens']:.0f} tokens on average{cut})"


def task(row: Record, failures: pd.DataFrame) -> str:
    """Whether the model can do the task. Answers that could not be scored do not count against it."""
    problems = counted(row["episodes"], f"{row['split']} problem")
    bounds = f"95% interval {row['success_low']:.0f} to {row['success_high']:.0f}"
    rate = f"{percent(row['success'])} of {problems} ({bounds})"
    if row.get("samples", 1) > 1:
        rate += f" in {row['samples']} tries each"
    rate += f" {_thinking(row)}"
    if pd.notna(row.get("chance")):
        rate += f", where chance is {row['chance']:.0f}%"
    causes = {"unreadable": "could not be read", "cut off": "were cut off by a token limit"}
    shares = failures.set_index("failure")["share"].reindex([*causes]).fillna(0)
    if verdicts.solves(row) is False and row["success_high"] + shares.sum() >= verdicts.MOST:
        lost = [f"{shares[kind]:.0f}% {causes[kind]}" for kind in causes if shares[kind] >= 1]
        return (
            f"Its answers do not show whether it can do the task: it solves {rate}, "
            f"but of its answers {listed(lost)}."
        )
    return {
        True: f"It can do the task: it solves {rate}.",
        False: f"It fails the task: it solves {rate}, so its probes say nothing about how the task is solved.",
        None: f"It solves {rate}; the data do not decide whether it can do the task.",
    }[verdicts.solves(row)]


def exceptions(row: Record, lengths: pd.DataFrame) -> str:
    """A clause on the plan lengths at which the verdict on the task would be another."""
    overall, found = verdicts.solves(row), []
    for verdict, words in ((False, "fails at"), (True, "can do")):
        own = lengths.loc[[verdicts.solves(r) is verdict for r in lengths.to_dict("records")]]
        if len(own) and verdict is not overall:
            found.append(f"{words} {_plans_of(own['length'])} (it solves {_solved(own)})")
    return f"but it {' and '.join(found)}" if found else ""


def edited_failures(row: Record, ceilings: pd.DataFrame) -> str:
    """The interventions' edits reach plan lengths that the scored problems may lack."""
    failed = ceilings[ceilings["plan_length"].notna() & (ceilings["ceiling_high"] < verdicts.MOST)]
    if failed.empty or verdicts.solves(row) is False:
        return ""
    share = (failed["ceiling"] * failed["pairs"]).sum() / failed["pairs"].sum()
    return (
        f"On edited problems it fails at {_plans_of(set(map(int, failed['plan_length'])))} (the "
        f"tested action is right in {share:.0f}% of {counted(int(failed['pairs'].sum()), 'case')})."
    )


def training(lengths: pd.DataFrame) -> str:
    """The lengths that training had, and what is known of the others."""
    trained = lengths["train_episodes"].dropna()
    if trained.empty:
        return ""
    seen, unseen = lengths[trained > 0], lengths[trained == 0]
    had = f"Training had only {_plans_of(seen['length'])}"
    if unseen.empty:
        return f"{had}, and the scored problems have no other length."
    return f"{had}; with {_plans_of(unseen['length'])}, which it never saw, it solves {_solved(unseen)}."


def failures(rows: pd.DataFrame) -> str:
    rows = rows[rows["answers"] > 0].sort_values("answers", ascending=False, kind="stable")
    kinds = ", ".join(
        f"{kind} {n}" for kind, n in zip(rows["failure"], rows["answers"], strict=True)
    )
    return f"Failed answers: {kinds}." if kinds else ""


def lead(leads: pd.DataFrame) -> str:
    """A lead is claimed only if every choice of embedding, predicates and controls shows it."""
    if leads.empty:  # the task has no abstractions
        return ""
    values = leads[list(verdicts.LEADS)].stack().dropna()
    if values.empty:
        return f"The {_GOAL} cannot be compared with the {_GENERAL}, since one side has no probe."
    span = " to ".join(dict.fromkeys(f"{value:z.0f}" for value in (values.min(), values.max())))
    directions = verdicts.lead_directions(leads)
    ahead, behind = directions.count(1), directions.count(-1)
    if len(directions) in (ahead, behind):
        return (
            f"The {_GOAL} are {'ahead of' if ahead else 'behind'} the {_GENERAL}: a lead of {span} "
            "points under every choice of embedding, predicates and controls."
        )
    if not (ahead or behind):
        return f"No analysis tells the {_GOAL} from the {_GENERAL}."
    return (
        f"No lead of the {_GOAL} is claimed: of {len(directions)} analyses, {ahead} put them "
        f"ahead and {behind} behind ({span} points)."
    )


def comparison(row: Record) -> str:
    """A row of differences.csv that compares a model with itself before training."""
    success = row["quantity"] == "success"
    measure = "difference" if success else "net_difference"
    subject = "success" if success else f"net recovery of {row['quantity']}"
    other = {"icl": "with ICL", "none": "before tuning"}.get(row["versus"], "when untrained")
    if pd.isna(row[measure]):
        return f"The baselines leave no room to compare {subject} with that {other}."
    points = f"{with_interval(row, measure)} points"
    return {
        1: f"{subject.capitalize()} is higher than {other}: {points}.",
        -1: f"{subject.capitalize()} is lower than {other}: {points}.",
        0: f"The data do not decide whether {subject} is higher or lower than {other}: {points}.",
    }[verdicts.direction(row, measure)]


def overlaps(overlap: pd.DataFrame) -> list[str]:
    return [
        f"The {row['split']} split of {row['dataset']} and the {row['other_split']} split of "
        f"{row['other_dataset']} share {counted(row['shared'], 'problem')}, "
        "so scores on them are not held out."
        for row in overlap[overlap["shared"] > 0].to_dict("records")
    ]


def coincide(world: str, abstractions: Iterable[str]) -> str:
    return (
        f"In {world}, the abstractions {listed(abstractions)} coincide: they merge the same "
        "states, so probes cannot tell them apart."
    )
