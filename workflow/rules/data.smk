from cxrfair.data.readers import reader_reference


rule manifest:
    input:
        tables=lambda w: SUPERVISOR.dataset_tables(w.dataset),
    output:
        manifest=f"{OUT}/datasets/{{dataset}}/manifest.parquet",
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
                "own": CONFIG.own_attributes(w.dataset),
            },
            uses=lambda w: [reader_reference(CONFIG.datasets[w.dataset])],
        ),
    shell:
        RUN_STEP


rule pack_images:
    input:
        manifest=rules.manifest.output.manifest,
    output:
        index=f"{OUT}/datasets/{{dataset}}/store{{size}}/index.parquet",
    log:
        f"{OUT}/logs/datasets/{{dataset}}/store{{size}}.log",
    conda:
        ANALYSIS_ENV
    threads: lambda w: HARDWARE.packing_threads(CONFIG.datasets[w.dataset])
    resources:
        **needs(mem_mb=4000, minutes=240),
    params:
        **step(
            "data.packing:pack_images",
            lambda w: {
                "size": int(w.size),
                "keep": PLAN.kept_in(f"datasets/{w.dataset}/store{w.size}"),
            },
        ),
    shell:
        RUN_STEP


rule import_embeddings:
    input:
        manifest=rules.manifest.output.manifest,
        file=lambda w: PLAN.sources[f"datasets/{w.dataset}/embeddings-{w.key}"].network.embeddings,
    output:
        index=f"{OUT}/datasets/{{dataset}}/embeddings-{{key}}/index.parquet",
        embeddings=f"{OUT}/datasets/{{dataset}}/embeddings-{{key}}/embeddings.parquet",
    log:
        f"{OUT}/logs/datasets/{{dataset}}/embeddings-{{key}}.log",
    conda:
        ANALYSIS_ENV
    resources:
        **needs(mem_mb=for_embeddings, minutes=30),
    params:
        **step("heads.user_embeddings:import_embeddings"),
    shell:
        RUN_STEP


rule cohort:
    input:
        manifest=lambda w: PLAN.manifest(PLAN.tasks[w.task].source.dataset),
        index=lambda w: PLAN.path(PLAN.tasks[w.task].source.index),
    output:
        cohort=f"{OUT}/cohorts/{{task}}/cohort.parquet",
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
                "findings": PLAN.tasks[w.task].findings,
                "settings": PLAN.tasks[w.task].filters,
            },
        ),
    shell:
        RUN_STEP


rule split:
    input:
        cohort=lambda w: PLAN.path(PLAN.splits[w.split].task.cohort),
    output:
        splits=f"{OUT}/{{split}}.parquet",
    log:
        f"{OUT}/{{split}}.log",
    wildcard_constraints:
        split=one_of(PLAN.splits),
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step(
            "data.splits:write_splits",
            lambda w: {
                "division": PLAN.splits[w.split].division,
                "population": PLAN.population(PLAN.splits[w.split].dataset),
                "attributes": PLAN.splits[w.split].attributes,
                "test_only": PLAN.splits[w.split].test_only,
            },
        ),
    shell:
        RUN_STEP


rule fetch_weights:
    input:
        checkpoint=lambda w: PLAN.weights[w.weights].network.checkpoint_files,
    output:
        model=directory(f"{OUT}/weights/{{weights}}"),
    log:
        f"{OUT}/logs/weights/{{weights}}.log",
    wildcard_constraints:
        weights=one_of(PLAN.weights),
    localrule: True
    conda:
        TRAIN_ENV
    params:
        **step(
            "training.backbones.weights:write_weights",
            lambda w: {"settings": PLAN.weights[w.weights].network},
        ),
    shell:
        RUN_STEP
