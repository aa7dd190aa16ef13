rule synthesize:
    """Sample or read one split of a dataset."""
    input:
        study.inputs,
    output:
        study.marker("synthesize"),
    log:
        study.log("synthesize"),
    benchmark:
        study.benchmark("synthesize")
    group:
        study.group
    conda:
        "../../envs/data.yaml"
    resources:
        **study.resources(),
    params:
        job=study.spec,
    shell:
        OFFLINE


# Evaluate every predicate at every probed state.
use rule synthesize as label with:
    output:
        study.marker("label"),
    log:
        study.log("label"),
    benchmark:
        study.benchmark("label")


# Parse a model's answers, and score them as legal, successful and optimal.
use rule synthesize as judge with:
    output:
        study.marker("judge"),
    log:
        study.log("judge"),
    benchmark:
        study.benchmark("judge")


# Check a world's abstractions against their definitions.
use rule synthesize as audit with:
    output:
        study.marker("audit"),
    log:
        study.log("audit"),
    benchmark:
        study.benchmark("audit")
