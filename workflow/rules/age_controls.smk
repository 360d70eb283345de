ADDED = f"{AGE.shift}/methods/{{method}}+{{addition}}/seed{{seed}}"


rule tune:
    input:
        candidates=AGE.sweep_predictions,
    output:
        predictions=[
            f"{AGE.shift}/methods/{{method}}+tuned/seed{seed}/predictions.parquet"
            for seed in AGE.study.seeds
        ],
    log:
        f"{AGE.shift}/methods/{{method}}+tuned/tune.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step(
            "studies.controls:write_tuned",
            lambda w: {
                "values": list(AGE.study.sweep(w.method).values()),
                "tolerance": AGE.study.tuning_tolerance,
            },
        ),
    shell:
        RUN_STEP


rule age_threshold:
    input:
        plain=rules.age_train.output.predictions,
    output:
        predictions=f"{ADDED}/predictions.parquet",
    log:
        f"{ADDED}/threshold.log",
    wildcard_constraints:
        addition="age_threshold",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("studies.controls:write_age_threshold"),
    shell:
        RUN_STEP


rule age_embed:
    input:
        unpack(AGE.image_inputs),
        backbone=rules.age_train.output.model,
    output:
        embeddings=f"{AGE.run}/embeddings.safetensors",
    log:
        f"{AGE.run}/embed.log",
    conda:
        TRAIN_ENV
    threads: CONFIG.compute.threads
    resources:
        **HARDWARE.inference_needs(minutes=120),
    params:
        **step(
            "heads.embedding:embed",
            lambda w: {"test_only": False, "precision": AGE.training(w).precision},
        ),
    shell:
        RUN_STEP


rule age_head:
    input:
        splits=rules.age_splits.output.splits,
        embeddings=rules.age_embed.output.embeddings,
        backbone=rules.age_train.output.model,
    output:
        model=directory(f"{ADDED}/model"),
        predictions=f"{ADDED}/predictions.parquet",
        history=f"{ADDED}/history.csv",
    log:
        f"{ADDED}/fit.log",
    wildcard_constraints:
        addition="(?!tuned/|age_threshold/)[^/]+",
    conda:
        ANALYSIS_ENV
    threads: CONFIG.compute.threads
    resources:
        **needs(mem_mb=for_embeddings, minutes=120),
    params:
        **step("heads.age_heads:fit_age_head", AGE.head_settings),
    shell:
        RUN_STEP
