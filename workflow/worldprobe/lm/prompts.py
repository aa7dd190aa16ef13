"""From an episode to token ids. Training, decoding and dumps all take theirs from here."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import Any
from unicodedata import normalize

from transformers import AutoTokenizer

from worldprobe.errors import InputError, under
from worldprobe.formats.episodes import Episode, read_episodes
from worldprobe.formats.examples import ANSWER, Mark
from worldprobe.formats.models import read_record
from worldprobe.formats.subject import Subject
from worldprobe.lm.loading.hub import locate
from worldprobe.lm.templates import PROBLEM, before_answer, frame
from worldprobe.lm.thinking import Thinking
from worldprobe.lm.transcripts import transcript

_TOGETHER = 256
"""Episodes that are tokenised in one call, whose result takes far more memory than the ids."""
_BROKEN = "\N{REPLACEMENT CHARACTER}"


@dataclass(frozen=True)
class Encoded:
    """The tokens of a conversation. Those of the prompt never depend on the answer."""

    prompt: list[int]
    answer: list[int]
    """All that the model writes, which starts with its trace if it reasons."""
    prompt_ends: list[int]
    """The character at which each token ends, counted from the start of the problem's text."""
    answer_ends: list[int]
    """The same from the start of the answer proper, so no token of a trace ends after 0."""
    marked: dict[int, int] = field(default_factory=dict)
    """The token that is probed at each step of the episode."""
    reasoned: dict[int, int] = field(default_factory=dict)
    """The token that is probed at each of the episode's `trace_marks`."""

    @property
    def trace_length(self) -> int:
        """How many tokens of `answer` come before the answer proper."""
        return bisect_right(self.answer_ends, 0)

    def before(self, character: int) -> int:
        """The last token before the one that holds this character of the answer."""
        return len(self.prompt) + bisect_right(self.answer_ends, character) - 1

    def at(self, mark: Mark) -> int:
        """The last token that ends by a mark in the prompt or in the answer."""
        if mark.message == ANSWER:
            return self.before(mark.at)
        return bisect_right(self.prompt_ends, mark.at) - 1

    def covering(self, start: int, end: int) -> range:
        """The tokens that hold these characters of the problem."""
        ends = self.prompt_ends
        return range(bisect_right(ends, start), bisect_right(ends, end - 1) + 1)


