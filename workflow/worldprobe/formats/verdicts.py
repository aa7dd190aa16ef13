"""The folder that `judge_probes` writes, for each site that `train_probes` probed.

verdicts.parquet and depth.parquet hold one model's rows of the tables with those names. Beside them
are the predictions of the linear reader, of the control `text`, of the other predicates together,
and of the reader that each verdict rests on, which another model takes as its control `untrained`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

VERDICTS, DEPTH = "verdicts.parquet", "depth.parquet"
COURSE, READINGS = "reasoning.parquet", "readings.parquet"
"""What `judge_traces` writes: one model's rows of reasoning.csv, and its readers' test answers."""
FINAL_ANSWER = "final_answer"
"""At the site `reasoning`, the fact that stands for the answer which the model goes on to give."""
Source = Literal["state", "entity", "both"]
"""What is read: the state's vector h_t, the candidate's own tokens, or the two together."""
SOURCES: tuple[Source, ...] = get_args(Source)


def sources_of(has_entities: bool) -> Sequence[Source]:
    """A predicate whose candidates have no tokens of their own, such as a class, has one source."""
    return SOURCES if has_entities else SOURCES[:1]


def chosen_predictions(folder: Path, predicate: str, source: Source) -> Path:
    """The file with the predictions of the reader that a verdict rests on."""
    return folder / "predictions" / f"{predicate}_chosen_{source}.parquet"
