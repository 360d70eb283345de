rule age_metrics:
    input:
        predictions=lambda w: [run.predictions for run in AGE.runs[w.task]],
    output:
        metrics=f"{OUT}/summaries/age/{{task}}/metrics.parquet",
    log:
        f"{OUT}/logs/age/{{task}}/metrics.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("studies.age:write_metrics", AGE.metrics_settings),
    shell:
        RUN_STEP


rule age_trends:
    input:
        unpack(AGE.trend_inputs),
    output:
        difficulty=f"{OUT}/summaries/age/{{task}}/difficulty.parquet",
        shift=f"{OUT}/summaries/age/{{task}}/shift.parquet",
    log:
        f"{OUT}/logs/age/{{task}}/trends.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step(
            "studies.age:write_trends",
            lambda w: {"task": AGE.tasks[w.task], "gammas": AGE.study.gammas},
        ),
    shell:
        RUN_STEP


rule age_tables:
    input:
        metrics=AGE.summaries("metrics"),
    output:
        runs=f"{OUT}/tables/age_runs.csv",
        separation=table("age_separation", "Age study"),
        ablation=table("age_ablation", "Age study"),
        gaps=table("age_gaps", "Age study"),
    log:
        f"{OUT}/logs/age/tables.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("reporting.age_tables:write_tables", {"baseline": AGE.baseline}),
    shell:
        RUN_STEP


rule age_figures:
    input:
        metrics=AGE.summaries("metrics"),
        difficulty=AGE.summaries("difficulty"),
        shift=AGE.summaries("shift"),
    output:
        age_difficulty=figure("age_difficulty", "Age study"),
        age_shift=figure("age_shift", "Age study"),
        auc_vs_sep10=figure("auc_vs_sep10", "Age study"),
    log:
        f"{OUT}/logs/age/figures.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("reporting.age_figures:write_figures", {"baseline": AGE.baseline}),
    shell:
        RUN_STEP


rule age_frontier:
    input:
        metrics=AGE.summaries("metrics"),
    output:
        table=table("age_differences", "Age study"),
        figure=figure("age_frontier", "Age study") if AGE.swept else [],
    log:
        f"{OUT}/logs/age/frontier.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("reporting.age_frontier:write_frontier", {"baseline": AGE.baseline}),
    shell:
        RUN_STEP


rule age_study:
    input:
        rules.cohort_flow.output,
        rules.age_tables.output,
        rules.age_figures.output,
        rules.age_frontier.output,
