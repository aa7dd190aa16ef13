"""The text that a chat template puts round a problem and its answer."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from jinja2 import TemplateError

from worldprobe.errors import InputError

PROBLEM, ANSWER = "@@problem@@", "@@answer@@"
_SWITCHES = ("enable_thinking", "thinking")
"""The names under which templates take the switch for reasoning."""
_NOW = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_TODAY = date(2024, 1, 1)
"""What a template is told the date is, so that a prompt is the same on every day."""


@dataclass(frozen=True)
class Frame:
    """A conversation is `head`, the problem, `tail`, `lead`, the answer, `closing`, `end_token`."""

    head: str
    tail: str
    lead: str
    """The spaces before the answer, which tokenizers join to its first word."""
    closing: str
    end_token: int | None
    trims: bool
    """Whether the template removes the white space that ends a problem."""


def as_messages(turns: Sequence[str]) -> list[dict[str, str]]:
    """The user's and the model's turns in order, as a chat template takes them."""
    return [{"role": ("user", "assistant")[i % 2], "content": turn} for i, turn in enumerate(turns)]


def render(tokenizer: Any, turns: list[str], thinking: bool | None = False) -> str:
    """The user's and the model's turns in order. After a user's turn, the model's is opened.

    Without a template they are plain text, in which an answer continues its prompt as it stands.
    """
    if not tokenizer.chat_template:
        return "".join(turn + ("\n\n" if i % 2 else "") for i, turn in enumerate(turns))
    return render_messages(tokenizer, as_messages(turns), len(turns) % 2 == 1, thinking)


def render_messages(
    tokenizer: Any,
    messages: Sequence[Mapping[str, str]],
    opens_answer: bool = False,
    thinking: bool | None = False,
) -> str:
    """A conversation in the tokenizer's chat template. With `thinking=None`, its switch is left alone."""
    template = _NOW.sub(lambda m: repr(_TODAY.strftime(m[2])), tokenizer.get_chat_template())
    try:
        text: str = tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=opens_answer,
            chat_template=template,
            **({} if thinking is None else dict.fromkeys(_SWITCHES, thinking)),
        )
    except (TemplateError, TypeError) as error:
        raise InputError(f"the chat template fails ({error}); set `chat_template`") from None
    return text


def before_answer(tokenizer: Any, turns: list[str]) -> str:
    """All that comes before the answer to the last of these turns.

    A template's opening of the model's turn may lead into reasoning, or stop short of a channel,
    so the answer's place is taken from the finished conversation. The exception is an opening that
    goes further in order to turn thinking off.
    """
    opening = render(tokenizer, turns)
    finished, found, _ = render(tokenizer, [*turns, ANSWER]).rpartition(ANSWER)
    if not found or turns[-1].strip() not in finished:  # the template writes prompts only
        return opening
    if opening.startswith(finished) and opening != render(tokenizer, turns, thinking=True):
        return opening
    return finished


def _ending(tokenizer: Any) -> tuple[str, int | None]:
    """The token that ends the model's turn, and the text between the answer and that token."""
    after = render(tokenizer, [PROBLEM, ANSWER]).partition(ANSWER)[2]
    added = tokenizer.added_tokens_decoder
    found = tokenizer(after, add_special_tokens=False, return_offsets_mapping=True)
    for token, (start, _) in zip(found["input_ids"], found["offset_mapping"], strict=True):
        if token in added and added[token].content.strip():
            return after[:start], token
    return "", tokenizer.eos_token_id


def frame(tokenizer: Any, turns: list[str], before: Callable[[list[str]], str]) -> Frame:
    """The last turn must end with `PROBLEM`. `before` gives all that precedes the model's writing."""
    text = before(turns)
    head, found, rest = text.rpartition(PROBLEM)
    if not found:
        raise InputError("the chat template drops the user's message; set `chat_template`")
    tail = rest.rstrip(" ")
    trims = before([*turns[:-1], turns[-1] + "\n"]) == text
    return Frame(head, tail, rest[len(tail) :], *_ending(tokenizer), trims)
