import pytest
from tokenizers.normalizers import Lowercase
from transformers import AutoTokenizer

from tests import families, tiny
from worldprobe.errors import InputError
from worldprobe.formats.episodes import read_episodes
from worldprobe.lm.prompts import Prompter

TEMPLATES = {
    "rejects system": "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    + tiny.TEMPLATE,
    "drops system": tiny.TEMPLATE.replace("in messages", "in messages if m.role != 'system'"),
    "thinks": tiny.TEMPLATE
    + "{% if add_generation_prompt and enable_thinking is not false %}<think>{% endif %}",
    "dated": tiny.TEMPLATE.replace("{% for", "Today is {{ strftime_now('%d %b %Y') }}.{% for"),
    "none": None,
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_templates(name, splits):
    tokenizer, (episode, *demonstrations) = (
        tiny.tokenizer(TEMPLATES[name]),
        read_episodes(splits["test"])[:3],
    )
    [encoded] = Prompter(tokenizer, "Mind the gap.", demonstrations).encode([episode])
    text = tokenizer.decode(encoded.prompt)
    assert text.count("Mind the gap.") == 1
    assert all(d.prompt in text and d.answer in text for d in demonstrations)
    assert [i for i, token in enumerate(encoded.prompt) if token == tokenizer.bos_token_id] == [0]
    assert "<think>" not in text
    assert ("Today is 01 Jan 2024." in text) == (name == "dated")
    end = "</s>" if name == "none" else "<end>"
    whole = tokenizer.encode(text + episode.answer + end, add_special_tokens=False)
    assert whole == encoded.prompt + encoded.answer


REASONING = {
    "always opens": ("<assistant><think>\n", "", "<assistant>"),
    "keeps an empty block": (
        "<assistant><think>\n",
        "<think>\n\n</think>\n\n",
        "<assistant><think>\n\n</think>\n\n",
    ),
    "wants a channel": ("<assistant>", "<channel>final:", "<assistant><channel>final:"),
    "closes it on request": (
        "<assistant>{% if not enable_thinking %}<think></think>{% endif %}",
        "",
        "<assistant><think></think>",
    ),
}


@pytest.mark.parametrize("name", REASONING)
def test_the_answer_comes_where_a_reasoning_template_puts_it(name, splits):
    opening, in_turn, expected = REASONING[name]
    template = tiny.TEMPLATE.replace("<assistant>", opening).replace(
        "{{ m.content }}", f"{{% if m.role != 'user' %}}{in_turn}{{% endif %}}{{{{ m.content }}}}"
    )
    prompter, episode = Prompter(tiny.tokenizer(template), ""), read_episodes(splits["test"])[0]
    prompter.require_faithful(episode)
    [encoded] = prompter.encode([episode])
    assert prompter.tokenizer.decode(encoded.prompt).endswith(f"<end>{expected}")
    assert prompter.tokenizer.decode(encoded.answer) == f"{episode.answer}<end>"


def test_without_a_template_sentencepiece_adds_no_space_before_the_answer(tmp_path, splits):
    families.mistral(tmp_path)
    words, episode = AutoTokenizer.from_pretrained(tmp_path), read_episodes(splits["test"])[0]
    words.chat_template = None
    [encoded] = Prompter(words, "").encode([episode])
    text = words.decode(encoded.prompt + encoded.answer, skip_special_tokens=True)
    assert text == f"{episode.prompt}\n{episode.answer}"


def test_a_template_or_a_tokenizer_that_changes_the_text_is_refused(splits):
    episode = read_episodes(splits["test"])[0]
    cutting = tiny.tokenizer(tiny.TEMPLATE.replace("m.content", "m.content[:40]"))
    with pytest.raises(InputError, match="drops or rewrites messages; set `chat_template`"):
        Prompter(cutting, "").require_faithful(episode)
    lowering = tiny.tokenizer()
    lowering.backend_tokenizer.normalizer = Lowercase()
    with pytest.raises(InputError, match=r"does not give back the text.*set `tokenizer`"):
        Prompter(lowering, "").require_faithful(episode)


def test_a_template_that_fails_is_refused():
    with pytest.raises(InputError, match="set `chat_template`"):
        Prompter(tiny.tokenizer("{{ raise_exception('no') }}"), "")
