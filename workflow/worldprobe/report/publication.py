"""The tables of verdicts and of interventions as LaTeX, with one float for each model."""

from collections.abc import Iterator

import pandas as pd

from worldprobe.analysis import verdicts
from worldprobe.analysis.interventions import tests_of, with_effects
from worldprobe.analysis.rows import Row, Tables
from worldprobe.report.answers import Answer, answers
from worldprobe.report.facts import glosses_by_name
from worldprobe.report.formats import latex, number, with_interval

_VERDICTS = (
    "What {} holds. Net is the share of the room above the strongest control that the "
    "best reader gains, in percent. Brackets are 95% intervals over the test problems, for this "
    "one model. Beside a fact that is not found stands the smallest share of the variance at "
    "which a planted code is found."
)
_INTERVENTIONS = (
    "Interventions on {}. The effect is the percentage of pairs in which the model takes the edited "
    "problem's action, or for an erasure leaves its own. The control is the one with the largest "
    "effect. Brackets are 95% intervals over the pairs, for this one model."
)
PAGE = 40
"""The most rows in one float."""
_CELL = ["fact", "method", "site", "layer"]


def _verdicts(answer: Answer) -> Iterator[Row]:
    for row in answer.rows("verdicts"):
        is_probed, verdict = row["verdict"] != verdicts.NOT_PROBED, row["verdict"]
        yield {
            "fact": row["gloss"] if row["source"] == "state" else "",
            "source": {"entity": "entities"}.get(row["source"], row["source"]),
            "verdict": verdict + (f" ({row['sensitivity']}%)" * (verdict == verdicts.NOT_FOUND)),
            "layer": number(row["layer"]),
            "control": f"{row['control']} {number(row['control_score'])}" if is_probed else "n/a",
            "net": with_interval(row, "net_recovery"),
        }


def _interventions(answer: Answer) -> Iterator[Row]:
    if "interventions" not in answer.tables:
        return
    rows, words = with_effects(answer.tables["interventions"]), glosses_by_name(answer.tables)
    tests = tests_of(rows)
    controls = rows.drop(tests.index).dropna(subset="effect").sort_values("effect", kind="stable")
    strongest = {tuple(row[key] for key in _CELL): row for row in controls.to_dict("records")}
    for row in tests.to_dict("records"):
        control = strongest.get(tuple(row[key] for key in _CELL))
        yield {
            "fact": words.get(row["fact"], row["fact"]),
            **{name: row[name] for name in (*_CELL[1:], "pairs")},
            "effect": with_interval(row, "effect"),
            "control": f"{control['control']} {with_interval(control, 'effect')}"
            if control
            else "n/a",
            "verdict": row["verdict"],
        }


def for_papers(tables: Tables) -> dict[str, str]:
    """The LaTeX of the tables `verdicts` and `interventions`. It needs the package booktabs."""
    written, found = {}, answers(tables)
    for name, rows_of, caption in (
        ("verdicts", _verdicts, _VERDICTS),
        ("interventions", _interventions, _INTERVENTIONS),
    ):
        cells = ((answer.title, pd.DataFrame(rows_of(answer))) for answer in found)
        floats = [
            latex(own[start : start + PAGE], caption.format(title))
            for title, own in cells
            for start in range(0, len(own), PAGE)
        ]
        written[name] = "\n".join(floats) or f"% This study has no {name}.\n"
    return written
