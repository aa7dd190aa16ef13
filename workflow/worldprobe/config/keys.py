"""How settings enter the key under which a job's work is stored.

A key is a hash of the settings that a result depends on. It leaves out each setting that has its
*neutral* value, which is listed below and never changes. The defaults in the schema play no part, so
they can improve, and stored work is still found by any config that resolves to the same values.

A setting that is missing from the table is always hashed. To add a setting without invalidating
stored work, give it a row with the value under which the stage behaves as it did before.
"""

from typing import Any, TypeVar

from worldprobe.config.values import Section

S = TypeVar("S", bound=Section)

# fmt: off
NEUTRAL: dict[str, dict[str, object]] = {
    "Sampling": {
        "containers": None, "grid": None, "objects": None, "moved": None, "nouns": None,
        "letters": None, "colors": None,
    },
    "Lesson": {"plan_length": None, "options": None},
    "Dataset": {
        "world": "gripper", "templates": None, "problems": (), "train": 3000, "probe": 1000,
        "validation": 200, "test": 200, "files": {}, "plan_length": (2, 6), "variants": None,
        "wording": "full", "instruction": None, "detours": 0.0, "options": {}, "seed": 0,
        "curriculum": (), "recorded": None, "kinds": {}, "train_share": None,
    },
    "Origin": {
        "revision": None, "adapter": None, "any_base": False, "tokenizer": None,
        "trust_remote_code": False, "shape": None,
    },
    "Loading": {"chat_template": None, "precision": "auto", "quantization": "none"},
    "Training": {
        "learning_rate": 1e-4, "optimizer": "adamw", "batch_size": 8, "accumulation": 1,
        "epochs": 1, "examples": None, "warmup": 0.03, "decay": 0.3,
        "gradient_checkpointing": False, "checkpoints": (), "seeds": (0,),
    },
    "Finetune": {"rank": 32, "alpha": 64.0, "dropout": 0.0},
    "Icl": {"demonstrations": 2, "seed": 0},
    "Plan": {
        "split": "test", "max_new_tokens": 128, "batch_size": 16, "shards": 1, "thinking": False,
        "max_trace_tokens": None, "temperature": 0.0, "samples": 1,
    },
    "Activations": {
        "layers": (-6,), "sweep": False, "sites": ("state",), "states": "all", "along": "gold",
        "after_verb": False, "per_state": False, "batch_size": 16, "shards": 1,
    },
    "Probe": {
        "width": (256,), "depth": (2,), "seeds": (0, 1, 2), "epochs": 30, "learning_rate": 1e-3,
        "batch_size": 64, "predicates": None, "embedding": "declared", "candidates": None,
        "slots": {}, "standardize": True, "network_per_slot": False, "control_task": False,
        "keep_weights": True,
    },
    "Interventions": {
        "facts": (), "methods": ("patch",), "sites": ("action", "mention", "state"),
        "layers": (0.15, 0.4, 0.6, 0.85), "pairs": 100, "adaptations": (), "shards": 1,
        "rank": 4, "steps": 16,
    },
    "Table": {
        "caption": "", "experiments": (), "adaptations": (), "predicates": (), "also_layer": None,
        "published": False,
    },
    "Report": {"bootstrap": 1000, "breakdowns": (), "episodes": 24, "tables": {}},
}
"""The neutral values, under the name of the class that declares the setting or of one of its bases.

They are the defaults that were in force while keys left out defaults. Never edit a value.
"""
# fmt: on


def _neutral(settings: Section) -> dict[str, object]:
    rows = (NEUTRAL.get(base.__name__, {}) for base in type(settings).__mro__)
    return {name: value for row in rows for name, value in row.items()}


def for_key(settings: Section) -> dict[str, Any]:
    """The settings as JSON for a key, which is all of them except those at their neutral value."""
    neutral, kept = _neutral(settings), {}
    for name, dumped in settings.model_dump(mode="json").items():
        value = getattr(settings, name)
        if name in neutral and value == neutral[name]:
            continue
        # The lessons of a curriculum are sections within a section.
        nested = isinstance(value, tuple) and all(isinstance(item, Section) for item in value)
        kept[name] = [for_key(item) for item in value] if nested else dumped
    return kept


def without(settings: S, *names: str) -> S:
    """A copy with the named settings at their neutral values, for a job that does not use them."""
    neutral = _neutral(settings)
    return settings.model_copy(update={name: neutral[name] for name in names})


def only(settings: S, *names: str) -> S:
    """A copy with all settings but the named ones at their neutral values."""
    return without(settings, *(name for name in type(settings).model_fields if name not in names))