class Prompter:
    """Wraps problems in the instruction, the demonstrations and the chat template.

    With `thinking`, each prompt opens a trace, and the answer follows that trace.
    """

    def __init__(
        self,
        tokenizer: Any,
        instruction: str,
        demonstrations: Sequence[Episode] = (),
        context: int | None = None,
        vocabulary: int | None = None,
        thinking: Thinking | None = None,
    ) -> None:
        self.tokenizer, self.context, self.vocabulary = tokenizer, context, vocabulary
        self.thinking = thinking
        self._before = thinking.before_trace if thinking else partial(before_answer, tokenizer)
        self.turns = [text for solved in demonstrations for text in self._demonstration(solved)]
        self.turns.append(PROBLEM)
        # The instruction opens the first user turn, since many templates have no system role.
        self.turns[0] = f"{instruction}\n\n{self.turns[0]}".lstrip()
        self.frame = frame(tokenizer, self.turns, self._before)
        self.head, self.tail, self.end_token = (
            self.frame.head,
            self.frame.tail,
            self.frame.end_token,
        )

    def problem(self, episode: Episode) -> str:
        """The user's turn. In plain text it ends with the task's own separator."""
        return episode.prompt + ("" if self.tokenizer.chat_template else episode.separator)

    def _demonstration(self, episode: Episode) -> tuple[str, str]:
        if self.thinking:
            return self.thinking.demonstration(self.problem(episode), episode.trace, episode.answer)
        return self.problem(episode), episode.answer

    def _text(self, problem: str) -> str:
        return self.head + (problem.rstrip() if self.frame.trims else problem) + self.tail

    def tokenize(self, texts: list[str], opens: bool = True) -> list[tuple[list[int], list[int]]]:
        """The ids of each text, and the character at which each token ends."""
        found = self.tokenizer(
            texts,
            add_special_tokens=opens and not self.tokenizer.chat_template,  # it writes its own BOS
            return_offsets_mapping=True,
        )
        tokens = []
        for ids, offsets in zip(found["input_ids"], found["offset_mapping"], strict=True):
            ends = [end for _, end in offsets]
            while opens and ends and ends[-1] == 0:  # some tokenizers append an end token
                ends.pop()
            tokens.append((ids[: len(ends)], ends) if ends or not opens else self._opening())
        return tokens

    def _opening(self) -> tuple[list[int], list[int]]:
        """An empty text is one token, from which a model can predict the first word."""
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return [token], [0]
        raise InputError("the tokenizer has no token that opens an empty text; set `tokenizer`")

    def encode_texts(self, pairs: Sequence[tuple[str, str]]) -> list[Encoded]:
        """Each pair is a problem and its answer.

        The answer is tokenised after its prompt, since on its own SentencePiece would give it a
        leading space.
        """
        lead, closing = self.frame.lead, self.frame.closing
        texts = [self._text(problem) for problem, _ in pairs]
        answers = [lead + answer + closing for _, answer in pairs]
        wholes = self.tokenize([text + answer for text, answer in zip(texts, answers, strict=True)])
        encoded = []
        for i, (prompt, prompt_ends) in enumerate(self.tokenize(texts)):
            (ids, ends), cut, start = wholes[i], len(prompt), len(texts[i])
            if ids[:cut] != prompt:  # a token spans both, and a model could not have written it
                [(ids, ends)], cut, start = self.tokenize([answers[i]], opens=False), 0, 0
            encoded.append(
                Encoded(
                    prompt=prompt,
                    answer=ids[cut:] + ([] if self.end_token is None else [self.end_token]),
                    prompt_ends=[end - len(self.head) for end in prompt_ends],
                    answer_ends=[end - start - len(lead) for end in ends[cut:]],
                )
            )
        return encoded

    def _encode_recording(self, episode: Episode) -> Encoded:
        """Its `answer` is what training learns: all from the first reply on, or else all it can."""
        tokenizer, recorded = self.tokenizer, transcript(self.tokenizer, episode.messages)
        opened = tokenizer.bos_token and recorded.text.startswith(tokenizer.bos_token)
        found = tokenizer(
            recorded.text,
            add_special_tokens=not (recorded.is_templated or opened),
            return_offsets_mapping=True,
            verbose=False,
        )
        ends = [end for _, end in found["offset_mapping"]]
        while ends and ends[-1] == 0:  # some tokenizers append an end token to every text
            ends.pop()
        ids = found["input_ids"][: len(ends)]
        if self.context and len(ids) > self.context:
            raise InputError(
                f"the text takes {len(ids)} tokens, and the model's context holds {self.context}; "
                "shorten it, or choose another model"
            )
        marked = {
            step: bisect_right(ends, recorded.character(mark)) - 1
            for step, mark in episode.positions.items()
        }
        for step in (step for step, token in marked.items() if token < 0):
            raise InputError(f"mark {step + 1}: no token ends by then; move it past the first word")
        if len(ids) == 1 and tokenizer.eos_token_id is not None:  # an answer needs a token too
            ids.append(tokenizer.eos_token_id)
        if len(ids) < 2:
            raise InputError("the text is too short for the model to read; remove it")
        roles = [message.role for message in episode.messages]
        reply = recorded.places[roles.index("assistant")].start if "assistant" in roles else 0
        cut = min(max(bisect_right(ends, reply), 1), len(ids) - 1)
        return Encoded(ids[:cut], ids[cut:], ends[:cut], ends[cut:], marked)

    def _encode_some(self, episodes: Sequence[Episode]) -> Iterator[Encoded]:
        if episodes[0].messages:
            for episode in episodes:
                with under(episode.episode):
                    yield self._encode_recording(episode)
            return
        written = [e.trace_tokens or e.answer_tokens for e in episodes]
        traces = [e.trace + self.thinking.closer if self.thinking else "" for e in episodes]
        pairs = [
            (self.problem(episode), "" if is_written else trace + episode.answer)
            for episode, trace, is_written in zip(episodes, traces, written, strict=True)
        ]
        found = zip(episodes, self.encode_texts(pairs), traces, written, strict=True)
        for episode, e, trace, is_written in found:
            if is_written:
                e = self._as_written(e, episode)
            elif trace:
                e = replace(e, answer_ends=[end - len(trace) for end in e.answer_ends])
            yield replace(e, marked={step: e.at(mark) for step, mark in episode.positions.items()})

    def _as_written(self, encoded: Encoded, episode: Episode) -> Encoded:
        """The model's own tokens follow the prompt. To tokenise their text could give others."""
        trace, answer = episode.trace_tokens, episode.answer_tokens
        ends = [self.characters(answer[: i + 1]) for i in range(len(answer))]

        def end_of(token: int) -> int:
            return self.characters(trace[: token + 1])

        last = len(encoded.prompt) - 1
        reasoned = {
            percent: last + (at and bisect_right(range(len(trace)), at, key=end_of))
            for percent, at in episode.trace_marks.items()
        }
        ends = [0] * len(trace) + ends
        return replace(encoded, answer=[*trace, *answer], answer_ends=ends, reasoned=reasoned)

    def characters(self, ids: Sequence[int]) -> int:
        """The length of the text of what a model wrote. A character counts once it has begun."""
        text = self.answer_text(ids)
        return len(text.rstrip(_BROKEN)) + text.endswith(_BROKEN)

    def encode(self, episodes: Sequence[Episode]) -> list[Encoded]:
        """The tokens of episodes of one task. Any that the model cannot take are refused."""
        starts = range(0, len(episodes), _TOGETHER)
        encoded = [e for i in starts for e in self._encode_some(episodes[i : i + _TOGETHER])]
        if encoded:
            self.require_fit(max(len(e.prompt) + len(e.answer) for e in encoded), "its answer")
            self._require_known(max(max(e.prompt + e.answer) for e in encoded))
        return encoded

    def answer_text(self, ids: Sequence[int]) -> str:
        """The text of what a model wrote."""
        text: str = self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
        return text.removeprefix(self.frame.lead)

    def require_faithful(self, episode: Episode) -> None:
        """The prompt must be what the template gives, and the tokens must give back the text."""
        if episode.messages:  # encoding a recording has checked its template
            return
        problem, answer = episode.prompt.strip(), episode.answer.strip()
        turns = [*self.turns[:-1], self.turns[-1].replace(PROBLEM, problem)]
        given = self._before(turns)
        kept = all(" ".join(turn.split()) in " ".join(given.split()) for turn in turns)
        if not kept or given != self._text(problem) + self.frame.lead:
            raise InputError("the chat template drops or rewrites messages; set `chat_template`")
        [encoded] = self.encode_texts([(self.problem(episode), episode.answer)])
        ids = encoded.prompt + encoded.answer
        decoded = self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
        for text in (problem, answer):
            if normalize("NFKC", text) not in normalize("NFKC", decoded):
                raise InputError(
                    f"the tokenizer does not give back the text of episode {episode.episode} "
                    f"({text!r:.60}); set `tokenizer`, or change the wording"
                )

    def _require_known(self, token: int) -> None:
        if self.vocabulary and token >= self.vocabulary:
            raise InputError(
                f"the tokenizer is larger than the model, which has no embedding for "
                f"{self.tokenizer.convert_ids_to_tokens(token)!r}; set `tokenizer`, or give the "
                "`adapter` that added the token"
            )

    def require_fit(self, tokens: int, rest: str) -> None:
        if self.context and tokens > self.context:
            raise InputError(
                f"a prompt with {rest} takes {tokens} tokens, and the model's context holds "
                f"{self.context}; lower `icl.demonstrations` or `plan.max_new_tokens`"
                f"{' or `plan.max_trace_tokens`' if self.thinking else ''}, or give the dataset "
                "`wording: short` or fewer objects"
            )


