rule label_summaries:
    input:
        cohort=PLAN.cohort(HEADS.task(HEADS.study.dataset)),
        readings=expand(rules.manifest.output.readings, dataset=HEADS.study.dataset)[0],
    output:
        labels=HEADS.summary("labels"),
        radiologists=HEADS.summary("radiologists"),
    log:
        f"{OUT}/logs/heads/labels.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("studies.labels:write_label_summaries", {"old_age": HEADS.old_age}),
    shell:
        RUN_STEP


rule head_metrics:
    input:
        predictions=[run.predictions for run in HEADS.runs],
        histories=[HEADS.history(run) for run in HEADS.runs],
    output:
        metrics=HEADS.summary("metrics"),
        curves=HEADS.summary("curves"),
    log:
        f"{OUT}/logs/heads/metrics.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step(
            "studies.heads:write_metrics",
            {"runs": [HEADS.describe(run) for run in HEADS.runs], "old_age": HEADS.old_age},
        ),
    shell:
        RUN_STEP


rule operating_point:
    input:
        predictions=[run.predictions for run in HEADS.operating_point_runs()],
    output:
        operating_point=HEADS.summary("operating_point"),
    log:
        f"{OUT}/logs/heads/operating_point.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step(
            "studies.heads:write_operating_point",
            {
                "runs": [HEADS.describe(run) for run in HEADS.operating_point_runs()],
                "settings": HEADS.study.operating_point,
                "old_age": HEADS.old_age,
            },
        ),
    shell:
        RUN_STEP


rule detection_tables:
    input:
        labels=HEADS.summary("labels"),
        reads=HEADS.summary("radiologists"),
        probed=HEADS.summary("probes"),
        shap=HEADS.summary("shap"),
    output:
        label_distribution=table("label_distribution", "Head study"),
        probes=table("probes", "Head study"),
        shap_direction=table("shap_direction", "Head study"),
        radiologists=table("radiologists", "Head study"),
    log:
        f"{OUT}/logs/heads/detection_tables.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("reporting.detection_tables:write_tables"),
    shell:
        RUN_STEP


rule head_tables:
    input:
        metrics=HEADS.summary("metrics"),
        rates=HEADS.summary("operating_point"),
    output:
        runs=f"{OUT}/tables/head_runs.csv",
        gaps=table("head_gaps", "Head study"),
        cost=table("head_cost", "Head study"),
        operating_point=table("operating_point", "Head study"),
    log:
        f"{OUT}/logs/heads/tables.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("reporting.head_tables:write_tables"),
    shell:
        RUN_STEP


rule head_figures:
    input:
        metrics=HEADS.summary("metrics"),
        curves=HEADS.summary("curves"),
        projection=HEADS.summary("projection"),
    output:
        figures=[path for name in HEADS.figures() for path in figure(name, "Head study")],
    log:
        f"{OUT}/logs/heads/figures.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("reporting.head_figures:write_figures", {"first_head": HEADS.study.heads[0]}),
    shell:
        RUN_STEP


rule head_study:
    input:
        rules.cohort_flow.output,
        rules.detection_tables.output,
        rules.head_tables.output,
        rules.head_figures.output,
