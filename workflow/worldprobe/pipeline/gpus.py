"""Giving each job GPUs of its own, which Snakemake does not do on a workstation."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def visible() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        listed = (device.strip() for device in os.environ["CUDA_VISIBLE_DEVICES"].split(","))
        return [device for device in listed if device not in ("", "-1", "NoDevFiles")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    result = subprocess.run(query, capture_output=True, text=True, check=False)
    return result.stdout.split() if result.returncode == 0 else []


def promised() -> bool:
    """Whether SLURM gave this job a GPU, whatever the driver now says."""
    return bool(os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS"))


@contextmanager
def claim(count: int) -> Iterator[list[str]]:
    """Waits for up to `count` devices that no other job holds, and hides the others."""
    from filelock import FileLock, Timeout  # the Snakefile imports this module without filelock

    devices = visible()
    count = min(count, len(devices))
    folder = Path(tempfile.gettempdir()) / f"worldprobe-gpus-{os.getuid()}"
    # SLURM numbers every job's devices from 0, and has kept the jobs apart already.
    folder /= os.environ.get("SLURM_JOB_ID", "local")
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        with ExitStack() as locks:
            held: list[str] = []
            for device in devices:
                if len(held) < count:
                    with suppress(Timeout):
                        locks.enter_context(
                            FileLock(folder / f"{device.replace('/', '-')}.lock", timeout=0)
                        )
                        held.append(device)
            if len(held) == count:
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(held)
                yield held
                return
        time.sleep(1)
