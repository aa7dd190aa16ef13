"""Builds the files of a model that is given as a shape: its config, and a tokenizer of whole words.

They are ordinary files of transformers, so that no later stage need know where they came from.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import GPT2Config, GPTNeoXConfig, PreTrainedTokenizerFast

from worldprobe.config import Architecture
from worldprobe.formats.episodes import stream_episodes
from worldprobe.lm.thinking import CLOSER, OPENER, REQUEST

MOST_WORDS = 20_000
"""Only so many of the most frequent words become tokens."""
_BEGIN, _END = "<|begin|>", "<|end|>"
_WORD = r" ?\w+| ?[^\w\s]|\s"
"""A word or a mark with the space before it, or else one character of white space."""


def training_texts(episodes: Path) -> Iterator[str]:
    """The texts of a split, each cut where the model's own writing starts."""
    for episode in stream_episodes(episodes):
        if episode.messages:
            yield "\n".join(episode.texts)
            continue
        opening = f"{episode.instruction}\n\n" if episode.instruction else ""
        yield opening + episode.prompt + episode.separator
        if episode.trace:
            yield from (REQUEST + OPENER, episode.trace + CLOSER)
        yield episode.answer


def word_tokenizer(texts: Iterable[str]) -> Any:
    """A tokenizer with one token for each word of the texts. It spells any other word in bytes."""
    splitter = pre_tokenizers.Split(Regex(_WORD), "isolated")
    counts = Counter(word for text in texts for word, _ in splitter.pre_tokenize_str(text))
    # In alphabetical order, so that more texts with the same words give the same tokenizer.
    words = sorted(word for word, _ in counts.most_common(MOST_WORDS))
    tokens = [_BEGIN, _END, *words, *(f"<0x{byte:02X}>" for byte in range(256))]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    # Without merges, this model looks each word up whole, and falls back on its characters.
    tokenizer = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True, byte_fallback=True))
    tokenizer.pre_tokenizer = splitter
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{_BEGIN} $A", special_tokens=[(_BEGIN, vocabulary[_BEGIN])]
    )
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=_BEGIN, eos_token=_END)


def model_config(shape: Architecture, tokenizer: Any) -> Any:
    """The config of a decoder of this shape, with an embedding for each of the tokenizer's tokens."""
    common: dict[str, Any] = {
        "num_hidden_layers": shape.blocks,
        "hidden_size": shape.width,
        "num_attention_heads": shape.heads,
        "max_position_embeddings": shape.context,
        "vocab_size": len(tokenizer),
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    if shape.positions == "rotary":
        return GPTNeoXConfig(
            intermediate_size=4 * shape.width, use_parallel_residual=False, **common
        )
    no_dropout: dict[str, Any] = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    return GPT2Config(activation_function="gelu", tie_word_embeddings=False, **no_dropout, **common)
