rule synthesize:
    """Sample or read one split of a dataset."""
    input:
        study.inputs("synthesize"),
    output:
        done=study.marker("synthesize"),
    log:
        study.log("synthesize"),
    benchmark:
        study.benchmark("synthesize")
    group:
        study.group("synthesize")
    conda:
        study.environment("synthesize")
    resources:
        **study.resources("synthesize"),
    params:
        job=study.spec("synthesize"),
    shell:
        study.command("synthesize")


rule label:
    """Evaluate every predicate at every probed state."""
    input:
        study.inputs("label"),
    output:
        done=study.marker("label"),
    log:
        study.log("label"),
    benchmark:
        study.benchmark("label")
    group:
        study.group("label")
    conda:
        study.environment("label")
    resources:
        **study.resources("label"),
    params:
        job=study.spec("label"),
    shell:
        study.command("label")


rule judge:
    """Read a model's answers, and score them as legal, successful and optimal."""
    input:
        study.inputs("judge"),
    output:
        done=study.marker("judge"),
    log:
        study.log("judge"),
    benchmark:
        study.benchmark("judge")
    group:
        study.group("judge")
    conda:
        study.environment("judge")
    resources:
        **study.resources("judge"),
    params:
        job=study.spec("judge"),
    shell:
        study.command("judge")


rule audit:
    """Check a world's abstractions against their definitions."""
    input:
        study.inputs("audit"),
    output:
        done=study.marker("audit"),
    log:
        study.log("audit"),
    benchmark:
        study.benchmark("audit")
    group:
        study.group("audit")
    conda:
        study.environment("audit")
    resources:
        **study.resources("audit"),
    params:
        job=study.spec("audit"),
    shell:
        study.command("audit")
