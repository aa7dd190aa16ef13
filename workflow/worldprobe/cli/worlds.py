"""`explain`, `audit` and `check`."""

import json
from pathlib import Path
from textwrap import indent
from typing import Any

from worldprobe.audit.stage import audit_world, in_words
from worldprobe.data.problems import map_problems
from worldprobe.errors import InputError
from worldprobe.worlds import Problem, World, play
from worldprobe.worlds.catalogue import WorldRef, load_world
from worldprobe.worlds.contract import check_world
from worldprobe.worlds.text import render


def explanation(world: World[Any], problem: Problem, answer: str | None) -> dict[str, Any]:
    state = play.current(world, problem)
    plan = world.plan(state)
    values = {p.name: p.read(state) for p in world.predicates}
    absent = {p.name for p in world.predicates if p.optional and values[p.name] is None}
    found: dict[str, Any] = {
        "prompt": f"{render(world.describe(problem))[0]}\n{world.question}".rstrip(),
        "plan": plan,
        "predicates": {k: v for k, v in values.items() if k not in absent}
        | dict(world.details(state)),
    }
    if answer is not None:
        reading = play.read(world, state, problem, answer)
        verdict = play.judge(world, state, reading.actions, reading.readable, len(plan))
        found |= {
            "actions": reading.actions,
            "readable": verdict.readable,
            "legal": verdict.legal,
            "success": verdict.success,
            "optimal": verdict.optimal,
        }
    return found


def explain(file: Path, world: str | None, templates: str | None, as_json: bool) -> None:
    if templates and not world:
        raise InputError("--templates needs the domain's file too; name it with --world")
    rules = load_world(WorldRef(name=world, templates=templates)) if world else None
    # Nothing is printed before the whole file has passed.
    for number, found in enumerate(list(map_problems(explanation, file, rules)), 1):
        if as_json:
            print(json.dumps(found, ensure_ascii=False))
            continue
        print(f"Problem {number}\n{indent(found.pop('prompt'), '  | ')}")
        for name, value in [*found.pop("predicates").items(), *found.items()]:
            print(f"  {name:<14} {json.dumps(value, ensure_ascii=False)}")
        print()


def audit(world: str, templates: str | None, problems: tuple[str, ...], as_json: bool) -> None:
    result = audit_world(load_world(WorldRef(name=world, templates=templates, problems=problems)))
    print(json.dumps(result, ensure_ascii=False) if as_json else in_words(result))


def check(world: str, templates: str | None, problems: tuple[str, ...]) -> bool:
    results = list(
        check_world(load_world(WorldRef(name=world, templates=templates, problems=problems)), {})
    )
    for name, failure in results:
        print(f"FAILED  {name}: {failure}" if failure else f"ok      {name}")
    return any(failure for _, failure in results)
