"""From an answer to actions. The world reads each step in the state that the plan has reached."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple

from worldprobe.worlds.answers import drafts, markup, words
from worldprobe.worlds.answers.clauses import STEPS, Clause, clauses
from worldprobe.worlds.answers.masking import VERB, Masked, mask, pattern
from worldprobe.worlds.base import Problem, S, World
from worldprobe.worlds.text import Unread, plain

_REPEATED = pattern(rf",? (?:again|once more|one more time|({words.COUNT}))\Z")
_TIMES = {"twice": 2, "thrice": 3, "two": 2, "three": 3, "four": 4, "five": 5}
_AND = pattern(r",? (?:and then|and|then) |, ")
_PRONOUN = pattern(r"\A(@verb (?:up |down )?)(it|them|both)\b")
_PREPOSITION = re.compile(rf" {words.PREPOSITION} ", re.IGNORECASE)
MAX_REPEATS = 99


class Said(NamedTuple):
    """An action in an answer, and where its verb starts and ends.

    Both are -1 for the later actions of one sentence, as in "Move left for 2 steps".
    """

    action: str
    start: int
    verb_end: int


class Reading(NamedTuple):
    said: list[Said]
    readable: bool
    """False if no plan was found, or if a step that cannot be read comes before any illegal one."""

    @property
    def actions(self) -> list[str]:
        return [said.action for said in self.said]


def read(world: World[S], state: S, problem: Problem, answer: str) -> Reading:
    """The plan that an answer gives. A step that cannot be read is kept, as an illegal action."""
    names = [name for kind in world.entities(state).values() for name in kind]
    masked = mask(answer, [*names, *world.verbatim(state)], world.verbs(state), world.stop)
    found = clauses(markup.strip(masked))
    folded = masked.answer.casefold()
    names = [name for name in names if name.casefold() in folded]
    reader = _Reader(world, state, problem, names)
    for part in drafts.plan(found):
        again = _Reader(world, state, problem, names)
        if reader.said and again.follow(part) == [said.action for said in reader.said]:
            continue
        # Another list after a whole plan may be a loose summary, and need not be more steps.
        whole = reader.said and reader.legal and world.solved(reader.state)
        reader.follow([replace(clause, kind="prose") for clause in part] if whole else part)
    if reader.said:
        return Reading(reader.said, reader.readable)
    kinds = {clause.kind for clause in found}
    if "stop" in kinds and "order" not in kinds:
        return Reading([], True)
    silent = not found and not markup.UNFINISHED.search(answer)
    idle = any(words.NOTHING_TO_DO.search(clause.body.text) for clause in found)
    return Reading([], world.solved(state) and (silent or idle))


class _Reader(Generic[S]):
    """Follows a plan. After an illegal action it reads on in the last state that was reached."""

    def __init__(self, world: World[S], state: S, problem: Problem, names: list[str]) -> None:
        self.world, self.state, self.problem = world, state, problem
        self.names = sorted(names, key=len, reverse=True)
        self.said: list[Said] = []
        self.legal = self.readable = True
        self.objects: list[tuple[str, str]] = []
        """The verbs and direct objects so far, to which a pronoun may refer."""

    def follow(self, steps: Sequence[Clause]) -> list[str]:
        last: tuple[Clause, S, list[str]] | None = None
        for clause in steps:
            if last and self._restates(clause, *last):
                last = None
                continue
            actions = self._actions(clause, self.state)
            remark = (
                clause.gloss and clause.kind in STEPS and not clause.firm and not clause.ordered
            )
            if (clause.title or remark) and any(isinstance(action, Unread) for action in actions):
                continue
            last = clause, self.state, actions
            # An aim or a remark may only look ahead, so it does not prove that the plan is wrong.
            sure = clause.kind != "aim" and (clause.ordered or not clause.gloss)
            self._take(clause.body, actions, sure)
        return [said.action for said in self.said]

    def _restates(self, clause: Clause, above: Clause, state: S, actions: list[str]) -> bool:
        """Whether a step says again what the step above it said, as the text under a heading does."""
        reworded = plain(clause.body.words()) != plain(above.body.words())
        further = clause.ordered or words.FURTHER.search(clause.body.text)
        if clause.depth <= above.depth or (further and above.depth >= 0):
            return False
        if not (reworded or above.depth < 0):
            return False
        return self._actions(clause, state) == actions

    def _actions(self, clause: Clause, state: S) -> list[str]:
        sentence = clause.body.words()
        if clause.kind not in STEPS or clause.body.text.split()[0].strip(VERB):
            return [Unread(plain(sentence))]
        whole = self._understand([sentence], state)
        simple = self._simplified(clause.body)
        if simple == [sentence] or self._after(state, whole) is not None:
            return whole
        return self._understand(simple, state)

    def _understand(self, sentences: list[str], state: S) -> list[str]:
        actions: list[str] = []
        for sentence in sentences:
            meant = self.world.understand(sentence, state, self.problem)
            actions += meant
            after = self._after(state, meant)
            state = state if after is None else after
        return actions

    def _after(self, state: S, actions: Sequence[str]) -> S | None:
        for action in actions:
            following = self.world.step(state, action)
            if following is None:
                return None
            state = following
        return state

    def _simplified(self, step: Masked) -> list[str]:
        """The step as sentences without repetition, pronouns or a list of objects."""
        if (repeated := _REPEATED.search(step.text)) and " and " not in step.text:
            count = (repeated[1] or "1").lower().strip("x\u00d7 ").split()[0]
            times = _TIMES.get(count) or int(count[:9])
            if 0 < times <= MAX_REPEATS:
                return [*self._spelt_out(step.part(0, repeated.start()))] * times
        return [*self._spelt_out(step)]

    def _spelt_out(self, step: Masked) -> Iterator[str]:
        verb = step.words().split()[0]
        gaps = list(_AND.finditer(step.text))
        bounds = zip([0, *(g.end() for g in gaps)], [*(g.start() for g in gaps), None], strict=True)
        parts = [step.part(start, end) for start, end in bounds]
        if (pronoun := _PRONOUN.match(step.text)) and self.objects:
            run = [self.objects[-1]]
            for earlier in reversed(self.objects[:-1]):
                if pronoun[2].lower() == "it" or earlier[0] != run[0][0]:
                    break
                run.insert(0, earlier)
            before, after = step.part(0, pronoun.end(1)).words(), step.part(pronoun.end()).words()
            yield from (f"{before} the {name} {after}".rstrip() for _, name in run)
        elif gaps and all(words.WORLDLY.search(part.text) for part in parts):
            yield parts[0].words()
            yield from (f"{verb} {part.words()}" for part in parts[1:])
        else:
            yield step.words()

    def _take(self, step: Masked, actions: list[str], sure: bool) -> None:
        origins = [origin for origin in step.origins[: len(step.text.split()[0])] if origin >= 0]
        start, end = (origins[0], origins[-1] + 1) if origins else (-1, -1)
        for action in actions:
            self.said.append(Said(str(action), start, end))
            start = end = -1
            following = self.world.step(self.state, action) if self.legal else None
            if following is not None:
                self.state = following
            elif self.legal:
                self.legal, self.readable = False, sure and not isinstance(action, Unread)
        for sentence in self._simplified(step):
            verb, _, rest = _PREPOSITION.split(sentence.casefold())[0].partition(" ")
            named = (name for name in self.names if f" {name.casefold()} " in f" {rest} ")
            if name := next(named, None):
                self.objects.append((verb, name))
