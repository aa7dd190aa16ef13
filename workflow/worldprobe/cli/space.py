"""How much of the store an experiment will take."""

from pathlib import Path
from random import Random
from typing import Any

from worldprobe.config import PROBED_SPLITS, Config, Experiment
from worldprobe.data.problems import read_problems
from worldprobe.formats.models import resolve_layers
from worldprobe.worlds.catalogue import load_world


def estimate_bytes(config: Config, e: Experiment, skeleton: Any) -> float:
    """An experiment's dumps, probes and trained weights. Work that it shares is counted again."""
    dataset, shape = config.datasets[e.dataset], skeleton.config.get_text_config()
    world = load_world(dataset.world)
    own = {
        split: [p for _, p, _ in read_problems(Path(file), world)]
        for split, file in dataset.files.items()
    }
    rng = Random(0)
    sample = own.get("probe", [])[:50] or [
        world.sample(rng, world.variants[0], dataset.world_options()) for _ in range(50)
    ]
    states = [world.start(problem) for problem in sample]
    entities = sum(len(names) for s in states for names in world.entities(s).values()) / len(states)
    steps = 1 if e.activations.states == "one" else sum(dataset.plan_length) / 2
    episodes = sum(len(own[s]) if s in own else getattr(dataset, s) for s in PROBED_SPLITS)
    layers = len(resolve_layers(e.activations.layers, shape.num_hidden_layers))
    floats = (
        episodes * (entities + steps * (1 + e.activations.after_verb)) * shape.hidden_size * layers
    )
    for p in world.predicates:
        if e.probe.keep_weights and p.name in (e.probe.predicates or [p.name] * (not p.optional)):
            slots = len(p.read(states[0]) or ()) if p.slotted and e.probe.network_per_slot else 1
            first = shape.hidden_size * sum(e.probe.width) * (6 if p.candidates else 1)
            floats += first * slots * layers * len(e.probe.seeds) * len(e.probe.depth)
    matrices = [
        m.shape for m in skeleton.parameters() if m.ndim == 2 and shape.vocab_size not in m.shape
    ]
    trained = {
        "sft": (e.finetune, e.finetune.rank * sum(map(sum, matrices))),
        "scratch": (e.scratch, skeleton.num_parameters()),
    }
    total = 0.0
    for adaptation in e.adaptations:
        training, weights = trained.get(adaptation, (None, 0))
        total += (floats + weights) * (
            len(training.seeds) * (1 + len(training.checkpoints)) if training else 1
        )
    return 4 * total * max(1, len(config.models[e.model].checkpoints))