def load_tokenizer(subject: Subject) -> Any:
    record = read_record(subject.record)
    tokenizer = AutoTokenizer.from_pretrained(
        locate(record.tokenizer, weights=False), trust_remote_code=record.trust_remote_code
    )
    if subject.loading.chat_template is not None:
        tokenizer.chat_template = subject.loading.chat_template or None
    return tokenizer


def prompter_for(subject: Subject, episode: Episode) -> Prompter:
    """The prompter that shows the model episodes like this one, with their traces if they have any."""
    return load_prompter(subject, episode.instruction, episode.has_trace)


def load_prompter(subject: Subject, instruction: str, thinks: bool | None = False) -> Prompter:
    """With `thinks=None`, the model reasons if its chat template does so by default."""
    record, tokenizer = read_record(subject.record), load_tokenizer(subject)
    thinking = None if thinks is False else Thinking.of(tokenizer)
    if thinking and not (thinks or thinking.is_default):
        thinking = None
    demonstrations: list[Episode] = []
    if subject.icl and subject.demonstrations:
        pool = [e for e in read_episodes(subject.demonstrations) if not e.lesson]
        if subject.icl.demonstrations > len(pool):
            raise InputError(
                f"icl.demonstrations: the training split has only {len(pool)} episodes"
            )
        demonstrations = Random(subject.icl.seed).sample(pool, subject.icl.demonstrations)
    return Prompter(
        tokenizer, instruction, demonstrations, record.context, record.vocabulary, thinking
    )
