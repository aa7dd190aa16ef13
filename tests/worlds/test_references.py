"""Our simulators against other people's."""

from random import Random

import gymnasium
import pytest
import textworld

from examples import taxi
from worldprobe.worlds.catalogue import BUILT_IN
from worldprobe.worlds.replace.state import HAND


def test_taxi_has_every_transition_of_gymnasiums():
    name = max(name for name in gymnasium.registry if name.startswith("Taxi"))
    theirs, world = gymnasium.make(name).unwrapped, taxi.Taxi()
    places = [*taxi.STANDS, taxi.ABOARD]

    def ours(code):
        row, column, passenger, destination = theirs.decode(code)
        return taxi.State(row, column, places[passenger], places[destination], "pilot")

    assert len(theirs.P) == 500
    for code, transitions in theirs.P.items():
        if not world.solved(state := ours(code)):
            for number, [(_, following, reward, done)] in transitions.items():
                after = world.step(state, taxi.ACTIONS[number])
                assert (after or state) == ours(following)
                assert world.solved(after or state) == done
                assert after is None or reward != -10


def textworld_game(problem, folder):
    maker = textworld.GameMaker()
    rooms = [maker.new_room(name) for name in problem["containers"]]
    for i, room in enumerate(rooms):
        if i % 3 < 2:
            maker.connect(room.east, rooms[i + 1].west)
        if i < 3:
            maker.connect(room.south, rooms[i + 3].north)
        room.add(*(maker.new("f", name) for name in problem["initial"][i]))
    maker.set_player(rooms[problem["agent"]])
    return textworld.start(maker.compile(str(folder / "cook.z8")), textworld.EnvInfos(facts=True))


@pytest.mark.parametrize("seed", range(3))
def test_cook_agrees_with_textworld(tmp_path, seed):
    world, rng = BUILT_IN["cook"], Random(seed)
    problem = world.sample(rng, "base", {"moved": (2, 2)})
    state, game = world.start(problem), textworld_game(problem, tmp_path)
    game.reset()
    illegal_verbs = set()
    for planned in world.plan(state):
        illegal = [action for action in world.actions(state) if world.step(state, action) is None]
        for action in [*illegal, planned]:
            verb, _, rest = action.partition(" ")
            command = {"move": "go", "grab": "take", "put": "drop"}[verb]
            facts = game.step(f"{command} {rest}")[0]["facts"]
            state = world.step(state, action) or state
            theirs = {tuple(f.names) for f in facts if f.name in ("at", "in")}
            places = [*enumerate(state.containers), (HAND, "I")]
            ours = {(name, where) for place, where in places for name in state.now_at(place)}
            assert theirs == ours | {("P", state.containers[state.agent])}, action
        illegal_verbs |= {action.split()[0] for action in illegal}
    game.close()
    assert world.solved(state)
    assert illegal_verbs == {"move", "grab", "put"}
