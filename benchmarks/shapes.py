"""Models of any shape with random weights, and a tokenizer for them. Neither needs a network."""

from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from worldprobe.config.files import read_yaml
from worldprobe.devices import device, free_memory
from worldprobe.worlds.catalogue import BUILT_IN
from worldprobe.worlds.play import write_answer

SPECIAL = ["<s>", "</s>", "<end>", "<user>", "<assistant>"]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
WORDS = 8000
"""A vocabulary in which the worlds' words are one token each, as most are for large models."""


@cache
def texts() -> list[str]:
    rng, found = Random(0), []
    for world in BUILT_IN.values():
        for variant in [*world.variants] * 10:
            problem = world.sample(rng, variant, {}) | {"variant": variant}
            answer = write_answer(world, world.plan(world.start(problem)), rng.random() < 0.5)
            found += [world.instruction, "".join(world.describe(problem)), answer]
    return found


@cache
def _vocabulary(size: int) -> str:
    words = Tokenizer(models.BPE())
    words.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    words.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    words.train_from_iterator(texts(), trainer)
    words.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 0)]
    )
    return str(words.to_str())


def tokenizer(template: str = TEMPLATE, size: int = 800) -> Any:
    """It adds a BOS, pads with its EOS, and ends a turn with another token, as Llama-3's does."""
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary(size)),
        bos_token="<s>",
        eos_token="</s>",
        pad_token="</s>",
        chat_template=template,
    )


def save_random(shape: Path, folder: Path) -> None:
    """`shape` holds a model's settings, as its config.json does."""
    special = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = AutoConfig.for_model(**read_yaml(shape) | special)
    torch.manual_seed(0)
    with device():
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    free_memory()
    tokenizer(size=min(WORDS, config.vocab_size)).save_pretrained(folder)
