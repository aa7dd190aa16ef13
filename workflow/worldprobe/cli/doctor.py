"""`doctor`: will this study run here?"""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoConfig, AutoModelForCausalLM

from worldprobe.cli.conda import find_conda
from worldprobe.cli.folder import study_config
from worldprobe.config import PROBED_SPLITS, Config, Experiment, Model
from worldprobe.data.catalogue import load_world
from worldprobe.data.models import resolve_layers
from worldprobe.data.problems import read_problems
from worldprobe.devices import compute_dtype
from worldprobe.errors import InputError
from worldprobe.lm.fetch import refusal
from worldprobe.pipeline import gpus

Finding = tuple[bool, str]


def _conda() -> Finding:
    if conda := find_conda():
        result = subprocess.run([conda, "--version"], capture_output=True, text=True, check=False)
        works = result.stdout.startswith("conda ")
        return (
            works,
            f"{result.stdout.strip()} at {conda}" if works else f"{conda} is not a working conda",
        )
    return True, "no conda on PATH; `worldprobe run` will install one"


def _devices() -> Finding:
    dtype = str(compute_dtype()).removeprefix("torch.")
    if torch.cuda.is_available():
        return True, ", ".join(
            map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
        ) + f", in {dtype}"
    if gpus.visible():
        return False, f"there are GPUs, but torch {torch.__version__} finds none; check the driver"
    return True, f"no GPU here; {torch.get_num_threads()} CPU cores, in {dtype}"


def _skeleton(model: Model) -> Any:
    """The model without its weights. Only its config is downloaded."""
    source = Path(model.source)
    if not source.is_dir():
        try:
            source = Path(
                hf_hub_download(model.source, "config.json", revision=model.revision)
            ).parent
        except Exception as error:
            raise InputError(refusal(model.source, model.revision, error)) from None
    try:
        config = AutoConfig.from_pretrained(source, trust_remote_code=model.trust_remote_code)
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(
                config, trust_remote_code=model.trust_remote_code
            )
    except (ValueError, OSError) as error:
        raise InputError(str(error).splitlines()[0]) from None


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


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _findings(config: Config) -> Iterator[Finding]:
    yield _conda()
    yield _devices()
    skeletons = {}
    for alias in dict.fromkeys(e.model for e in config.selected):
        try:
            skeletons[alias] = _skeleton(config.models[alias])
            yield True, f"model {alias}: {skeletons[alias].num_parameters() / 1e6:,.0f}M parameters"
        except InputError as error:
            yield False, f"model {alias} ({config.models[alias].source}): {error}"
    needed = 0.0
    for e in config.selected:
        try:
            needed += estimate_bytes(config, e, skeletons[e.model]) if e.model in skeletons else 0
        except InputError as error:
            yield False, f"{e.title}: {error}"
    folder = Path(config.store).resolve()
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    downloads = sum(2 * skeleton.num_parameters() for skeleton in skeletons.values())
    yield (
        needed < free,
        (
            f"disk: the store needs about {_size(needed)}, and {_size(free)} are free; "
            f"the models take about {_size(downloads)} in the Hugging Face cache"
        ),
    )


def doctor(preset: str | None, configfile: list[Path]) -> bool:
    failed = False
    for fine, text in _findings(study_config(preset, configfile)):
        print(f"{'ok' if fine else 'PROBLEM':<8}{text}")
        failed |= not fine
    return failed
