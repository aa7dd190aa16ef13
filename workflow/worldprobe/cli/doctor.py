"""`doctor`: will this study run here?"""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download

from worldprobe.cli.conda import find_conda
from worldprobe.cli.folder import study_config
from worldprobe.cli.space import estimate_bytes
from worldprobe.config import Config, Model
from worldprobe.devices import compute_dtype
from worldprobe.errors import InputError
from worldprobe.lm.fetch import skeleton
from worldprobe.lm.hub import refusal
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
    """Only the model's config is downloaded."""
    source = Path(model.source)
    if not source.is_dir():
        try:
            source = Path(
                hf_hub_download(model.source, "config.json", revision=model.revision)
            ).parent
        except Exception as error:
            raise InputError(refusal(model.source, model.revision, error)) from None
    try:
        return skeleton(source, model.trust_remote_code)
    except (ValueError, OSError) as error:
        raise InputError(str(error).splitlines()[0]) from None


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
    downloads = sum(2 * model.num_parameters() for model in skeletons.values())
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
