import numpy as np
import pandas as pd
import pytest

from worldprobe.analysis import verdicts
from worldprobe.formats.tables import read_csv, write_csv
from worldprobe.report import formats, sentences
from worldprobe.report.words import percent


def test_names_stay_text_in_a_spreadsheet_and_come_back_whole(tmp_path):
    names = ["=1+1", "+x", "-x", "@x", "'=x", "'plain", "NA", "007", 'a "b", c']
    write_csv(pd.DataFrame({"experiment": names, "difference": -1.5}), tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines[1] == "'=1+1,-1.5"
    assert not any(line.startswith(("=", "+", "-", "@")) for line in lines)
    assert list(read_csv(tmp_path / "t.csv")["experiment"]) == names


def test_names_stay_text_in_markdown_and_latex():
    cells = pd.DataFrame({"store_u": [r"[a] | <b> \input{x} 5% ± 1"]})
    assert r"\[a\] \| \<b\> \\input{x}" in formats.markdown(cells)
    assert r"store\_u \\" in formats.latex(cells)
    assert r"\textbackslash{}input\{x\} 5\% $\pm$ 1" in formats.latex(cells)


@pytest.mark.parametrize(
    ("caption", "written"),
    [
        ("# x", r"\# x"),
        (" - x", r"\- x"),
        ("1. x", r"1\. x"),
        ("> x", r"\> x"),
        ("a\n# x", "a # x"),
    ],
)
def test_a_caption_stays_a_paragraph(caption, written):
    assert formats.markdown(pd.DataFrame({"model": ["m"]}), caption).startswith(f"{written}\n\n")


def test_a_name_is_never_read_as_an_argument_of_latexs_line_break():
    text = formats.latex(pd.DataFrame({"model": ["a", "*b", "[c]"]}))
    assert "a \\\\\n{*}b \\\\\n{[}c{]} \\\\" in text


def test_a_difference_that_rounds_to_zero_has_no_sign():
    row = {"lead": -0.4, "lead_low": -2.1, "lead_high": -0.2}
    assert formats.with_interval(row, "lead") == "0 [-2, 0]"


def test_a_share_is_all_or_nothing_only_if_it_really_is():
    shown = list(map(percent, (100, 99.5, 98.4, 0.25, 0)))
    assert shown == ["100%", "99.5%", "98%", "0.2%", "0%"]


def estimate(name, low, high):
    return {name: (low + high) / 2, f"{name}_low": low, f"{name}_high": high}


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (55, 70, "held"),
        (12, 70, "partly held"),
        (0, 8, "not found"),
        (4, 60, "undecided"),
        (np.nan, np.nan, "no room to measure"),
    ],
)
def test_a_predicates_verdict_follows_its_interval(low, high, verdict):
    assert verdicts.strength(estimate("net_recovery", low, high)) == verdict


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [(80, 90, "can do"), (0, 9, "fails the task"), (45, 60, "do not decide")],
)
def test_the_tasks_verdict_follows_its_interval(low, high, words):
    row = estimate("success", low, high) | {"episodes": 200, "split": "test"}
    assert words in sentences.task(row, pd.DataFrame({"failure": ["unreadable"], "share": [5]}))


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [(1, 9, "is higher than"), (-9, -1, "is lower than"), (-1, 9, "do not decide")],
)
def test_a_comparison_follows_its_interval(low, high, words):
    assert words in sentences.comparison(
        estimate("net_difference", low, high) | {"quantity": "q", "versus": "icl"}
    )
