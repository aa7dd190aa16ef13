"""Playing a problem in any world: its history, a model's answer, and the verdict on that."""

from collections.abc import Iterable
from typing import NamedTuple

from worldprobe.errors import InputError
from worldprobe.worlds.base import Problem, S, World
from worldprobe.worlds.text import plain, sentences


class Said(NamedTuple):
    """An action in an answer, and where its verb starts and ends.

    Both are -1 for the later actions of one sentence, as in "Move left for 2 steps".
    """

    action: str
    start: int
    verb_end: int


class Verdict(NamedTuple):
    legal: bool
    success: bool
    optimal: bool
    legal_actions: int
    """How many actions come before the first illegal one."""
    readable: bool

    def failure(self, cut_off: bool) -> str:
        """Why the answer failed, or "" if it did not.

        An illegal action comes before the cut, since no further text could have mended it.
        """
        if self.success:
            return ""
        if self.readable and not self.legal:
            return "illegal action"
        if cut_off:
            return "cut off"
        return "goal not reached" if self.readable else "unreadable"


def walk(world: World[S], state: S, actions: Iterable[str]) -> list[S]:
    """The state, then the state after each action, up to the first illegal one."""
    states = [state]
    for action in actions:
        following = world.step(states[-1], action)
        if following is None:
            break
        states.append(following)
    return states


def current(world: World[S], problem: Problem) -> S:
    """The state after the problem's history."""
    history = problem.get("history", [])
    states = walk(world, world.start(problem), history)
    if len(states) <= len(history):
        raise InputError(f"history action {len(states)}, {history[len(states) - 1]!r}, is illegal")
    return states[-1]


def write_answer(world: World[S], plan: Iterable[str], short: bool) -> str:
    return " ".join([*(world.say(action, short) for action in plan), world.stop])


def parse(world: World[S], state: S, problem: Problem, answer: str) -> list[Said]:
    """The actions of an answer, up to the stop sentence. Other talk is passed over."""
    names = [name for kind in world.entities(state).values() for name in kind]
    verbs = set(world.verbs(state))
    said = []
    for start, sentence in sentences(answer, names, verbs):
        if plain(sentence) == plain(world.stop):
            break
        verb = sentence.split()[0]
        if verb.casefold() in verbs:
            for i, action in enumerate(world.understand(sentence, state, problem)):
                said.append(Said(action, -1, -1) if i else Said(action, start, start + len(verb)))
    return said


def judge(world: World[S], state: S, actions: list[str]) -> Verdict:
    states = walk(world, state, actions)
    readable = bool(actions) or world.solved(state)
    legal = readable and len(actions) == len(states) - 1
    success = legal and world.solved(states[-1])
    optimal = success and len(actions) == len(world.plan(state))
    return Verdict(legal, success, optimal, len(states) - 1, readable)
