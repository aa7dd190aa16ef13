"""Runs one job, given as JSON on standard input. The argument is the number of GPUs it asks for."""

import errno
import gc
import inspect
import os
import sys
import time
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, validate_call

from worldprobe import __version__
from worldprobe.errors import InputError
from worldprobe.formats.manifest import MANIFEST, Manifest
from worldprobe.formats.models import RECORD, read_record
from worldprobe.io.digests import digest, file_digest
from worldprobe.io.files import atomically, write_json
from worldprobe.pipeline import gpus, store
from worldprobe.pipeline.stages import STAGES, code_digest

STARTED = "resume.fingerprint"
_PACKAGES = (
    "torch",
    "transformers",
    "peft",
    "bitsandbytes",
    "numpy",
    "pandas",
    "pyarrow",
    "matplotlib",
)


class Spec(BaseModel, frozen=True):
    rule: str
    key: str
    marker: Path
    arguments: dict[str, Any]
    upstream: list[Path]


def run(spec: Spec, gpu_count: int) -> None:
    folder, stage = spec.marker.parent, STAGES[spec.rule]
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / store.LOCK):  # another study may want the same work
        inputs = [_finished_input(path) for path in spec.upstream]
        fingerprint = digest([spec.key, code_digest(spec.rule), [m.digest for m in inputs]])
        manifest = store.finished(folder)
        store.drop_markers(folder)
        if stage.resumes and manifest and manifest.fingerprint == fingerprint:
            print(f"{spec.rule}: the inputs are unchanged, so {folder} is reused")
        else:
            started = folder / STARTED
            if not (stage.resumes and started.exists() and started.read_text() == fingerprint):
                store.empty(folder, stage.keeps)
                started.write_text(fingerprint)
            began = time.monotonic()
            with gpus.claim(gpu_count) as devices:
                if devices or (gpu_count and gpus.promised()):
                    _require_cuda(devices)
                result = _call(spec, folder)
            manifest = _seal(spec, folder, fingerprint, result, inputs, time.monotonic() - began)
        for scratch in folder.glob("resume.*"):
            scratch.unlink()
        with atomically(spec.marker) as partial:
            partial.write_text(manifest.digest + "\n")


def _finished_input(folder: Path) -> Manifest:
    if manifest := store.finished(folder):
        return manifest
    raise InputError(f"the input {folder} was removed or damaged during the run; run again")


def _require_cuda(devices: list[str]) -> None:
    import torch

    if torch.cuda.is_available():
        return
    problem = f"the job was given GPU {','.join(devices) or 'access'}, but torch {torch.__version__} finds none"
    if os.environ.get("WORLDPROBE_ALLOW_CPU") != "True":
        raise InputError(
            f"{problem}; check the driver, or set `compute.allow_cpu` or the model's `gpus: 0`"
        )
    print(f"warning: {problem}; going on with the CPU")


def _call(spec: Spec, folder: Path) -> str | None:
    function = getattr(import_module(f"worldprobe.{STAGES[spec.rule].module}"), spec.rule)
    arguments = {"out": folder, **spec.arguments}
    minutes = os.environ.get("WORLDPROBE_CHECKPOINT_MINUTES")
    if minutes and "checkpoint_minutes" in inspect.signature(function).parameters:
        arguments["checkpoint_minutes"] = minutes
    result: str | None = validate_call(function)(**arguments)
    return result


def _seal(
    spec: Spec,
    folder: Path,
    fingerprint: str,
    result: str | None,
    inputs: list[Manifest],
    seconds: float,
) -> Manifest:
    """Gets every file onto the disk, and then writes the manifest."""
    skipped = (store.LOCK, MANIFEST, "resume.*", "*.partial")
    paths = [p for p in sorted(folder.rglob("*")) if p.is_file() and not any(map(p.match, skipped))]
    files = {str(path.relative_to(folder)): path for path in paths}
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
    models = {source: commit for manifest in inputs for source, commit in manifest.models.items()}
    if RECORD in files:
        record = read_record(folder)
        models = {
            f.source: f.digest for f in (record.tokenizer, record.weights, record.adapter) if f
        }
    manifest = Manifest(
        rule=spec.rule,
        fingerprint=fingerprint,
        digest=result or digest({name: file_digest(path) for name, path in files.items()}),
        files={name: path.stat().st_size for name, path in files.items()},
        arguments=spec.arguments,
        models=models,
        versions={"worldprobe": __version__}
        | {p: metadata.version(p) for p in _PACKAGES if p in sys.modules},
        seconds=round(seconds, 1),
    )
    write_json(folder / MANIFEST, manifest.model_dump())
    return manifest


def main() -> None:
    gc.set_threshold(100_000)  # importing torch otherwise spends a second on collections
    spec = Spec.model_validate_json(sys.stdin.read())
    try:
        run(spec, int(sys.argv[1]))
    except InputError as error:
        sys.exit(f"error: {error}")
    except Exception as error:
        # pyarrow and safetensors wrap the system's error in their own.
        if not any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise
        sys.exit(
            f"error: no space is left for {spec.marker.parent}; see `worldprobe clean`, then run again"
        )


if __name__ == "__main__":
    main()
    gc.freeze()  # and exiting another
