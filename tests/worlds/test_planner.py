from random import Random

import pytest

from worldprobe.worlds import World
from worldprobe.worlds.base import PlanError
from worldprobe.worlds.catalogue import BUILT_IN

GRIPPER = BUILT_IN["gripper"]


def row(initial, goal, agent=0, **more):
    names = [f"Box {i}" for i in range(len(initial))]
    return {"containers": names, "agent": agent, "initial": initial, "goal": goal, **more}


def random_problem(rng, world):
    """Names repeat, and objects start and end in the hand."""
    count = {"gripper": rng.randint(1, 5), "cook": 6, "colorgripper": 3}[world.name]
    names = rng.choices(
        ["pen", "cup", "hat"][: 2 if world.paints else 3], k=rng.randint(1, 4 if count < 6 else 3)
    )
    now, goal = ([[] for _ in range(count + 1)] for _ in range(2))
    for name in names:
        rng.choice(now).append(name)
        rng.choice(goal).append(name)
    problem = row(now[:-1], goal[:-1], rng.randrange(count), held=now[-1])
    if world.name == "cook":
        problem["grid"] = [2, 3]
    if world.paints:
        for key in ("colors", "goal_colors"):
            problem[key] = {name: rng.choice(["red", "blue"]) for name in names}
    return problem


@pytest.mark.parametrize(
    ("name", "count"), [("gripper", 400), ("cook", 100), ("colorgripper", 100)]
)
def test_the_planner_gives_the_plan_of_exhaustive_search(name, count):
    world, rng = BUILT_IN[name], Random(0)
    for _ in range(count):
        problem = random_problem(rng, world)
        state = world.start(problem)
        assert world.plan(state) == World.plan(world, state), problem


def test_borrowing_a_twin_that_is_in_place_can_be_shorter():
    initial = [["cup"], [], [], ["pen"], ["pen", "hat"]]
    goal = [["pen"], [], [], ["pen", "hat"], ["cup"]]
    for wide in range(3):
        spread = [
            [*lists[:1], *[[]] * wide, *lists[1:-1], *[[]] * 3, lists[-1]]
            for lists in (initial, goal)
        ]
        state = GRIPPER.start(row(*spread, agent=3 + wide))
        plan = GRIPPER.plan(state)
        assert plan == World.plan(GRIPPER, state)
        assert plan[0] == "grab pen"


def test_a_plan_of_thirty_actions_is_within_the_limit():
    things = [f"thing {i}" for i in range(11)]
    state = GRIPPER.start(row([things, *[[]] * 8], [*[[]] * 8, things]))
    assert len(GRIPPER.plan(state)) == 30


def test_a_longer_plan_is_refused_with_the_limit():
    things = [f"thing {i}" for i in range(30)]
    with pytest.raises(PlanError, match="limit of 40 actions"):
        GRIPPER.plan(GRIPPER.start(row([things, []], [[], things])))
