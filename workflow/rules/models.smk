rule fetch_model:
    """Download a model, or build one from its shape, on the login node."""
    input:
        local_model=study.users_files,
        words=study.made_by("synthesize", "episodes.parquet"),
    output:
        model="<jobs>/fetch_model/{name}/{key}/model.json",
    log:
        "<store>/logs/fetch_model/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/fetch_model/{name}.{key}.<study>.tsv"
    retries: 0
    localrule: True
    conda:
        MODEL_ENVIRONMENT
    resources:
        **study.resources("fetch_model"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule check:
    """Refuse, on the login node, what a model cannot finish."""
    input:
        model=study.made_by("fetch_model", "model.json"),
        episodes=study.made_by("synthesize", "episodes.parquet"),
    output:
        passed=touch("<jobs>/check/{name}/{key}/passed"),
    log:
        "<store>/logs/check/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/check/{name}.{key}.<study>.tsv"
    wildcard_constraints:
        key=study.keys("check"),
    retries: 0
    localrule: True
    conda:
        MODEL_ENVIRONMENT
    resources:
        **study.resources("check"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule rehearse:
    """Run each of a model's costly jobs briefly, on the kind of node that it will get."""
    input:
        model=study.made_by("fetch_model", "model.json"),
        episodes=study.made_by("synthesize", "episodes.parquet"),
        gates=study.gates,
    output:
        rehearsal="<jobs>/rehearse/{name}/{key}/rehearsal.json",
    log:
        "<store>/logs/rehearse/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/rehearse/{name}.{key}.<study>.tsv"
    wildcard_constraints:
        key=study.keys("rehearse"),
    priority: study.priority
    conda:
        MODEL_ENVIRONMENT
    threads: study.threads
    resources:
        **study.resources("rehearse"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule finetune:
    """Train a LoRA adapter, or all weights from scratch."""
    input:
        model=study.made_by("fetch_model", "model.json"),
        episodes=study.made_by("synthesize", "episodes.parquet"),
        gates=study.gates,
    output:
        weights=directory("<jobs>/finetune/{name}/{key}/weights"),
        loss="<jobs>/finetune/{name}/{key}/loss.csv",
    log:
        "<store>/logs/finetune/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/finetune/{name}.{key}.<study>.tsv"
    priority: study.priority
    conda:
        MODEL_ENVIRONMENT
    threads: study.threads
    resources:
        **study.resources("finetune"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule plan:
    """Decode the answers of one shard of a split."""
    input:
        model=study.made_by("fetch_model", "model.json"),
        weights=study.made_by("finetune", "weights"),
        episodes=study.made_by("synthesize", "episodes.parquet"),
        gates=study.gates,
    output:
        answers="<jobs>/plan/{name}/{key}/answers.parquet",
    log:
        "<store>/logs/plan/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/plan/{name}.{key}.<study>.tsv"
    priority: study.priority
    conda:
        MODEL_ENVIRONMENT
    threads: study.threads
    resources:
        **study.resources("plan"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule dump_activations:
    """Store the hidden states for one shard of the episodes. Each layer's file lies beside the index."""
    input:
        model=study.made_by("fetch_model", "model.json"),
        weights=study.made_by("finetune", "weights"),
        episodes=study.made_by("synthesize", "episodes.parquet"),
        plans=study.made_by("judge", "episodes.parquet"),
        gates=study.gates,
    output:
        index="<jobs>/dump_activations/{name}/{key}/index.parquet",
    log:
        "<store>/logs/dump_activations/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/dump_activations/{name}.{key}.<study>.tsv"
    priority: study.priority
    conda:
        MODEL_ENVIRONMENT
    threads: study.threads
    resources:
        **study.resources("dump_activations"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule intervene:
    """Patch, swap or erase facts in one shard of the counterfactual pairs."""
    input:
        world=study.users_files,
        model=study.made_by("fetch_model", "model.json"),
        weights=study.made_by("finetune", "weights"),
        episodes=study.made_by("synthesize", "episodes.parquet"),
        gates=study.gates,
    output:
        trials="<jobs>/intervene/{name}/{key}/results.jsonl",
    log:
        "<store>/logs/intervene/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/intervene/{name}.{key}.<study>.tsv"
    priority: study.priority
    conda:
        MODEL_ENVIRONMENT
    threads: study.threads
    resources:
        **study.resources("intervene"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"
