from cxrfair.data.readers import reader_reference


rule manifest:
    input:
        tables=lambda w: DATASET_TABLES[w.dataset],
    output:
        manifest=PLAN.manifest("{dataset}"),
        readings=f"{OUT}/datasets/{{dataset}}/readings.parquet",
    log:
        f"{OUT}/logs/datasets/{{dataset}}/manifest.log",
    conda:
        ANALYSIS_ENV
    resources:
        **needs(mem_mb=4000, minutes=60),
    params:
        **step(
            "data.manifest:write_manifest",
            lambda w: {
                "dataset": w.dataset,
                "settings": CONFIG.datasets[w.dataset],
                "data_dir": CONFIG.data_dir,
            },
            uses=lambda w: [reader_reference(CONFIG.datasets[w.dataset])],
        ),
    shell:
        RUN_STEP


rule pack_images:
    input:
        manifest=PLAN.manifest("{dataset}"),
    output:
        index=PLAN.store("{dataset}", "{size}"),
    log:
        f"{OUT}/logs/datasets/{{dataset}}/store{{size}}.log",
    conda:
        ANALYSIS_ENV
    threads: CONFIG.compute.threads if ON_CLUSTER else 32
    resources:
        **needs(mem_mb=4000, minutes=240),
    params:
        **step("data.packing:pack_images", lambda w: {"size": int(w.size)}),
    shell:
        RUN_STEP


rule cohort:
    input:
        manifest=lambda w: PLAN.manifest(PLAN.cohorts[w.task].dataset),
        index=lambda w: PLAN.store(PLAN.cohorts[w.task].dataset, PLAN.cohorts[w.task].image_size),
    output:
        cohort=PLAN.cohort("{task}"),
        excluded=f"{OUT}/cohorts/{{task}}/excluded.csv",
        flow=f"{OUT}/summaries/cohorts/{{task}}.parquet",
    log:
        f"{OUT}/logs/cohorts/{{task}}.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step(
            "data.cohort:write_cohort",
            lambda w: {
                "findings": PLAN.cohorts[w.task].findings,
                "settings": PLAN.cohorts[w.task].settings,
            },
        ),
    shell:
        RUN_STEP


rule cohort_flow:
    input:
        flows=expand(rules.cohort.output.flow, task=PLAN.cohorts),
    output:
        table=table("cohort_flow", "Data"),
    log:
        f"{OUT}/logs/cohort_flow.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("reporting.cohort_flow:write_cohort_flow", {"cohorts": list(PLAN.cohorts)}),
    shell:
        RUN_STEP


rule fetch_weights:
    input:
        checkpoint=lambda w: PLAN.checkpoint_files(w.key),
    output:
        model=directory(f"{OUT}/weights/{{key}}"),
    log:
        f"{OUT}/logs/weights/{{key}}.log",
    localrule: True
    conda:
        TRAIN_ENV
    params:
        **step("training.weights:write_weights", lambda w: {"settings": PLAN.networks[w.key]}),
    shell:
        RUN_STEP
