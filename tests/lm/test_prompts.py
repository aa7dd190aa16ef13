import pytest

from tests import tiny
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


def test_a_template_that_fails_is_refused():
    with pytest.raises(InputError, match="set `chat_template`"):
        Prompter(tiny.tokenizer("{{ raise_exception('no') }}"), "")
