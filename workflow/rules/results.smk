rule score_plans:
    """Tabulate how well each model plans."""
    input:
        model=study.made_by("fetch_model", "model.json"),
        episodes=study.made_by("synthesize", "episodes.parquet"),
        loss=study.made_by("finetune", "loss.csv"),
        plans=study.made_by("judge", "episodes.parquet"),
    output:
        tables=directory("<jobs>/score_plans/{name}/{key}/tables"),
    log:
        "<store>/logs/score_plans/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/score_plans/{name}.{key}.<study>.tsv"
    group:
        study.group
    conda:
        "../../envs/report.yaml"
    resources:
        **study.resources("score_plans"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule tables:
    """Select on validation, and score on test, with intervals."""
    input:
        model=study.made_by("fetch_model", "model.json"),
        episodes=study.made_by("synthesize", "episodes.parquet"),
        loss=study.made_by("finetune", "loss.csv"),
        plans=study.made_by("judge", "episodes.parquet"),
        labels=study.made_by("label", "labels.parquet"),
        probes=study.made_by("train_probes", "probes.parquet"),
        verdicts=study.made_by("judge_probes", "verdicts.parquet"),
        traces=study.made_by("judge_traces", "reasoning.parquet"),
        trials=study.made_by("intervene", "results.jsonl"),
        planning=study.made_by("score_plans", "tables"),
    output:
        tables=directory("<jobs>/tables/{name}/{key}/tables"),
    log:
        "<store>/logs/tables/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/tables/{name}.{key}.<study>.tsv"
    group:
        study.group
    conda:
        "../../envs/report.yaml"
    resources:
        **study.resources("tables"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule figures:
    """Draw the figures from the tables."""
    input:
        planning=study.made_by("score_plans", "tables"),
        tables=study.made_by("tables", "tables"),
    output:
        figures=directory("<jobs>/figures/{name}/{key}/figures"),
    log:
        "<store>/logs/figures/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/figures/{name}.{key}.<study>.tsv"
    group:
        study.group
    conda:
        "../../envs/report.yaml"
    resources:
        **study.resources("figures"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"


rule report:
    """Write the page that leads with the answer."""
    input:
        model=study.made_by("fetch_model", "model.json"),
        episodes=study.made_by("synthesize", "episodes.parquet"),
        loss=study.made_by("finetune", "loss.csv"),
        plans=study.made_by("judge", "episodes.parquet"),
        labels=study.made_by("label", "labels.parquet"),
        probes=study.made_by("train_probes", "probes.parquet"),
        verdicts=study.made_by("judge_probes", "verdicts.parquet"),
        traces=study.made_by("judge_traces", "reasoning.parquet"),
        trials=study.made_by("intervene", "results.jsonl"),
        audits=study.made_by("audit", "audit.json"),
        planning=study.made_by("score_plans", "tables"),
        tables=study.made_by("tables", "tables"),
        figures=study.made_by("figures", "figures"),
    output:
        page="<jobs>/report/{name}/{key}/report.html",
    log:
        "<store>/logs/report/{name}.{key}.<study>.log",
    benchmark:
        "<store>/benchmarks/report/{name}.{key}.<study>.tsv"
    group:
        study.group
    conda:
        "../../envs/report.yaml"
    resources:
        **study.resources("report"),
    params:
        settings=study.settings,
        command=study.command,
    shell:
        "{params.command} 2>&1 | tee {log:q} >&2"
