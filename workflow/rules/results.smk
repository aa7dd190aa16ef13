localrules:
    link_activations,


rule score_plans:
    """Tabulate how well each model plans."""
    input:
        study.inputs("score_plans"),
    output:
        done=study.marker("score_plans"),
        files=study.published("score_plans", partial(report, category="Tables"), ".csv"),
    log:
        study.log("score_plans"),
    benchmark:
        study.benchmark("score_plans")
    group:
        study.group("score_plans")
    conda:
        study.environment("score_plans")
    resources:
        **study.resources("score_plans"),
    params:
        job=study.spec("score_plans"),
    shell:
        study.command("score_plans")


rule tables:
    """Select on validation, and score on test, with intervals."""
    input:
        study.inputs("tables"),
    output:
        done=study.marker("tables"),
        files=study.published("tables", partial(report, category="Tables"), ".csv"),
    log:
        study.log("tables"),
    benchmark:
        study.benchmark("tables")
    group:
        study.group("tables")
    conda:
        study.environment("tables")
    resources:
        **study.resources("tables"),
    params:
        job=study.spec("tables"),
    shell:
        study.command("tables")


rule figures:
    """Draw the figures from the tables."""
    input:
        study.inputs("figures"),
    output:
        done=study.marker("figures"),
        files=study.published("figures", partial(report, category="Figures"), ".png"),
    log:
        study.log("figures"),
    benchmark:
        study.benchmark("figures")
    group:
        study.group("figures")
    conda:
        study.environment("figures")
    resources:
        **study.resources("figures"),
    params:
        job=study.spec("figures"),
    shell:
        study.command("figures")


rule report:
    """Write the page that leads with the answer."""
    input:
        study.inputs("report"),
    output:
        done=study.marker("report"),
        files=study.published("report", partial(report, category="Report"), ".html"),
    log:
        study.log("report"),
    benchmark:
        study.benchmark("report")
    group:
        study.group("report")
    conda:
        study.environment("report")
    resources:
        **study.resources("report"),
    params:
        job=study.spec("report"),
    shell:
        study.command("report")


rule link_activations:
    """Link a dump into the output. It has its own rule, since the results outlast the dumps."""
    input:
        study.link_input,
    output:
        directory(study.link()),
    log:
        str(
            study.graph.store
            / "logs/link_activations"
            / study.graph.study
            / "{place}.log"
        ),
    wildcard_constraints:
        place=r".+/activations(-\d+)?",
    conda:
        study.environment("label")
    params:
        target=study.link_target,
    shell:
        "ln -sfn {params.target:q} {output:q} 2> {log:q}"
