include: "workflow/rules/common.smk"


rule all:
    default_target: True
    input:
        study.markers(study.graph.tables, study.graph.figures, study.graph.report),
        study.tables,
        str(study.output / "figures"),
        str(study.output / "report.html"),


include: "workflow/rules/data.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/probes.smk"
include: "workflow/rules/results.smk"
