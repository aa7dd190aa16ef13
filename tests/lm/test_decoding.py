import pytest
import torch

from benchmarks.models import decode
from tests import tiny
from worldprobe.config import Plan
from worldprobe.formats.episodes import read_episodes
from worldprobe.lm.loading import load_model
from worldprobe.lm.prompts import load_prompter
from worldprobe.lm.running.answering import stopping_rule, token_limits
from worldprobe.lm.running.cache import shares_prefix
from worldprobe.lm.running.states import Reading, read_states


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, "bloom"])
def test_batched_decoding_equals_one_prompt_at_a_time(tmp_path, architecture, splits):
    # Large weights make the next token depend on the whole context.
    subject = tiny.subject(tmp_path, architecture, initializer_range=0.3)
    model, prompter = load_model(subject), load_prompter(subject, "Some instruction.")
    assert shares_prefix(model)
    prompts = [encoded.prompt for encoded in prompter.encode(read_episodes(splits["test"])[:7])]

    def finished(ids):
        return ids[-1] % 5 == 0

    expected = [tiny.one_by_one(model, prompt, finished, 8) for prompt in prompts]
    assert len({len(answer) for answer in expected}) > 1
    assert decode(model, prompts, finished, 8, 4) == expected
    for i, states in read_states(model, [Reading(p, [[len(p) - 1]]) for p in prompts], [2], 4):
        plain = model(torch.tensor([prompts[i]]), output_hidden_states=True).hidden_states[2][:, -1]
        torch.testing.assert_close(states[2], plain, atol=1e-3, rtol=1e-3)


def test_any_stop_token_and_the_stop_sentence_end_an_answer(subjects):
    model, prompter = load_model(subjects["llama"]), load_prompter(subjects["llama"], "")
    model.generation_config.eos_token_id = [1, 3]
    finished = stopping_rule(model, prompter, "Done.")
    texts = ["Go.</s>", "Go.<end>", "Go.<user>", "Go left. Done.", "Go left. Done", "Go."]
    ends = [finished(prompter.tokenizer.encode(text, add_special_tokens=False)) for text in texts]
    assert ends == [True, True, True, True, False, False]


def test_the_limit_on_new_tokens_follows_from_the_gold_answers_and_the_context(subjects, splits):
    prompter, episodes = load_prompter(subjects["llama"], ""), read_episodes(splits["test"])
    encoded, unset = prompter.encode(episodes), Plan(max_new_tokens=None)
    gold, prompt = (max(len(getattr(e, part)) for e in encoded) for part in ("answer", "prompt"))
    assert token_limits(Plan(max_new_tokens=7), prompter, episodes).answer == 7
    assert token_limits(unset, prompter, episodes).answer == 2 * gold + 128
    prompter.context = prompt + gold + 3
    assert token_limits(unset, prompter, episodes).answer == gold + 3


def test_a_frozen_output_layer_is_not_copied_for_every_row(subjects):
    model = load_model(subjects["llama"]).requires_grad_(False)  # as merging an adapter leaves it
    with torch.profiler.profile(record_shapes=True) as profile:
        decode(model, [[5, 6, 7], [8, 9, 10], [11, 12, 13]], lambda _: False, 2, 3)
    shapes = [shape for event in profile.events() for shape in event.input_shapes]
    assert [64, 800] in shapes
    assert [3, 64, 800] not in shapes
