"""Random models of a few blocks, saved as a user's local model would be."""

from functools import cache
from random import Random

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from worldprobe.config import Loading, Origin
from worldprobe.formats.subject import Subject
from worldprobe.lm.fetch import fetch_model
from worldprobe.worlds.catalogue import BUILT_IN
from worldprobe.worlds.play import write_answer

ARCHITECTURES = ("llama", "mistral", "phi3", "gpt_neox", "gpt2")
SPECIAL = ["<s>", "</s>", "<end>", "<user>", "<assistant>"]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


@cache
def _vocabulary():
    rng, texts = Random(0), []
    for world in BUILT_IN.values():
        for variant in world.variants * 10:
            problem = world.sample(rng, variant, {}) | {"variant": variant}
            answer = write_answer(world, world.plan(world.start(problem)), rng.random() < 0.5)
            texts += [world.instruction, "".join(world.describe(problem)), answer]
    words = Tokenizer(models.BPE())
    words.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    words.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=800, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    words.train_from_iterator(texts, trainer)
    words.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 0)]
    )
    return words.to_str()


def tokenizer(template=TEMPLATE):
    """It adds a BOS, pads with its EOS, and ends a turn with another token, as Llama-3's does."""
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary()),
        bos_token="<s>",
        eos_token="</s>",
        pad_token="</s>",
        chat_template=template,
    )


def save(folder, architecture="llama", seed=0, **changes):
    settings = {
        "vocab_size": 800,
        "hidden_size": 64,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "max_position_embeddings": 2048,
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": 1,
    }
    if architecture != "gpt2":
        settings["intermediate_size"] = 128
    if architecture in ("llama", "mistral", "phi3"):
        settings["num_key_value_heads"] = 2
    if architecture == "mistral":
        settings["sliding_window"] = 8
    torch.manual_seed(seed)
    config = AutoConfig.for_model(architecture, **settings | changes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def subject(folder, architecture="llama", **changes):
    fetch_model(
        folder / "record", Origin(source=str(save(folder / "model", architecture, **changes)))
    )
    return Subject(record=folder / "record", loading=Loading(precision="fp32"))
