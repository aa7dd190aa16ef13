"""Taxi (Dietterich 2000) as a world of your own: fetch a passenger, and drive them to a stand.

+---------+
|R: | : :G|
| : | : : |
| : : : : |
| | : | : |
|Y| : |B: |
+---------+
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from random import Random
from typing import Any, NamedTuple

from worldprobe.worlds import InputError, Mention, Predicate, Problem, World

STANDS = {"Red": (0, 0), "Green": (0, 4), "Yellow": (4, 0), "Blue": (4, 3)}
WALLS = {(0, 1), (1, 1), (3, 0), (4, 0), (3, 2), (4, 2)}  # each on the east side of its cell
MOVES = {"drive south": (1, 0), "drive north": (-1, 0), "drive east": (0, 1), "drive west": (0, -1)}
ACTIONS = (*MOVES, "pick up", "drop off")
RIDERS = ("baker", "doctor", "farmer", "judge", "nurse", "painter", "pilot", "sailor", "teacher")
ABOARD = "taxi"


class State(NamedTuple):
    row: int
    column: int
    passenger: str  # a stand, or ABOARD
    destination: str
    rider: str


def target(state: State) -> str:
    """The stand to drive to next."""
    return state.destination if state.passenger == ABOARD else state.passenger


class Taxi(World[State]):
    name = "taxi"
    problem_keys = ("taxi", "passenger", "destination", "rider")
    summary = "A taxi must fetch a passenger, and drive them to their destination."
    instruction = (
        "You drive a taxi on a grid of 5 x 5 cells, counted from 0 in the northwest. Walls lie "
        "east of column 1 in rows 0 and 1, and east of columns 0 and 2 in rows 3 and 4. Drive north, "
        "south, east or west, pick up the passenger, and drop them off. End with: Done."
    )

    def __init__(self) -> None:
        general = ("raw", "world")
        self.predicates = (
            Predicate("rider", "class", lambda s: s.rider, ("raw",)),
            Predicate(
                "passenger", "class", lambda s: s.passenger, general, gloss="where the passenger is"
            ),
            Predicate("destination", "choice", lambda s: s.destination, general, "stands"),
            Predicate(
                "position",
                "class",
                lambda s: [s.row, s.column],
                (*general, "q"),
                slotted=True,
                gloss="where the taxi is",
            ),
            Predicate(
                "aboard",
                "class",
                lambda s: s.passenger == ABOARD,
                ("q",),
                gloss="whether the passenger is aboard",
            ),
            Predicate("target", "choice", target, ("q",), "stands", gloss="the stand to go to"),
            Predicate("stepsLeft", "class", lambda s: len(self.plan(s)), ("q",)),
            Predicate("nextAction", "class", lambda s: next(iter(self.plan(s)), None), ("pi",)),
        )

    def sample(self, rng: Random, variant: str, options: Mapping[str, Any]) -> Problem:
        passenger, destination = rng.sample(list(STANDS), 2)
        return {
            "taxi": [rng.randrange(5), rng.randrange(5)],
            "passenger": ABOARD if rng.random() < 0.2 else passenger,
            "destination": destination,
            "rider": rng.choice(RIDERS),
        }

    def start(self, problem: Problem) -> State:
        row, column = problem["taxi"]
        state = State(row, column, problem["passenger"], problem["destination"], problem["rider"])
        if row not in range(5) or column not in range(5):
            raise InputError("taxi: must be a row and a column from 0 to 4")
        if state.destination not in STANDS or state.passenger not in (*STANDS, ABOARD):
            raise InputError(f"the stands are {', '.join(STANDS)}")
        return state

    def actions(self, state: State) -> Sequence[str]:
        return ACTIONS

    def step(self, state: State, action: str) -> State | None:
        if action in MOVES:
            down, across = MOVES[action]
            row, column = state.row + down, state.column + across
            walled = across and (row, min(column, state.column)) in WALLS
            inside = row in range(5) and column in range(5)
            return state._replace(row=row, column=column) if inside and not walled else None
        stand = next((name for name, cell in STANDS.items() if cell == state[:2]), None)
        if action == "pick up" and state.passenger == stand:
            return state._replace(passenger=ABOARD)
        if action == "drop off" and state.passenger == ABOARD and stand:
            return state._replace(passenger=stand)
        return None

    def solved(self, state: State) -> bool:
        return state.passenger == state.destination

    def entities(self, state: State) -> Mapping[str, Sequence[str]]:
        return {"stands": list(STANDS)}

    def describe(self, problem: Problem) -> Iterator[str]:
        state = self.start(problem)
        for name, (row, column) in STANDS.items():
            yield from ("Stand ", Mention(name), f" is at row {row}, column {column}. ")
        yield f"You are at row {state.row}, column {state.column}. The {state.rider} "
        if state.passenger == ABOARD:
            yield "is in your taxi"
        else:
            yield from ("waits at ", Mention(state.passenger))
        yield from (" and wants to go to ", Mention(state.destination), ".")
        for action in problem.get("history", []):
            yield f" You {action}."

    def instances(self) -> Mapping[str, Iterable[State]]:
        parts = product(range(5), range(5), (*STANDS, ABOARD), STANDS, RIDERS[:2])
        return {"the whole grid, with 2 riders": (State(*values) for values in parts)}

    def structure(self, state: State) -> str:
        return repr(state._replace(rider=""))

    def draw(self, state: State) -> list[list[str]]:
        cells = [[""] * 5 for _ in range(5)]
        for name, (row, column) in STANDS.items():
            notes = [
                name,
                *["passenger"] * (name == state.passenger),
                *["goal"] * (name == state.destination),
            ]
            cells[row][column] = "\n".join(notes)
        cells[state.row][state.column] += "\nTAXI" + " with passenger" * (state.passenger == ABOARD)
        return [[cell.strip() or " " for cell in row] for row in cells]
