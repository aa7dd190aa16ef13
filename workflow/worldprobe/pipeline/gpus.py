"""Giving each job GPUs of its own, which Snakemake does not do on a workstation."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def _variable() -> str:
    """ROCm reads CUDA's variable too, unless its own is set."""
    return "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"


def visible() -> list[str]:
    if _variable() in os.environ:
        listed = (device.strip() for device in os.environ[_variable()].split(","))
        return [device for device in listed if device not in ("", "-1", "NoDevFiles")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    result = subprocess.run(query, capture_output=True, text=True, check=False)
    return result.stdout.split() if result.returncode == 0 else []


def granted() -> str:
    """The GPUs that SLURM gave this job, in whichever way they were asked for."""
    return os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS", "")


@contextmanager
def claim(count: int, submitted: bool = False) -> Iterator[str]:
    """Leaves the job only its own GPUs, and lists them. A cluster's job has all it was granted."""
    with ExitStack() as stack:
        given = granted() if submitted or count else ""
        if not (submitted and given):
            devices = visible()
            if devices and not count:
                print("this job asked for no GPU, so it runs on the CPU; see the model's `gpus`")
            # Cards that nothing here can list, such as AMD's, are left for torch to find.
            if devices or not count:
                held = stack.enter_context(_hold(devices, min(count, len(devices))))
                os.environ[_variable()] = given = ",".join(held)
        yield given


@contextmanager
def _hold(devices: list[str], count: int) -> Iterator[list[str]]:
    """Waits for so many devices that no other job holds."""
    from filelock import FileLock, Timeout  # the Snakefile imports this module without filelock

    folder = Path(tempfile.gettempdir()) / f"worldprobe-gpus-{os.getuid()}"
    # SLURM numbers every allocation's devices from 0, and has kept those apart already.
    folder /= os.environ.get("SLURM_JOB_ID", "local")
    folder.mkdir(parents=True, exist_ok=True)
    told = False
    while True:
        with ExitStack() as locks:
            held: list[str] = []
            for device in devices:
                if len(held) < count:
                    with suppress(Timeout):
                        name = f"{device.replace('/', '-')}.lock"
                        locks.enter_context(FileLock(folder / name, timeout=0))
                        held.append(device)
            if len(held) == count:
                yield held
                return
        if not told:
            print(f"waiting for {count} of the GPUs {','.join(devices)}, which other jobs hold")
            told = True
        time.sleep(1)
