"""Published chat templates, and models that write exactly the tokens that a test scripts."""

from collections import Counter
from dataclasses import replace
from importlib.metadata import distribution

import numpy as np
import pytest
import torch

from tests import tiny
from worldprobe.config import Activations, Dataset, Plan
from worldprobe.data.episodes import synthesize
from worldprobe.data.judging import judge
from worldprobe.devices import Pieces
from worldprobe.errors import InputError
from worldprobe.formats.dumps import Dump
from worldprobe.formats.episodes import read_answers, read_columns, read_episodes
from worldprobe.lm.loading import load_model
from worldprobe.lm.prompts import Prompter, load_prompter
from worldprobe.lm.running import generation, states
from worldprobe.lm.running.activations import dump_activations
from worldprobe.lm.running.answering import Answerer, Limits, token_limits
from worldprobe.lm.running.generation import Decoder, Sampling
from worldprobe.lm.running.plan import plan
from worldprobe.lm.thinking import Thinking
from worldprobe.worlds.catalogue import WorldRef

FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
FAMILIES = {
    "qwen3": ("qwen3", "<|im_start|>assistant\n<think>\n", "\n</think>\n\n"),
    "deepseek_r1_distill": ("qwen2", "Assistant\uff5c><think>\n", "\n</think>\n\n"),
    "gptoss": ("gpt_oss", "<|start|>assistant<|channel|>analysis<|message|>", FINAL),
}
"""For each template, its architecture, and the texts that open and close a trace."""


def published(name):
    file = distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")
    return file.read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "way", "is_default"),
    [
        *((name, "template", True) for name in (*FAMILIES, "qwen3_thinking_2507")),
        ("qwen3_5_nothink", "template", False),
        ("qwen3_instruct_2507_v2", "template", False),
        ("mistral_medium_3_5", "template", False),
        ("qwen3_instruct_2507", "instruction", False),
        ("llama3", "instruction", False),
        ("smollm2", "instruction", False),
    ],
)
def test_a_template_says_whether_and_how_its_model_reasons(name, way, is_default):
    thinking = Thinking.of(tiny.tokenizer(published(name)))
    assert (thinking.way, thinking.is_default) == (way, is_default)


class Scripted:
    """A small model of a family, whose output layer is made to write a given text after any prompt."""

    def __init__(self, folder, name):
        architecture, self.opener, self.closer = FAMILIES.get(
            name, ("llama", "Reasoning:", "\nAnswer:")
        )
        saved = tiny.shrunk(folder / "model", architecture)
        self.subject = tiny.loaded_as(
            tiny.fetched(folder / "record", source=saved), chat_template=published(name)
        )
        self.model, self.prompter = load_model(self.subject), load_prompter(self.subject, "", True)

    def answer(self, episode, text, limits):
        [encoded] = self.prompter.encode([episode])
        assert self.prompter.tokenizer.decode(encoded.prompt).endswith(self.opener)
        answerer = Answerer(
            self.model, self.prompter, [encoded.prompt], "Done.", limits, Pieces(1, "")
        )
        script = iter(self.prompter.tokenizer.encode(text, add_special_tokens=False))

        def write(_head, _inputs, logits):
            return torch.zeros_like(logits).index_fill(-1, torch.tensor(next(script)), 1)

        with self.model.get_output_embeddings().register_forward_hook(write):
            [written] = answerer.write([encoded.prompt])
        return answerer.answer(episode.episode, 0, written)


@pytest.fixture(scope="module", params=[*FAMILIES, "smollm2"])
def scripted(request, tmp_path_factory):
    return Scripted(tmp_path_factory.mktemp("scripted"), request.param)


