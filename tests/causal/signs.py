"""A user's world of one step: a sign gives the way, a lamp gives the pace, and both set the action."""

from itertools import product
from typing import NamedTuple

from worldprobe.worlds import Predicate, World

FACTS = {"sign": ("north", "east", "west"), "lamp": ("red", "amber", "green")}
NAMES = tuple(f"walker{i}" for i in range(24))
ACTIONS = tuple(sign + lamp for sign, lamp in product(*FACTS.values()))


class State(NamedTuple):
    sign: str
    lamp: str
    gone: bool = False


class Signs(World[State]):
    name = "signs"
    instruction = "Go"
    predicates = (
        Predicate("sign", "class", lambda s: s.sign, ("world",)),
        Predicate("lamp", "class", lambda s: s.lamp, ("world",)),
        Predicate("gone", "class", lambda s: s.gone, ("world",)),
    )

    def sample(self, rng, variant, options):
        facts = {fact: rng.choice(values) for fact, values in FACTS.items()}
        return facts | {"walker": rng.choice(NAMES), "day": rng.randrange(1000)}

    def start(self, problem):
        return State(problem["sign"], problem["lamp"])

    def actions(self, state):
        return ACTIONS

    def step(self, state, action):
        return state._replace(gone=True) if action == state.sign + state.lamp else None

    def solved(self, state):
        return state.gone

    def describe(self, problem):
        yield "{walker} sees {sign} and {lamp} now".format(**problem)

    def instances(self):
        return {"all": (State(*values) for values in product(*FACTS.values()))}

    def edits(self, problem):
        for fact, values in FACTS.items():
            yield from ((fact, problem | {fact: v}) for v in values if v != problem[fact])
