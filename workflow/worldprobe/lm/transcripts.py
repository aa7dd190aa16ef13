"""The text that a model reads for a recording, and where each recorded message lies in it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from worldprobe.errors import InputError
from worldprobe.formats.examples import Mark, Message
from worldprobe.lm.templates import render_messages

_CONTENT = re.compile(r"@@content (\d+)@@")


class _Place(NamedTuple):
    start: int
    end: int
    trimmed: int
    """The spaces that the template removed from the message's start."""


class Transcript(NamedTuple):
    """A recording as one text."""

    text: str
    places: list[_Place]
    is_templated: bool
    """A chat template writes its own special tokens, so the tokenizer must add none."""

    def character(self, mark: Mark) -> int:
        """How many characters of the whole text come before a mark."""
        start, end, trimmed = self.places[mark.message]
        return min(start + max(mark.at - trimmed, 0), end)


def transcript(tokenizer: Any, messages: Sequence[Message]) -> Transcript:
    """Plain text stays as it is. Without a chat template, each message gets a line to itself.

    The template is also applied to placeholders, which shows what it puts around each message. To
    search for a message such as "user" would find the template's own words.
    """
    blanks = [Message(role, f"@@content {i}@@") for i, (role, _) in enumerate(messages)]
    is_templated = bool(tokenizer.chat_template and messages[0].role)
    text, outline = (
        render_messages(tokenizer, [m._asdict() for m in own])
        if is_templated
        else "\n".join(m.content for m in own)
        for own in (messages, blanks)
    )
    pieces = _CONTENT.split(outline)
    if pieces[1::2] != list(map(str, range(len(messages)))):
        raise InputError("the chat template drops or reorders messages; set `chat_template`")
    places, start = [], len(pieces[0])
    for i, ((_, content), after) in enumerate(zip(messages, pieces[2::2], strict=True)):
        forms = (content, content.lstrip(), content.rstrip(), content.strip())
        kept = next((form for form in forms if text.startswith(form + after, start)), None)
        if kept is None:
            raise InputError(
                f"the chat template rewrites message {i}, so its marks cannot be placed; record "
                "the conversation as `text`, or set `chat_template`"
            )
        places.append(_Place(start, start + len(kept), content.find(kept)))
        start += len(kept + after)
    return Transcript(text, places, is_templated)