def test_a_stop_sentence_ends_the_answer_and_not_the_trace(scripted, splits):
    episode, trace = read_episodes(splits["test"])[0], "Grab it? Done. No, go left."
    text = f"{trace}{scripted.closer} Move left. Done. Grab key."
    answer = scripted.answer(episode, text, Limits(40, 100, 50))
    assert (answer.trace, answer.answer.strip(), answer.cut_off) == (
        trace,
        "Move left. Done.",
        False,
    )
    written = scripted.prompter.tokenizer.decode([*answer.trace_tokens, *answer.answer_tokens])
    assert written == text.removesuffix(" Grab key.")


def test_a_trace_that_is_cut_off_has_no_answer(scripted, splits):
    episode = read_episodes(splits["test"])[0]
    answer = scripted.answer(episode, "Move left. Done. " * 9, Limits(40, 12, 50))
    assert (answer.cut_off, answer.answer, len(answer.trace_tokens)) == (True, "", 12)


def test_a_model_that_ends_its_turn_within_the_trace_is_asked_for_its_answer(scripted, splits):
    episode = read_episodes(splits["test"])[0]
    answer = scripted.answer(episode, "Left, I think.</s> Move left. Done.", Limits(40, 100, 50))
    assert (answer.trace, answer.answer.strip()) == ("Left, I think.", "Move left. Done.")
    assert scripted.prompter.tokenizer.decode(answer.trace_tokens).endswith(scripted.closer)


def test_unset_thinking_follows_the_template_and_the_answers_say_which(scripted, splits, tmp_path):
    ways = []
    for thinking in (None, True, False):
        settings = Plan(thinking=thinking, max_new_tokens=2, max_trace_tokens=3)
        plan(tmp_path, scripted.subject, splits["validation"], settings, (0, 6))
        ways.append({answer.thinking for answer in read_answers([tmp_path])})
    has_own_way = scripted.opener != "Reasoning:"
    assert ways == ([{"template"}] * 2 if has_own_way else [{"off"}, {"instruction"}]) + [{"off"}]


@pytest.fixture(scope="module")
def talker(tmp_path_factory):
    """A random model that often ends its turn, so that its traces finish."""
    folder = tmp_path_factory.mktemp("talker")
    tiny.save(folder / "model", initializer_range=0.1)
    (folder / "model/generation_config.json").write_text(
        f'{{"eos_token_id": {[*range(770, 800)]}}}'
    )
    return tiny.fetched(folder / "record", source=folder / "model")


def sampled(folder, subject, episodes, **changes):
    settings = {"thinking": True, "temperature": 1, "samples": 3, "max_new_tokens": 6}
    folder.mkdir()
    plan(folder, subject, episodes, Plan(**settings | {"max_trace_tokens": 40} | changes), (0, 1))
    return read_answers([folder])


def test_samples_differ_from_each_other_and_not_with_the_batch_size(talker, splits, tmp_path):
    ones, eights = (
        sampled(tmp_path / str(size), talker, splits["test"], batch_size=size) for size in (1, 8)
    )
    assert ones == eights
    assert len({tuple(answer.trace_tokens) for answer in ones}) > 30
    assert Counter(answer.sample for answer in ones) == {0: 12, 1: 12, 2: 12}


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_tokens_are_drawn_at_their_tempered_probabilities(temperature):
    logits = torch.tensor([0.0, -torch.inf, 1, 0.5, -torch.inf])
    drawn = Sampling(temperature, list(map(str, range(4000)))).choose(logits.expand(4000, -1), 3)
    shares = torch.bincount(drawn[:, 0], minlength=5) / 4000
    assert shares.tolist() == pytest.approx((logits / temperature).softmax(0).tolist(), abs=0.03)
    assert shares[[1, 4]].sum() == 0


