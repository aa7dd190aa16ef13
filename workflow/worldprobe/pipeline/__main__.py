"""Runs one job, whose `Spec` comes as JSON on standard input."""

import argparse
import errno
import gc
import os
import sys
from pathlib import Path

from worldprobe.errors import InputError
from worldprobe.io import progress
from worldprobe.pipeline import slurm
from worldprobe.pipeline.jobs import Spec
from worldprobe.pipeline.runner import Setting, run

_REMEDIES = {
    errno.ENOSPC: "no space is left for {}; see `worldprobe clean`, then run again",
    errno.EDQUOT: "no space is left for {}; see `worldprobe clean`, then run again",
    errno.EROFS: "{} is on a read-only file system; choose another `store` or `output`",
}


def main() -> None:
    gc.set_threshold(100_000)  # importing torch otherwise spends a second on collections
    parser = argparse.ArgumentParser()
    parser.add_argument("gpus", type=int)
    parser.add_argument("--allow-cpu", action="store_true")
    parser.add_argument("--checkpoint-minutes", type=float, default=2.0)
    parser.add_argument("--submitted", action="store_true")
    parser.add_argument("--marker", type=Path, help="the file that Snakemake waits for")
    options = vars(parser.parse_args())
    marker, setting = options.pop("marker"), Setting(**options)
    spec = Spec.model_validate_json(sys.stdin.read())
    try:
        if setting.submitted:
            progress.deadline = slurm.deadline()
        try:
            run(spec, setting)
        except progress.Paused:
            slurm.go_on_in_another_job()
        if marker:
            marker.touch()
    except InputError as error:
        sys.exit(f"error: {error}")
    except PermissionError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}")
    except Exception as error:
        # pyarrow and safetensors wrap the system's error in their own.
        for code, remedy in _REMEDIES.items():
            if os.strerror(code) in str(error):
                sys.exit(f"error: {remedy.format(spec.folder)}")
        raise


if __name__ == "__main__":
    main()
    gc.freeze()  # and exiting another
