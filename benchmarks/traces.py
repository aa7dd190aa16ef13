"""`python -m benchmarks.traces [TOKENS...]`: time and memory on long traces, beside the model's own.

The model has two blocks with random weights, so that anything of ours that grows would show. Each
figure comes from a process of its own, and the memory is what the work adds to the loaded model.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmarks.race import alone, peak_mb
from worldprobe.devices import Pieces
from worldprobe.formats.examples import PROGRESS
from worldprobe.lm.running.continuations import Edit, Question, score_questions
from worldprobe.lm.running.generation import Decoder
from worldprobe.lm.running.reference import some_ids
from worldprobe.lm.running.states import Reading, read_states

ROWS, PROMPT = 4, 40
Work = Callable[[], object]


def _texts(model: Any, tokens: int) -> list[list[int]]:
    """They share an instruction, as a study's prompts do."""
    return [some_ids(model, 20) + some_ids(model, tokens - 20, 1 + row) for row in range(ROWS)]


def _decoding(model: Any, tokens: int) -> tuple[Work, Work]:
    prompts = _texts(model, PROMPT)
    options = {"max_new_tokens": tokens, "min_new_tokens": tokens, "do_sample": False}
    return (
        lambda: Decoder(model, prompts, tokens, Pieces(ROWS, ""))(prompts, lambda _: False, tokens),
        lambda: model.generate(torch.tensor(prompts), pad_token_id=0, **options),
    )


def _dumping(model: Any, tokens: int) -> tuple[Work, Work]:
    texts = _texts(model, tokens)
    points = [[PROMPT + (tokens - PROMPT - 1) * percent // 100] for percent in PROGRESS]
    return (
        lambda: list(read_states(model, [Reading(ids, points) for ids in texts], [0, 1, 2], ROWS)),
        lambda: model.base_model(torch.tensor(texts), output_hidden_states=True, use_cache=False),
    )


def _patching(model: Any, tokens: int) -> tuple[Work, Work]:
    """One unedited pass, and one with an edit near the start."""
    texts = _texts(model, tokens)

    def ours() -> object:
        passes = score_questions(model, [Question(ids, [[5, 6], [7, 8]]) for ids in texts], [1])
        edits = [Edit(row, [PROMPT], 2 * passes.states(1, row, [PROMPT])) for row in range(ROWS)]
        return passes.edited(1, edits)

    def twice() -> object:
        return [model(torch.tensor(texts), use_cache=False, logits_to_keep=2) for _ in range(2)]

    return ours, twice


STAGES = {"decoding": _decoding, "dumping": _dumping, "patching": _patching}


@torch.no_grad()
def measure(stage: str, side: int, tokens: int) -> tuple[float, int]:
    """The seconds and the further megabytes of ours (side 0) or of the model's own pass (side 1)."""
    sizes = {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 2}
    config = LlamaConfig(
        vocab_size=2000, num_attention_heads=4, max_position_embeddings=2**15, **sizes
    )
    model = AutoModelForCausalLM.from_config(config).eval()
    STAGES[stage](model, 2 * PROMPT)[side]()  # so that neither side pays for its first call
    before, began = peak_mb(), time.process_time()
    STAGES[stage](model, tokens)[side]()
    return round(time.process_time() - began, 2), peak_mb() - before


def main(lengths: list[int]) -> None:
    rows = [
        (stage, tokens, *alone(measure, stage, 0, tokens), *alone(measure, stage, 1, tokens))
        for stage in STAGES
        for tokens in lengths
    ]
    columns = ["work", "tokens", "ours, s", "ours, MB", "the model's, s", "the model's, MB"]
    print(pd.DataFrame(rows, columns=columns).to_markdown(index=False))


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [500, 5000])
