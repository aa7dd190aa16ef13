"""The manual's tables of results, from the runs that are recorded in docs/results/.

Each function takes the name of a run's folder there.
"""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from docs.generate.tables import table
from worldprobe import analysis
from worldprobe.analysis.verdicts import HELD, IMPLIED, NO_ROOM, NOT_FOUND, PARTLY
from worldprobe.report.formats import arm_titles, number, with_interval

RECORDED = Path(__file__).parents[1] / "results"
_PUBLISHED = Path(analysis.__file__).with_name("published")


def _rows(run: str, name: str) -> list[dict[Any, Any]]:
    """The rows of one of a run's tables. `title` tells each row's model from the others."""
    frame = pd.read_csv(RECORDED / run / f"{name}.csv")
    return list(frame.assign(title=arm_titles(frame)).to_dict("records"))


def _grid(rows: list[dict[Any, Any]], names: list[str]) -> str:
    """A table in which the rows that agree in the columns `names` are joined into one."""
    joined: dict[tuple[object, ...], dict[str, object]] = {}
    for row in rows:
        joined.setdefault(tuple(row[name] for name in names), {}).update(row)
    return table(joined.values())


def runs() -> str:
    """Where and for how long each recorded run ran."""
    found = {
        file.parent.name: json.loads(file.read_bytes()) for file in RECORDED.glob("*/run.json")
    }
    return table(
        {
            "command": f"`{run['command']}`",
            "tables": f"[{name}](results/{name}/)",
            "commit": run["commit"],
            "hardware": run["gpu"] or run["processor"],
            "threads": run["threads"],
            "precision": run["precision"],
            "minutes": run["minutes"],
        }
        for name, run in sorted(found.items())
    )


def planning(run: str) -> str:
    """The share of problems that each model solves, in all and by the optimal plan's length."""
    overall = [
        {
            "model": row["title"],
            "problems": row["episodes"],
            "success": with_interval(row, "success"),
        }
        for row in _rows(run, "planning")
    ]
    by_length = [
        {"model": row["title"], f"length {row['length']}": with_interval(row, "success")}
        for row in _rows(run, "lengths")
    ]
    return _grid(overall + by_length, ["model"])


def _verdict(row: dict[Any, Any]) -> str:
    """A verdict with the figure that it rests on."""
    found = f"{with_interval(row, 'net_recovery')} in layer {number(row['layer'])}"
    details = {
        HELD: found,
        PARTLY: found,
        IMPLIED: f"by `{row['implied_by']}`",
        NOT_FOUND: f"sensitivity {number(row['sensitivity'])}%",
        NO_ROOM: f"`{row['control']}` scores {number(row['control_score'])}",
    }
    return ", ".join(filter(None, [row["verdict"], details.get(row["verdict"])]))


def verdicts(run: str, adaptation: str) -> str:
    """The verdict on each predicate and source, for the models of one adaptation."""
    rows = [row for row in _rows(run, "verdicts") if row["adaptation"] == adaptation]
    several = len({row["title"] for row in rows}) > 1
    cells = [
        {
            **({"model": row["title"]} if several else {}),
            "predicate": f"`{row['predicate']}`",
            f"`{row['source']}`": _verdict(row),
        }
        for row in rows
    ]
    return _grid(cells, ["model", "predicate"] if several else ["predicate"])


def abstractions(run: str) -> str:
    """The paper's means over each abstraction's predicates, before and after the controls."""
    cells = [
        {
            "model": row["title"],
            "measure": name,
            f"`{row['abstraction']}`": with_interval(row, column),
        }
        for row in _rows(run, "abstractions")
        for name, column in (("recovery", "recovery"), ("net", "net_recovery"))
    ]
    return _grid(cells, ["model", "measure"])


def patching(run: str) -> str:
    """How often each intervention gives the edited problem's action, with the verdict on it."""
    cells = [
        {
            "fact": f"`{row['fact']}`",
            "method": f"`{row['method']}`",
            "site": f"`{row['site']}`",
            "pairs": row["pairs"],
            f"layer {row['layer']}": f"{with_interval(row, 'edited')}, {row['verdict']}",
        }
        for row in _rows(run, "interventions")
        if pd.isna(row["control"])
    ]
    return _grid(cells, ["fact", "method", "site"])


