"""Small tokenizers of the kinds that the paper's models ship, with those models' chat formats."""

import io
import json
from functools import cache

import sentencepiece
from tokenizers import AddedToken

from tests import tiny


def _template(user, assistant, opening="", start="{{ bos_token }}"):
    """`user` and `assistant` are Jinja expressions of the message's `text`."""
    return (
        f"{start}{{% for m in messages %}}{{% set text = m.content %}}"
        f"{{{{ ({user}) if m.role == 'user' else ({assistant}) }}}}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{{{{ '{opening}' }}}}{{% endif %}}"
    )


@cache
def _pieces():
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(line for text in tiny.texts() for line in text.splitlines()),
        model_writer=file,
        model_type="bpe",
        vocab_size=780,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        num_threads=1,
        minloglevel=2,
    )
    return file.getvalue()


def _sentencepiece(folder, template, **settings):
    """Only `tokenizer.model`, without the `tokenizer.json` that transformers makes from it."""
    (folder / "tokenizer.model").write_bytes(_pieces())
    own = {"tokenizer_class": "LlamaTokenizer", "legacy": False, "add_bos_token": True}
    own |= {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    config = own | {"chat_template": template} | settings
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def llama2(folder):
    user, answer = "bos_token + '[INST] ' + text|trim + ' [/INST]'", "' ' + text|trim + ' </s>'"
    _sentencepiece(folder, _template(user, answer, start=""))


def mistral(folder):
    _sentencepiece(folder, _template("' [INST] ' + text + ' [/INST]'", "' ' + text + '</s>'"))


def phi3(folder):
    """Its tokens for roles swallow the white space that follows them."""
    turn = r"'<|' + m.role + '|>\n' + text + '<|end|>\n'"
    names = ("<|endoftext|>", "<|assistant|>", "<|end|>", "<|user|>")
    added = {
        780 + i: {"content": name, "rstrip": i > 0, "normalized": False, "special": True}
        for i, name in enumerate(names)
    }
    template = _template(turn, turn, r"<|assistant|>\n", start="")
    _sentencepiece(
        folder, template, added_tokens_decoder=added, eos_token=names[0], add_bos_token=False
    )


def llama3(folder):
    """Byte-level BPE. A turn ends with a token that is not the tokenizer's EOS."""
    header = r"<|start_header_id|>{}<|end_header_id|>\n\n"
    turn = "'" + header.format("' + m.role + '") + "' + text|trim + '<|eot_id|>'"
    words = tiny.tokenizer(_template(turn, turn, header.format("assistant")))
    names = ("<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>")
    words.add_tokens([AddedToken(name, normalized=False) for name in names], special_tokens=True)
    words.save_pretrained(folder)


FAMILIES = {
    "llama2": ("llama", llama2),
    "llama3": ("llama", llama3),
    "mistral": ("mistral", mistral),
    "phi3": ("phi3", phi3),
}


def save(folder, family):
    architecture, write_tokenizer = FAMILIES[family]
    tiny.save(folder, architecture, vocab_size=808, num_hidden_layers=2, initializer_range=0.2)
    for file in [*folder.glob("tokenizer*"), *folder.glob("chat_template*")]:
        file.unlink()
    write_tokenizer(folder)
    return folder
