localrules:
    fetch_model,
    check,


rule fetch_model:
    """Download a model, on the login node."""
    input:
        study.inputs,
    output:
        study.marker("fetch_model"),
    log:
        study.log("fetch_model"),
    benchmark:
        study.benchmark("fetch_model")
    retries: 0
    conda:
        "../../envs/model.yaml"
    resources:
        **study.resources(),
    params:
        job=study.spec,
    shell:
        ONLINE


# Refuse a study that cannot finish, before any costly job.
use rule fetch_model as check with:
    output:
        study.marker("check"),
    log:
        study.log("check"),
    benchmark:
        study.benchmark("check")


rule finetune:
    """Train a LoRA adapter, or all weights from scratch."""
    input:
        study.inputs,
    output:
        study.marker("finetune"),
    log:
        study.log("finetune"),
    benchmark:
        study.benchmark("finetune")
    conda:
        "../../envs/model.yaml"
    threads: TORCH_THREADS
    resources:
        **study.resources(),
    params:
        job=study.spec,
    shell:
        OFFLINE


# Decode the answers of one shard of a split.
use rule finetune as plan with:
    output:
        study.marker("plan"),
    log:
        study.log("plan"),
    benchmark:
        study.benchmark("plan")


# Store h_t and the candidates' embeddings for one shard of the episodes.
use rule finetune as dump_activations with:
    output:
        study.marker("dump_activations"),
    log:
        study.log("dump_activations"),
    benchmark:
        study.benchmark("dump_activations")