def embeddings(run: str, adaptation: str, *predicates: str) -> str:
    """The recovery of some predicates from each kind of embedding, with and without h_t."""
    columns = {
        ("embedding", "contextual"): "contextual embedding alone",
        ("state", "contextual"): "h_t and contextual",
        ("state", "word"): "h_t and word",
    }
    cells = [
        {
            "model": row["title"],
            "predicate": f"`{predicate}`",
            column: with_interval(row, "recovery"),
        }
        for predicate in predicates
        for inputs, column in columns.items()
        for row in _rows(run, "probes")
        if (row["adaptation"], row["predicate"]) == (adaptation, predicate)
        and (row["inputs"], row["embedding"]) == inputs
    ]
    return _grid(cells, ["model", "predicate"])


def leads(run: str, adaptation: str) -> str:
    """How far the goal-oriented abstractions are ahead of the general ones, for each embedding."""
    return table(
        {
            "model": row["title"],
            "embeddings": row["embedding"],
            "lead": with_interval(row, "lead"),
            "net lead": with_interval(row, "net_lead"),
        }
        for row in _rows(run, "leads")
        if (row["adaptation"], row["predicates"]) == (adaptation, "all")
    )


def published(run: str) -> str:
    """Each predicate's recovery beside the paper's, for models with the paper's aliases."""
    keys = ["dataset", "model", "adaptation", "predicate"]
    paper = pd.read_csv(_PUBLISHED / "recovery.csv").set_index(keys)["recovery"]
    cells = [
        {
            "predicate": f"`{row['predicate']}`",
            f"{row['model']}, paper": number(paper[tuple(row[key] for key in keys)]),
            f"{row['model']}, here": number(row["recovery"]),
            f"{row['model']}, net": number(row["net_recovery"]),
        }
        for row in _rows(run, "recovery")
    ]
    return _grid(cells, ["predicate"])


def othello(run: str) -> str:
    """For each trained model, how well each view of the board is read, and what steering does."""
    legal = {row["seed"]: row["success"] for row in _rows(run, "planning")}
    probes = {(row["seed"], row["predicate"], row["inputs"]): row for row in _rows(run, "probes")}
    tests = (row for row in _rows(run, "interventions") if pd.isna(row["control"]))
    steered = {(row["seed"], row["fact"]): row for row in tests}

    def squares_right(row: dict[Any, Any], inputs: str) -> str:
        """A wrong answer for a square is wrong about two of its three classes."""
        per_class = probes[row["seed"], row["predicate"], inputs]["per_candidate"]
        return f"{100 - 1.5 * (100 - per_class):.1f}"

    return table(
        {
            "predicate": f"`{name}`",
            "seed": row["seed"],
            "legal top moves": f"{legal[row['seed']]:.1f}",
            "squares right, Nanda et al.": published,
            "squares right, here": squares_right(row, "state"),
            "control `history`": squares_right(row, "history"),
            "net recovery": with_interval(row, "net_recovery"),
            "verdict": row["verdict"],
            "shift by steering": with_interval(steered[row["seed"], name], "shift"),
        }
        for name, published in {"board_mine": "99.6", "board_color": "75.0"}.items()
        for row in _rows(run, "verdicts")
        if row["predicate"] == name
    )


def boxes(run: str) -> str:
    """Each model's success beside chance, and the verdicts on its state after a move."""
    scored = [
        {"model": r["title"], "success": with_interval(r, "success"), "chance": number(r["chance"])}
        for r in _rows(run, "planning")
    ]
    held = [
        {"model": r["title"], f"`{r['predicate']}`": _verdict(r)} for r in _rows(run, "verdicts")
    ]
    return _grid(scored + held, ["model"])


def changed(run: str) -> str:
    """The score of the paper's probe and of its control, on the facts that have changed and on the rest."""
    cells = [
        {
            "model": row["title"],
            "predicate": f"`{row['predicate']}`",
            "changed" if row["group"] == "True" else "unchanged": (
                f"{number(row['score'])} against {number(row['baseline'])}"
            ),
        }
        for row in _rows(run, "breakdowns")
        if row["by"] == "changed"
    ]
    return _grid(cells, ["model", "predicate"])


def scratchpad(run: str, *predicates: str) -> str:
    """The score of the state and of the words so far, at each point of the trace."""
    cells = [
        {
            "fact": f"`{row['predicate']}`",
            "read from": source,
            f"{row['progress']}%": number(row[column]),
        }
        for row in _rows(run, "reasoning")
        if row["predicate"] in predicates
        for source, column in (("the state", "score"), ("the words", "text_score"))
    ]
    return _grid(cells, ["fact", "read from"])
