localrules:
    fetch_model,
    check,


rule fetch_model:
    """Download a model, on the login node."""
    input:
        study.inputs("fetch_model"),
    output:
        done=study.marker("fetch_model"),
    log:
        study.log("fetch_model"),
    benchmark:
        study.benchmark("fetch_model")
    retries: 0
    conda:
        study.environment("fetch_model")
    resources:
        **study.resources("fetch_model"),
    params:
        job=study.spec("fetch_model"),
    shell:
        study.command("fetch_model")


rule check:
    """Refuse, on the login node, what a model cannot finish."""
    input:
        study.inputs("check"),
    output:
        done=study.marker("check"),
    log:
        study.log("check"),
    benchmark:
        study.benchmark("check")
    retries: 0
    conda:
        study.environment("check")
    resources:
        **study.resources("check"),
    params:
        job=study.spec("check"),
    shell:
        study.command("check")


rule rehearse:
    """Run each of a model's costly jobs briefly, on the kind of node that it will get."""
    input:
        study.inputs("rehearse"),
    output:
        done=study.marker("rehearse"),
    log:
        study.log("rehearse"),
    benchmark:
        study.benchmark("rehearse")
    conda:
        study.environment("rehearse")
    threads: TORCH_THREADS
    resources:
        **study.resources("rehearse"),
    params:
        job=study.spec("rehearse"),
    shell:
        study.command("rehearse")


rule finetune:
    """Train a LoRA adapter, or all weights from scratch."""
    input:
        study.inputs("finetune"),
    output:
        done=study.marker("finetune"),
    log:
        study.log("finetune"),
    benchmark:
        study.benchmark("finetune")
    conda:
        study.environment("finetune")
    threads: TORCH_THREADS
    resources:
        **study.resources("finetune"),
    params:
        job=study.spec("finetune"),
    shell:
        study.command("finetune")


rule plan:
    """Decode the answers of one shard of a split."""
    input:
        study.inputs("plan"),
    output:
        done=study.marker("plan"),
    log:
        study.log("plan"),
    benchmark:
        study.benchmark("plan")
    conda:
        study.environment("plan")
    threads: TORCH_THREADS
    resources:
        **study.resources("plan"),
    params:
        job=study.spec("plan"),
    shell:
        study.command("plan")


rule dump_activations:
    """Store h_t and the candidates' embeddings for one shard of the episodes."""
    input:
        study.inputs("dump_activations"),
    output:
        done=study.marker("dump_activations"),
    log:
        study.log("dump_activations"),
    benchmark:
        study.benchmark("dump_activations")
    conda:
        study.environment("dump_activations")
    threads: TORCH_THREADS
    resources:
        **study.resources("dump_activations"),
    params:
        job=study.spec("dump_activations"),
    shell:
        study.command("dump_activations")


rule intervene:
    """Patch, swap or erase facts in one shard of the counterfactual pairs."""
    input:
        study.inputs("intervene"),
    output:
        done=study.marker("intervene"),
    log:
        study.log("intervene"),
    benchmark:
        study.benchmark("intervene")
    conda:
        study.environment("intervene")
    threads: TORCH_THREADS
    resources:
        **study.resources("intervene"),
    params:
        job=study.spec("intervene"),
    shell:
        study.command("intervene")
