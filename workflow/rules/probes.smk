rule train_probes:
    """Train every probe and baseline for one model."""
    input:
        study.inputs("train_probes"),
    output:
        done=study.marker("train_probes"),
    log:
        study.log("train_probes"),
    benchmark:
        study.benchmark("train_probes")
    conda:
        study.environment("train_probes")
    threads: TORCH_THREADS
    resources:
        **study.resources("train_probes"),
    params:
        job=study.spec("train_probes"),
    shell:
        study.command("train_probes")


rule probe_sites:
    """Train the probes at the further sites."""
    input:
        study.inputs("probe_sites"),
    output:
        done=study.marker("probe_sites"),
    log:
        study.log("probe_sites"),
    benchmark:
        study.benchmark("probe_sites")
    conda:
        study.environment("probe_sites")
    threads: TORCH_THREADS
    resources:
        **study.resources("probe_sites"),
    params:
        job=study.spec("probe_sites"),
    shell:
        study.command("probe_sites")
