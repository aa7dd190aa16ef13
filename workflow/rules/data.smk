rule synthesize:
    """Sample or read one split of a dataset."""
    input:
        world_and_problems=study.users_files,
    output:
        episodes="<jobs>/synthesize/{name}/{key}/episodes.parquet",
    log:
        "<store>/logs/synthesize/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/synthesize/{name}.{key}.<study>.tsv"
    group:
        study.group
    conda:
        "../../envs/data.yaml"
    resources:
        **study.resources("synthesize"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule label:
    """Evaluate every predicate at every probed state."""
    input:
        world=study.users_files,
        episodes=study.made_by("synthesize", "episodes.parquet"),
        plans=study.made_by("judge", "episodes.parquet"),
    output:
        labels="<jobs>/label/{name}/{key}/labels.parquet",
        predicates="<jobs>/label/{name}/{key}/predicates.json",
    log:
        "<store>/logs/label/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/label/{name}.{key}.<study>.tsv"
    group:
        study.group
    conda:
        "../../envs/data.yaml"
    resources:
        **study.resources("label"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule judge:
    """Read a model's answers, and score them as legal, successful and optimal."""
    input:
        world=study.users_files,
        episodes=study.made_by("synthesize", "episodes.parquet"),
        answers=study.made_by("plan", "answers.parquet"),
    output:
        plans="<jobs>/judge/{name}/{key}/episodes.parquet",
    log:
        "<store>/logs/judge/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/judge/{name}.{key}.<study>.tsv"
    priority: study.priority
    group:
        study.group
    conda:
        "../../envs/data.yaml"
    resources:
        **study.resources("judge"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule audit:
    """Check a world's abstractions against their definitions."""
    input:
        world=study.users_files,
    output:
        audit="<jobs>/audit/{name}/{key}/audit.json",
    log:
        "<store>/logs/audit/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/audit/{name}.{key}.<study>.tsv"
    group:
        study.group
    conda:
        "../../envs/data.yaml"
    resources:
        **study.resources("audit"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"
