"""The text of each world. The sentence frames are the paper's (Table 3, Figure 2, Table 12)."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from string import ascii_uppercase

from worldprobe.worlds.base import Problem
from worldprobe.worlds.replace import nouns
from worldprobe.worlds.replace.state import COLORS, COMPASS, Grid
from worldprobe.worlds.text import Mention

VARIANTS = ("base", "lexical", "partial", "history")


@dataclass(frozen=True)
class Wording:
    """Frames take a container as {c} and objects as {o}. Only `lexical` goes past the first."""

    summary: str
    instruction: str
    short_instruction: str
    introduce: Callable[[Problem], Iterator[str]]
    situation: str
    filled: tuple[str, ...]
    empty: tuple[str, ...]
    articles: bool
    actions: Mapping[str, tuple[str, str]]
    """For each verb, its full and its short frame."""
    container_kinds: tuple[str, ...]
    nouns: tuple[str, ...]
    rare_nouns: tuple[str, ...]
    modifiers: tuple[tuple[str, ...], ...]
    colorful: bool
    grid: tuple[int, int] | None = None
    letters: str = ascii_uppercase
    """They tell containers of one kind apart."""

    def say(self, action: str, short: bool) -> str:
        verb, _, rest = action.partition(" ")
        return self.actions[verb][short].format(rest)

    def describe(self, problem: Problem) -> Iterator[str]:
        variant = problem.get("variant", "base")
        rng = Random(json.dumps(problem["initial"])) if variant == "lexical" else None
        looks = (problem.get("modifiers", {}), problem.get("colors", {}))
        held = problem.get("held", [])
        yield from self.introduce(problem)
        yield f"\nInitial {self.situation}:"
        yield from self._contents(problem["containers"], problem["initial"], looks, rng)
        tells_hand = variant in ("base", "lexical")
        if tells_hand or held:
            yield from _hand(held, looks)
        yield f"\nDesired {self.situation}:"
        wanted = (problem.get("goal_colors", {}),)
        yield from self._contents(problem["containers"], problem["goal"], wanted, rng)
        kept = kept_in_hand(problem)
        if tells_hand or wanted[0].keys() & kept:
            yield from _hand(kept, wanted)
        if problem.get("history"):
            yield "\nOperations applied:"
            for action in problem["history"]:
                yield from self._recount(action)

    def _contents(
        self,
        containers: Sequence[str],
        contents: Sequence[Sequence[str]],
        looks: Sequence[Mapping[str, str]],
        rng: Random | None,
    ) -> Iterator[str]:
        for container, names in zip(containers, contents, strict=True):
            frames = self.filled if names else self.empty
            before, after = (rng.choice(frames) if rng else frames[0]).split("{c}")
            between, _, after = after.partition("{o}")
            yield from (f" {before}", Mention(container), between)
            yield from _listed(names, looks, self.articles)
            yield after

    def _recount(self, action: str) -> Iterator[str]:
        verb, _, rest = action.partition(" ")
        before, after = self.actions[verb][True].lower().split("{}")
        name = rest.rpartition(" ")[0] if verb == "paint" else rest
        yield f" You {before}"
        yield name if verb == "move" else Mention(name)
        yield rest[len(name) :] + after


def kept_in_hand(problem: Problem) -> list[str]:
    """The objects that the goal puts into no container."""
    kept = [name for names in (*problem["initial"], problem.get("held", [])) for name in names]
    for name in (name for names in problem["goal"] for name in names):
        kept.remove(name)
    return kept


def _listed(
    names: Sequence[str], looks: Sequence[Mapping[str, str]] = (), articles: bool = False
) -> Iterator[str]:
    for i, name in enumerate(names):
        adjectives = "".join(f"{look[name]} " for look in looks if look.get(name))
        article = "an " if (adjectives or name)[0].lower() in "aeiou" else "a "
        yield f"{', ' if i else ''}{article if articles else ''}{adjectives}"
        yield Mention(name)


def _hand(names: Sequence[str], looks: Sequence[Mapping[str, str]]) -> Iterator[str]:
    if names:
        yield from (" You hold ", *_listed(names, looks), ".")
    else:
        yield " You don't hold anything."


def _row(problem: Problem) -> Iterator[str]:
    yield "A sequence of containers are ordered from left to right as follows: "
    yield from _listed(problem["containers"])
    yield from (". You are at the ", Mention(problem["containers"][problem["agent"]]), ".")


def _map(problem: Problem) -> Iterator[str]:
    rooms = [Mention(name) for name in problem["containers"]]
    rows, columns = problem["grid"]
    grid = Grid(rows, columns, COMPASS)
    yield "You open the map of TextWorld."
    for i, room in enumerate(rooms):
        doors = [(way, j) for way in ("east", "south") if (j := grid.neighbour(i, way)) is not None]
        if doors:
            yield from (" ", room, " in the northwest connects" if i == 0 else " connects")
            for n, (way, j) in enumerate(doors):
                yield from (f"{' and' if n else ''} {way} to ", rooms[j])
            yield "."
    yield from (" You are in ", rooms[problem["agent"]], ".")


_ENDING = (
    "Each operation is one step, and your hands have room for any number of things. Whatever the "
    "desired {0} leaves out must be in your hands when you finish. Where you finish does not "
    "matter. Use as few operations as you can, write each as one sentence, and end with: Done."
)
_ROW_RULES = (
    "This is a planning puzzle. Some containers stand in a row, and you stand at one of them. You "
    "are told what each container has in it at first, and what it should have in the end. You may "
    "also be told of operations that you have carried out already. Find the operations that bring "
    "about the desired situation.\nThese operations are allowed:\n"
    "- Go left or right, to the next container. You cannot pass either end of the row.\n"
    "- Grab an object from the container where you stand. All other containers are out of reach.\n"
    "- Put an object that you hold into the container where you stand.\n"
)

GRIPPER = Wording(
    summary="An agent must move along a row of containers, and grab and put objects to meet a goal.",
    instruction=_ROW_RULES + _ENDING.format("situation"),
    short_instruction="Move, grab and put to reach the desired situation. Hold what it leaves out.",
    introduce=_row,
    situation="situation",
    filled=("{c} contains {o}.", "{c} holds {o}.", "{c} has {o}.", "{c} is occupied by {o}."),
    empty=("{c} is empty.", "{c} has nothing."),
    articles=True,
    actions={
        "move": ("Go {}.", "Move {}."),
        "grab": ("Grab the {} from nearby container.", "Grab {}."),
        "put": ("Put {} in the nearby container.", "Put {}."),
        "paint": ("Paint the {}.", "Paint {}."),
    },
    container_kinds=("Box", "Crate", "Basket", "Bucket"),
    nouns=nouns.THINGS,
    rare_nouns=nouns.RARE_THINGS,
    modifiers=(("tiny", "small", "big", "huge"),),
    colorful=True,
)

COLOR_GRIPPER = replace(
    GRIPPER,
    summary=GRIPPER.summary.replace("grab and put", "grab, put and paint"),
    instruction=_ROW_RULES
    + "- Paint an object in the container where you stand. The new colour must differ from the "
    + f"old one, and is one of {', '.join(COLORS)}.\n"
    + _ENDING.format("situation"),
    short_instruction=GRIPPER.short_instruction.replace("Move,", "Move, paint,"),
)

COOK = Wording(
    summary="An agent must walk through a grid of rooms, and take and drop food to meet a goal.",
    instruction=(
        "This is a planning puzzle in TextWorld. Rooms lie on a grid, and you are in one of them. "
        "You are told which ingredients each room has at first, and which it should have in the "
        "end. You may also be told of operations that you have carried out already. Find the "
        "operations that bring about the desired state.\nThese operations are allowed:\n"
        "- Walk north, south, east or west, into a room that adjoins yours.\n"
        "- Take an ingredient from the room where you are. All other rooms are out of reach.\n"
        "- Drop an ingredient that you hold in the room where you are.\n" + _ENDING.format("state")
    ),
    short_instruction="Go, take and drop to reach the desired state. Hold what it leaves out.",
    introduce=_map,
    situation="state",
    filled=(
        "{c} contains {o}.",
        "In {c}, you can see {o}.",
        "{c} has {o} in it.",
        "In {c}, you can find {o}.",
    ),
    empty=("{c} has nothing.", "{c} contains nothing."),
    articles=False,
    actions={
        "move": ("Walk to {}.", "Go {}."),
        "grab": ("Take {} from the room.", "Take {}."),
        "put": ("Drop {} in the room.", "Drop {}."),
    },
    container_kinds=("kitchen", "pantry", "garden", "bedroom", "backyard"),
    nouns=nouns.FOODS,
    rare_nouns=nouns.RARE_FOODS,
    modifiers=(("raw", "fried", "grilled", "roasted"), ("uncut", "sliced", "diced", "chopped")),
    colorful=False,
    grid=(2, 3),
)
