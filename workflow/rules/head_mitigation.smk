RETRAINED = f"{HEADS.root}/retrained/{{method}}/seed{{seed}}"
FITTED = f"{HEADS.root}/fitted/{{backbone}}/{{method}}/seed{{seed}}"


rule retrain:
    input:
        unpack(HEADS.training_inputs),
    output:
        model=directory(f"{RETRAINED}/model"),
        predictions=f"{RETRAINED}/predictions/{HEADS.study.dataset}.parquet",
        history=f"{RETRAINED}/history.csv",
    log:
        f"{RETRAINED}/train.log",
    conda:
        TRAIN_ENV
    threads: CONFIG.compute.threads
    resources:
        **HARDWARE.network_needs(HEADS.training, minutes=240),
    params:
        **step("heads.retraining:retrain", HEADS.training_settings),
    shell:
        RUN_STEP


rule score_external:
    input:
        splits=HEADS.splits("{dataset}"),
        index=lambda w: PLAN.store(w.dataset, HEADS.training(w).network.image_size),
        model=rules.retrain.output.model,
    output:
        predictions=f"{RETRAINED}/predictions/{{dataset}}.parquet",
    log:
        f"{RETRAINED}/score-{{dataset}}.log",
    conda:
        TRAIN_ENV
    threads: CONFIG.compute.threads
    resources:
        **HARDWARE.inference_needs(minutes=60),
    params:
        **step("heads.retraining:score_external", {"precision": PRECISION}),
    shell:
        RUN_STEP


ruleorder: retrain > score_external


rule project_adversarially:
    input:
        **HEADS.embedding_inputs("{encoder}"),
        findings=HEADS.findings,
    output:
        projection=HEADS.of_encoder("{encoder}", "adversarial-seed{seed}"),
    log:
        f"{OUT}/logs/heads/project/{{encoder}}/seed{{seed}}.log",
    conda:
        TRAIN_ENV
    resources:
        **needs(mem_mb=for_embeddings, minutes=30),
    params:
        **step(
            "heads.projection:write_projection",
            lambda w: {
                "settings": HEADS.study.projection,
                "old_age": HEADS.old_age,
                "seed": int(w.seed),
            },
        ),
    shell:
        RUN_STEP


rule embed_augmented:
    input:
        unpack(lambda w: HEADS.image_inputs(w.encoder, HEADS.study.dataset)),
        baseline=HEADS.baseline_predictions,
    output:
        augmented=HEADS.of_encoder("{encoder}", "augmented-seed{seed}"),
    log:
        f"{OUT}/logs/heads/augment/{{encoder}}/seed{{seed}}.log",
    conda:
        TRAIN_ENV
    threads: CONFIG.compute.threads
    resources:
        **HARDWARE.inference_needs(minutes=120),
    params:
        **step(
            "heads.embedding:embed_worst_groups",
            lambda w: {
                "copies": HEADS.study.augmentation.copies,
                "augmentation": HEADS.study.training.augmentation,
                "old_age": HEADS.old_age,
                "precision": PRECISION,
                "seed": int(w.seed),
            },
        ),
    shell:
        RUN_STEP


rule fit_head:
    input:
        unpack(HEADS.head_inputs),
    output:
        model=directory(f"{FITTED}/model"),
        predictions=[f"{FITTED}/predictions/{dataset}.parquet" for dataset in HEADS.tested],
        history=f"{FITTED}/history.csv",
    log:
        f"{FITTED}/fit.log",
    conda:
        ANALYSIS_ENV
    threads: CONFIG.compute.threads
    resources:
        **needs(mem_mb=for_embeddings, minutes=120),
    params:
        **step("heads.fitting:fit_head", HEADS.head_settings),
    shell:
        RUN_STEP
