"""Every row of the table in docs/models.md, on a model made small from its default config."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from docs.generate.models import FAMILIES
from tests import families, tiny
from worldprobe.config import Activations, Finetune, Icl, Plan
from worldprobe.errors import InputError
from worldprobe.formats.dumps import Dump
from worldprobe.formats.episodes import read_answers, read_episodes
from worldprobe.formats.rehearsal import read_rehearsal
from worldprobe.lm.gates.check import check
from worldprobe.lm.gates.rehearsal import rehearse
from worldprobe.lm.prompts import load_prompter
from worldprobe.lm.running import plan as decoding
from worldprobe.lm.running.activations import dump_activations
from worldprobe.lm.running.answering import stop_ids
from worldprobe.lm.running.generation import FROM_PREFIX, IN_BATCHES, WITH_CACHE

_LATENT = {"q_lora_rank": 16, "kv_lora_rank": 16, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8}
_MIXED = {"layer_types": ["sliding_attention", "full_attention"]}
_SCAN = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
_LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    **{"linear_key_head_dim": 8, "linear_value_head_dim": 8},
    **{"linear_num_key_heads": 2, "linear_num_value_heads": 4},
}
CHANGES = {
    "deepseek_v3": _LATENT
    | {"head_dim": 8, "v_head_dim": 16, "num_key_value_heads": 4, "first_k_dense_replace": 1}
    | {"n_group": 1, "topk_group": 1},
    "falcon_h1": _SCAN | {"mamba_d_ssm": 128},
    "gemma3_text": _MIXED,
    "gemma3n_text": _MIXED
    | {"num_kv_shared_layers": 0, "hidden_size_per_layer_input": 8, "laurel_rank": 4}
    | {"activation_sparsity_pattern": [0.0, 0.0]},
    "gemma4_text": _MIXED | {"hidden_size_per_layer_input": 8, "global_head_dim": 16},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "opt-350m": {"word_embed_proj_dim": 32, "do_layer_norm_before": False},
    "qwen3_5_text": _LINEAR,
    "qwen3_next": _LINEAR,
}
WAYS = {FROM_PREFIX: "in batches", IN_BATCHES: "in batches", WITH_CACHE: "one at a time"}
SHARD, LIMIT = (0, 4), 4
DOCUMENTED = {name: (f.decoded, f.tuned) for f in FAMILIES for name in f.types.split()}


def assert_plain_results(out, subject, source, episodes):
    """The reference is the model as transformers loads it, given one whole text at a time."""
    decoding.plan(
        out, subject, episodes, Plan(max_new_tokens=LIMIT, batch_size=3), SHARD, rehearsal=out
    )
    dump_activations(out, subject, [episodes], Activations(layers="all"), SHARD, rehearsal=out)
    model, own = AutoModelForCausalLM.from_pretrained(source), read_episodes(episodes)[:: SHARD[1]]
    prompter, dump = load_prompter(subject, own[0].instruction), Dump([out])
    stops, texts = stop_ids(model, prompter), prompter.encode(own)
    assert len({len(encoded.prompt) for encoded in texts}) > 1  # so that some are padded
    for encoded, answer in zip(texts, read_answers([out]), strict=True):
        ids = tiny.one_by_one(model, encoded.prompt, lambda ids: ids[-1] in stops, LIMIT)
        assert answer.answer == prompter.answer_text([i for i in ids if i not in stops])
        with torch.no_grad():
            whole = torch.tensor([encoded.prompt + encoded.answer])
            states = model(whole, use_cache=False, output_hidden_states=True).hidden_states
        rows = dump.index[(dump.index["episode"] == answer.episode) & (dump.index["step"] >= 0)]
        assert dump.layers == [0, 1, 2]
        for layer, state in enumerate(states):
            expected = state[0, rows["token"].tolist()].numpy()
            found = np.asarray(dump.layer(layer)[rows.index.to_numpy()])
            assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)


def refusal(out, case):
    try:
        check(out, [case])
        rehearse(out, [case])
    except InputError as error:
        assert "\n" not in str(error)
        return str(error)
    return None


def outcome(out, name, splits):
    kind = name.partition("-")[0]
    source = tiny.shrunk(out / "model", kind, **CHANGES.get(name, {}))
    subject = tiny.fetched(out / "record", source=source)
    training = refusal(out, tiny.case(subject, splits, Finetune(rank=2, batch_size=2)))
    if training:
        assert kind in training
        if using := refusal(out, tiny.case(subject, splits)):
            assert f"this {kind} model cannot be probed" in using
            return "refused", "refused"
    assert_plain_results(out, subject, source, splits["test"])
    support = read_rehearsal(out).support
    ways = (way for path, way in WAYS.items() if path in support and not support[path].cause)
    return next(ways, "without a cache"), "refused" if training else "yes"


@pytest.mark.slow
@pytest.mark.parametrize("name", DOCUMENTED)
def test_an_architecture_gives_the_plain_results_or_is_refused(tmp_path, name, splits):
    assert outcome(tmp_path, name, splits) == DOCUMENTED[name]


@pytest.mark.parametrize("family", families.FAMILIES)
def test_the_papers_families_get_the_tokens_of_their_templates(tmp_path, family, splits):
    source = families.save(tmp_path / "model", family)
    subject = tiny.fetched(tmp_path / "record", source=source)
    shown = subject.model_copy(update={"icl": Icl(), "demonstrations": splits["train"]})
    check(tmp_path, [tiny.case(shown, splits), tiny.case(subject, splits, Finetune())])
    episodes = read_episodes(splits["test"])
    prompter = load_prompter(shown, "Solve it.")
    words = prompter.tokenizer
    for episode, encoded in zip(episodes, prompter.encode(episodes), strict=True):
        turns = [*prompter.turns[:-1], episode.prompt, episode.answer]
        chat = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(turns)]
        given = {"tokenize": True, "return_dict": False}
        assert encoded.prompt + encoded.answer == words.apply_chat_template(chat, **given)
        opening = words.apply_chat_template(chat[:-1], add_generation_prompt=True, **given)
        assert encoded.prompt == opening
        assert prompter.answer_text(encoded.answer[:-1]).strip() == episode.answer
        for start in episode.starts:  # h_t is the last token before the action's sentence
            said = encoded.answer[: encoded.before(start) + 1 - len(encoded.prompt)]
            assert words.decode(said).strip() == episode.answer[:start].strip()
        for mention in episode.mentions:
            tokens = [encoded.prompt[t] for t in encoded.covering(mention.start, mention.end)]
            assert words.decode(tokens).strip() == episode.prompt[mention.start : mention.end]
    assert_plain_results(tmp_path, subject, source, splits["test"])


def test_the_table_has_the_irregular_architectures_among_at_least_twenty():
    assert len(DOCUMENTED) >= 20
    assert DOCUMENTED.keys() >= {*CHANGES, "mamba", "llama4_text", "mixtral", "gpt_oss"}
