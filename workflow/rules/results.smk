rule tables:
    """Select on validation, and score on test, with intervals."""
    input:
        study.markers(*study.graph.tables.upstream),
    output:
        str(study.graph.tables.marker),
        [report(table, category="Tables") for table in study.tables],
    log:
        str(study.output / ".jobs/tables.log"),
    benchmark:
        str(study.output / ".jobs/tables.tsv")
    group:
        "results"
    conda:
        "../../envs/report.yaml"
    resources:
        **study.resources(study.graph.tables),
    params:
        job=lambda wildcards: study.graph.tables.spec,
    shell:
        OFFLINE


rule figures:
    """Draw the figures from the tables."""
    input:
        study.markers(*study.graph.figures.upstream),
    output:
        str(study.graph.figures.marker),
        report(
            directory(str(study.output / "figures")),
            patterns=["{name}.png"],
            category="Figures",
        ),
    log:
        str(study.output / ".jobs/figures.log"),
    benchmark:
        str(study.output / ".jobs/figures.tsv")
    group:
        "results"
    conda:
        "../../envs/report.yaml"
    resources:
        **study.resources(study.graph.figures),
    params:
        job=lambda wildcards: study.graph.figures.spec,
    shell:
        OFFLINE


rule report:
    """Write the page that leads with the answer."""
    input:
        study.markers(*study.graph.report.upstream),
    output:
        str(study.graph.report.marker),
        report(str(study.output / "report.html"), category="Report"),
    log:
        str(study.output / ".jobs/report.log"),
    benchmark:
        str(study.output / ".jobs/report.tsv")
    group:
        "results"
    conda:
        "../../envs/report.yaml"
    resources:
        **study.resources(study.graph.report),
    params:
        job=lambda wildcards: study.graph.report.spec,
    shell:
        OFFLINE
