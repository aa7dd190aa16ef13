"""From an episode to token ids. Training, decoding and dumps all take theirs from here."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from random import Random
from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer

from worldprobe.errors import InputError
from worldprobe.formats.episodes import Episode, read_episodes
from worldprobe.formats.models import read_record
from worldprobe.formats.subject import Subject
from worldprobe.lm.hub import locate

_PROBLEM, _ANSWER = "@@problem@@", "@@answer@@"
_NOW = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_TODAY = date(2024, 1, 1)
"""What a template is told the date is, so that a prompt is the same on every day."""


@dataclass(frozen=True)
class Encoded:
    """Prompt and answer are tokenised apart, so the prompt is always a prefix of the example."""

    prompt: list[int]
    answer: list[int]
    prompt_ends: list[int]
    """The character at which each token ends, counted from the start of the problem's text."""
    answer_ends: list[int]

    def before(self, character: int) -> int:
        """The last token before the one that holds this character of the answer."""
        return len(self.prompt) + bisect_right(self.answer_ends, character) - 1

    def covering(self, start: int, end: int) -> range:
        """The tokens that hold these characters of the problem."""
        ends = self.prompt_ends
        return range(bisect_right(ends, start), bisect_right(ends, end - 1) + 1)


class Prompter:
    """Wraps problems in the instruction, the demonstrations and the chat template."""

    def __init__(
        self,
        tokenizer: Any,
        instruction: str,
        demonstrations: Sequence[Episode] = (),
        context: int | None = None,
    ) -> None:
        self.tokenizer, self.context = tokenizer, context
        turns = [text for d in demonstrations for text in (d.prompt, d.answer)] + [_PROBLEM]
        # The instruction opens the first user turn, since many templates have no system role.
        turns[0] = f"{instruction}\n\n{turns[0]}".lstrip()
        self.end_token: int | None = tokenizer.eos_token_id
        if tokenizer.chat_template:
            text = self._chat(turns, generation=True)
            closing = self._chat([_PROBLEM, _ANSWER], generation=False).partition(_ANSWER)[2]
            added = tokenizer.added_tokens_decoder
            ids = tokenizer.encode(closing, add_special_tokens=False)
            ends = (i for i in ids if i in added and added[i].content.strip())
            self.end_token = next(ends, self.end_token)
        else:
            text = "".join(turn + ("\n\n" if i % 2 else "\n") for i, turn in enumerate(turns))
        self.head, found, self.tail = text.rpartition(_PROBLEM)
        if not found:
            raise InputError("the chat template drops the user's message; set `chat_template`")

    def _chat(self, turns: list[str], generation: bool) -> str:
        template = _NOW.sub(
            lambda m: repr(_TODAY.strftime(m[2])), self.tokenizer.get_chat_template()
        )
        try:
            text: str = self.tokenizer.apply_chat_template(
                [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(turns)],
                tokenize=False,
                add_generation_prompt=generation,
                enable_thinking=False,
                chat_template=template,
            )
        except TemplateError as error:
            raise InputError(f"the chat template fails ({error}); set `chat_template`") from None
        return text

    def encode(self, episodes: Sequence[Episode]) -> list[Encoded]:
        if not episodes:
            return []
        prompts = self.tokenizer(
            [self.head + episode.prompt + self.tail for episode in episodes],
            add_special_tokens=not self.tokenizer.chat_template,  # a template writes its own BOS
            return_offsets_mapping=True,
        )
        answers = self.tokenizer(
            [episode.answer for episode in episodes],
            add_special_tokens=False,
            return_offsets_mapping=True,
        )
        closing = [] if self.end_token is None else [self.end_token]
        encoded = []
        for i in range(len(episodes)):
            ids, ends = prompts["input_ids"][i], [end for _, end in prompts["offset_mapping"][i]]
            while ends[-1] == 0:  # some tokenizers append an end token to every text
                ids, ends = ids[:-1], ends[:-1]
            encoded.append(
                Encoded(
                    prompt=ids,
                    answer=answers["input_ids"][i] + closing,
                    prompt_ends=[end - len(self.head) for end in ends],
                    answer_ends=[end for _, end in answers["offset_mapping"][i]],
                )
            )
        self.require_fit(max(len(e.prompt) + len(e.answer) for e in encoded), "its answer")
        return encoded

    def require_fit(self, tokens: int, rest: str) -> None:
        if self.context and tokens > self.context:
            raise InputError(
                f"a prompt with {rest} takes {tokens} tokens, and the model's context holds "
                f"{self.context}; lower `icl.demonstrations` or `plan.max_new_tokens`, or give "
                "the dataset `wording: short` or fewer objects"
            )


def load_prompter(subject: Subject, instruction: str) -> Prompter:
    record = read_record(subject.record)
    tokenizer = AutoTokenizer.from_pretrained(
        locate(record.tokenizer, weights=False), trust_remote_code=record.trust_remote_code
    )
    if subject.loading.chat_template is not None:
        tokenizer.chat_template = subject.loading.chat_template or None
    demonstrations: list[Episode] = []
    if subject.icl and subject.demonstrations:
        pool = read_episodes(subject.demonstrations)
        if subject.icl.demonstrations > len(pool):
            raise InputError(
                f"icl.demonstrations: the training split has only {len(pool)} episodes"
            )
        demonstrations = Random(subject.icl.seed).sample(pool, subject.icl.demonstrations)
    return Prompter(tokenizer, instruction, demonstrations, record.context)
