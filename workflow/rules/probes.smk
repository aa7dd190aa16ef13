rule train_probes:
    """Train every probe and baseline for one model."""
    input:
        study.inputs,
    output:
        study.marker("train_probes"),
    log:
        study.log("train_probes"),
    benchmark:
        study.benchmark("train_probes")
    conda:
        "../../envs/model.yaml"
    threads: TORCH_THREADS
    resources:
        **study.resources(),
    params:
        job=study.spec,
    shell:
        OFFLINE
