rule train_probes:
    """Train the paper's probes for one model."""
    input:
        labels=study.made_by("label", "labels.parquet"),
        activations=study.made_by("dump_activations", "index.parquet"),
    output:
        probes="<jobs>/train_probes/{name}/{key}/probes.parquet",
    log:
        "<store>/logs/train_probes/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/train_probes/{name}.{key}.<study>.tsv"
    priority: study.priority
    conda:
        MODEL_ENVIRONMENT
    threads: study.threads
    resources:
        **study.resources("train_probes"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule judge_probes:
    """Read every layer, and give each predicate its verdicts."""
    input:
        world=study.users_files,
        labels=study.made_by("label", "labels.parquet"),
        activations=study.made_by("dump_activations", "index.parquet"),
        episodes=study.made_by("synthesize", "episodes.parquet"),
        plans=study.made_by("judge", "episodes.parquet"),
        probes=study.made_by("train_probes", "probes.parquet"),
        untrained=study.made_by("judge_probes", "verdicts.parquet"),
    output:
        verdicts="<jobs>/judge_probes/{name}/{key}/verdicts.parquet",
    log:
        "<store>/logs/judge_probes/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/judge_probes/{name}.{key}.<study>.tsv"
    priority: study.priority
    conda:
        MODEL_ENVIRONMENT
    threads: study.threads
    resources:
        **study.resources("judge_probes"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule judge_traces:
    """Give each fact its verdict at each point of a model's own reasoning."""
    input:
        world=study.users_files,
        activations=study.made_by("dump_activations", "index.parquet"),
        plans=study.made_by("judge", "episodes.parquet"),
    output:
        course="<jobs>/judge_traces/{name}/{key}/reasoning.parquet",
    log:
        "<store>/logs/judge_traces/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/judge_traces/{name}.{key}.<study>.tsv"
    priority: study.priority
    conda:
        MODEL_ENVIRONMENT
    threads: study.threads
    resources:
        **study.resources("judge_traces"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"
