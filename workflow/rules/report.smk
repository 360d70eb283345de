from cxrfair.reporting.html.provenance import settings_text, templates_digest


rule html_report:
    input:
        groups=rules.comparisons.input.groups,
        compared=rules.comparisons.input.compared,
        flows=rules.cohort_flow.input.flows,
        cohort_flow=PLAN.table("cohort_flow")[-1],
        age=embedded(rules.age_study) if AGE else [],
        head=embedded(rules.head_study) if HEADS else [],
    output:
        report=report(f"{OUT}/report.html", category="Report", labels={"page": "report"}),
    log:
        f"{OUT}/logs/report.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step(
            "reporting.html.study_report:write_report",
            {
                "name": CONFIG.name,
                "config": settings_text(CONFIG.model_dump(exclude={"compute"})),
                "settings": CONFIG.statistics,
            },
        ),
        templates=templates_digest(),
    shell:
        RUN_STEP
