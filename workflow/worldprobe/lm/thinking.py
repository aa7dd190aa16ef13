"""How a model is led to reason before it answers, and how its trace ends.

A chat template that knows of reasoning is asked where a trace goes. Any other model gets a plain
instruction. Either way the prompt opens the trace, so all that the model writes is reasoning until
it writes the closing words.
"""

from dataclasses import dataclass
from typing import Any, Literal

from worldprobe.lm.templates import (
    ANSWER,
    PROBLEM,
    as_messages,
    before_answer,
    render,
    render_messages,
)

REQUEST = '\n\nThink step by step, then write "Answer:" and your answer.\n'
OPENER, CLOSER = "Reasoning:", "\nAnswer:"
"""The plain instruction ends the user's turn, and these words stand round the trace."""
_TRACE = "@@trace@@"
_FIELDS = ("reasoning_content", "reasoning", "thinking")
"""The names under which templates look for the trace of a message."""
_THINK, _END_THINK = "<think>", "</think>"


@dataclass(frozen=True)
class Thinking:
    """One tokenizer's way to put a trace before the answer."""

    tokenizer: Any
    way: Literal["template", "instruction"]
    closer: str
    """The text between the trace and the answer."""

    @classmethod
    def of(cls, tokenizer: Any) -> "Thinking":
        """The template's own way, if it has one."""
        if not tokenizer.chat_template:
            return cls(tokenizer, "instruction", CLOSER)
        after = _with_trace(tokenizer, [PROBLEM]).partition(_TRACE)[2]
        if ANSWER in after:
            return cls(tokenizer, "template", after.partition(ANSWER)[0])
        # Some templates drop the traces of finished turns, and show the tags only in their source.
        opening = render(tokenizer, [PROBLEM], thinking=True)
        if _END_THINK in tokenizer.get_chat_template() or _opens_a_trace(opening):
            return cls(tokenizer, "template", f"\n{_END_THINK}\n\n")
        return cls(tokenizer, "instruction", CLOSER)

    def before_trace(self, turns: list[str]) -> str:
        """All that comes before the trace that follows the last of these turns."""
        if self.way == "instruction":
            return before_answer(self.tokenizer, [*turns[:-1], turns[-1] + REQUEST]) + OPENER
        opening = render(self.tokenizer, turns, thinking=True)
        finished, found, _ = _with_trace(self.tokenizer, turns).rpartition(_TRACE)
        if _opens_a_trace(opening):
            return opening
        return finished if found else f"{opening}{_THINK}\n"

    def demonstration(self, problem: str, trace: str, answer: str) -> tuple[str, str]:
        """The two turns of a solved problem. Templates keep no trace but the last turn's."""
        if self.way == "template" or not trace:
            return problem, answer
        return problem + REQUEST, f"{OPENER}{trace}{CLOSER}{answer}"

    @property
    def is_default(self) -> bool:
        """Whether the model reasons where nobody says whether it should."""
        if self.way == "instruction":
            return False
        unset, on, off = (
            render(self.tokenizer, [PROBLEM], switch) for switch in (None, True, False)
        )
        if on != off:
            return unset != off
        # Without a switch, the opening starts a trace or stops short of the answer's own channel.
        direct = before_answer(self.tokenizer, [PROBLEM]).rpartition(PROBLEM)[2]
        return _opens_a_trace(unset) or not (unset.endswith(direct) or _THINK in direct)


def _opens_a_trace(text: str) -> bool:
    return text.rstrip().endswith(_THINK)


def _with_trace(tokenizer: Any, turns: list[str]) -> str:
    """The finished conversation, in which the model's last message has a trace."""
    *earlier, last = as_messages([*turns, ANSWER])
    reasoned = last | dict.fromkeys(_FIELDS, _TRACE)
    return render_messages(tokenizer, [*earlier, reasoned], thinking=True)
