import json
import unicodedata

import pandas as pd
import pytest

from worldprobe.config import Dataset
from worldprobe.data.episodes import synthesize
from worldprobe.data.judging import judge
from worldprobe.data.labels import label
from worldprobe.data.problems import read_problems
from worldprobe.errors import InputError
from worldprobe.formats.episodes import ANSWERS, read_episodes
from worldprobe.formats.labels import LABELS, column

PROBLEM = {
    "world": "gripper",
    "containers": ["Boîte A", "Box B"],
    "agent": 0,
    "initial": [["crème brûlée"], []],
    "goal": [[], ["crème brûlée"]],
    "history": ["grab crème brûlée"],
}
LINE = json.dumps(PROBLEM, ensure_ascii=False)
CLEAN = f"{LINE}\n{LINE}\n"
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-be"),
    "blank lines": f"\n\n{LINE}\n \t\n{LINE}".encode(),
    "indented array": json.dumps([PROBLEM] * 2, indent=2).encode(),
    "letter case": CLEAN.replace("grab crème brûlée", "GRAB  Crème Brûlée").encode(),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
}


def read(tmp_path, data):
    path = tmp_path / "mine.jsonl"
    path.write_bytes(data)
    return [problem for _, problem, _ in read_problems(path)]


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    assert read(tmp_path, SAVED[form]) == [PROBLEM | {"variant": "base"}] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (LINE[:-1], "not valid JSON"),
        (LINE[:-1] + ', "agent": 1}', "'agent' is given twice"),
        ("7", "a problem is a JSON object"),
        ({"history": ["move left"]}, "history action 1, 'move left', is illegal"),
        ({"history": 3}, "history"),
        ({"goal": [["cake"], []]}, "impossible: it wants 1 of 'cake'"),
        ({"goal": [[]]}, "goal: has 1 lists for 2 containers"),
        ({"goal_colors": {"crème brûlée": "red"}}, "this world has no paint"),
        ({"agent": 2}, "agent: 2 is not a position"),
        ({"agent": True}, "agent"),
        ({"hold": []}, "did you mean 'held'"),
        ({"world": "griper"}, "did you mean 'gripper'"),
        ({"world": "cook"}, "grid: is required"),
        ({"containers": ["Box", "box"]}, "names two different things"),
    ],
)
def test_a_bad_line_is_refused_with_file_line_and_cause(tmp_path, change, cause):
    bad = change if isinstance(change, str) else json.dumps(PROBLEM | change)
    with pytest.raises(InputError, match=f"mine.jsonl, line 3: .*{cause}"):
        read(tmp_path, f"{LINE}\n\n{bad}\n{LINE}".encode())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "holds no problem"),
        (CLEAN.encode("cp1252"), "save it as UTF-8"),
        (f"[{LINE},".encode(), "cut off"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, data)


def test_an_own_answer_is_labelled_up_to_its_first_illegal_action(tmp_path):
    file = tmp_path / "mine.jsonl"
    file.write_text(CLEAN)
    folders = gold, judged, labels = [tmp_path / name for name in ("gold", "judged", "labels")]
    for folder in folders:
        folder.mkdir()
    synthesize(gold, Dataset(files={"test": str(file)}), "test")
    answers = ["Go right. Go left. Go left. Go right.", "Go right. Put crème brûlée. Go left."]
    table = {"episode": ["test-0", "test-1"], "answer": answers, "cut_off": False}
    pd.DataFrame(table).to_parquet(tmp_path / ANSWERS)
    judge(judged, "gripper", gold, [tmp_path])
    verdicts = [
        (e["legal"], e["success"], e["optimal"], e["legal_actions"]) for e in read_episodes(judged)
    ]
    assert verdicts == [(False, False, False, 2), (True, True, False, 3)]
    label(labels, "gripper", {"test": judged}, {"subgoal": 2})
    rows = pd.read_parquet(labels / LABELS)
    assert list(rows[column("agentLoc")]) == ["[0]", "[1]", "[0]", "[0]", "[1]"]
    assert rows[column("subgoal")][0] == '[1, "stop"]'
    assert [json.loads(c)["agentLoc"] for c in rows["changed"][:3]] == [[], [0], []]