@pytest.mark.parametrize("world", ["gripper", "boxes", "othello", "permutations"])
def test_the_dump_reads_exactly_the_tokens_that_the_model_wrote(talker, tmp_path, world):
    synthesize(tmp_path, Dataset(world=world, test=4, instruction=""), "test")
    sampled(tmp_path / "answers", talker, tmp_path)
    (judged := tmp_path / "judged").mkdir()
    judge(judged, WorldRef(name=world), tmp_path, [tmp_path / "answers"])
    settings = Activations(layers=[2], sweep=False, sites=["reasoning"])
    dump_activations(tmp_path, talker, [judged], settings, (0, 1))
    dump, model, prompter = Dump([tmp_path]), load_model(talker), load_prompter(talker, "", True)
    episodes = {episode.episode: episode for episode in read_episodes(judged)}
    finished = {name: own for name, own in episodes.items() if own.trace_marks}
    assert len(episodes) == 12 > len(finished) > 2
    assert set(dump.index["episode"]) == set(finished)
    cut_off = read_columns(judged, "answer_tokens", "failure")
    assert set(cut_off["failure"][cut_off["answer_tokens"].map(len) == 0]) == {"cut off"}
    retokenised = []
    for name, episode in finished.items():
        [posed] = prompter.encode([replace(episode, trace_tokens=(), answer_tokens=())])
        ids = [*posed.prompt, *episode.trace_tokens]
        retokenised.append(posed.answer[: posed.trace_length] != list(episode.trace_tokens))
        rows = dump.index[dump.index["episode"] == name]
        plain = model(torch.tensor([ids]), output_hidden_states=True).hidden_states[2][0].detach()
        np.testing.assert_allclose(dump.layer(2)[rows.index], plain[list(rows["token"])], atol=1e-4)
        assert rows["token"].iloc[0] == len(posed.prompt) - 1
        for token, at in zip(rows["token"], episode.trace_marks.values(), strict=True):
            assert prompter.characters(ids[len(posed.prompt) : token + 1]) <= at
    assert any(retokenised)  # so tokenising the text again would have given other states


def test_long_prompts_are_read_in_parts_with_the_same_result(talker, monkeypatch):
    model = load_model(talker)
    prompts = [[5, 6, 7, *range(10, 10 + length)] for length in (3, 31, 20)]
    expected = [tiny.one_by_one(model, prompt, lambda _: False, 50) for prompt in prompts]
    monkeypatch.setattr(generation, "PREFILL", 7)
    monkeypatch.setattr(states, "LONG", 10)
    assert Decoder(model, prompts, 50, Pieces(3, ""))(prompts, lambda _: False, 50) == expected
    readings = [states.Reading(prompt, [[len(prompt) - 1]]) for prompt in prompts]
    found = dict(states.read_states(model, readings, [2], 3))
    for i, prompt in enumerate(prompts):
        plain = model(torch.tensor([prompt]), output_hidden_states=True).hidden_states[2][:, -1]
        torch.testing.assert_close(found[i][2], plain, atol=1e-4, rtol=1e-4)


def test_on_a_processor_long_limits_make_the_batches_small(talker, monkeypatch):
    model, prompts, rows = load_model(talker), [[5, 6, 7 + i] for i in range(6)], []
    decoder = Decoder(model, prompts, 47, Pieces(6, ""))
    monkeypatch.setattr(generation, "CACHED_ON_CPU", 100)
    with model.register_forward_hook(lambda _m, _i, out: rows.append(out.logits.shape[1])):
        assert len(decoder(prompts, lambda _: True, 47)) == 6
    assert rows == [2, 2, 2]


def test_a_trace_gets_the_room_that_the_context_leaves(splits):
    tokenizer, episodes = tiny.tokenizer(), read_episodes(splits["test"])

    def limits(context, **settings):
        prompter = Prompter(tokenizer, "", context=context, thinking=Thinking.of(tokenizer))
        prompt = max(len(e.prompt) for e in prompter.encode(episodes))
        return prompt, token_limits(Plan(max_new_tokens=24, **settings), prompter, episodes)

    assert limits(None)[1][:2] == (24, 4096)
    prompt, found = limits(1000)
    assert prompt + found.total == 1000
    with pytest.raises(InputError, match=r"context holds 1000.*plan\.max_trace_tokens"):
        limits(1000, max_trace_tokens=990)
