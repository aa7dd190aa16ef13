"""`./run bench [stage ...]` times each stage against the usual way, into results/benchmarks.csv."""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pandas as pd
import torch

from benchmarks.timing import measure
from worldprobe.devices import compute_dtype

STAGES = ("activations", "probes", "finetune", "plan")


def main() -> None:
    stages = sys.argv[1:] or STAGES
    if not {*stages} <= {*STAGES}:
        sys.exit(f"error: the stages are {', '.join(STAGES)}")
    rows = []
    for stage, short in [
        (s, short) for short in (False, True) for s in stages if (s, short) != ("probes", True)
    ]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rows += pool.submit(measure, stage, short).result()
    table = pd.DataFrame(rows)
    table.to_csv("results/benchmarks.csv", index=False, float_format="%.3g")
    print(table.to_string(index=False, float_format="%.3g"))
    # In bf16 the order of a sum can flip a token, and with it the rest of an answer.
    if (table["difference"] > (0.01 if compute_dtype() == torch.float32 else 0.2)).any():
        sys.exit("error: the two sides of a race give different results")


if __name__ == "__main__":
    main()
