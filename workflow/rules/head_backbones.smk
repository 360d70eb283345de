PRECISION = HEADS.study.training.precision


rule head_splits:
    input:
        cohort=PLAN.cohort(HEADS.task("{dataset}")),
    output:
        splits=HEADS.splits("{dataset}"),
    log:
        f"{OUT}/logs/heads/splits/{{dataset}}.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("data.splits:write_splits", HEADS.split_settings),
    shell:
        RUN_STEP


rule list_findings:
    output:
        findings=f"{HEADS.root}/candidates.json",
    log:
        f"{OUT}/logs/heads/candidates.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("heads.findings:list_findings", {"candidates": HEADS.study.findings}),
    shell:
        RUN_STEP


rule train_backbone:
    input:
        unpack(HEADS.training_inputs),
    output:
        model=directory(f"{HEADS.root}/backbones/{{backbone}}/model"),
        predictions=f"{HEADS.root}/backbones/{{backbone}}/predictions.parquet",
        history=f"{HEADS.root}/backbones/{{backbone}}/history.csv",
    log:
        f"{HEADS.root}/backbones/{{backbone}}/train.log",
    conda:
        TRAIN_ENV
    threads: CONFIG.compute.threads
    resources:
        **HARDWARE.network_needs(HEADS.training, minutes=240),
    params:
        **step("heads.retraining:retrain", HEADS.training_settings),
    shell:
        RUN_STEP


rule embed:
    input:
        unpack(lambda w: HEADS.image_inputs(w.encoder, w.dataset)),
    output:
        embeddings=HEADS.embeddings("{encoder}", "{dataset}"),
    log:
        f"{OUT}/logs/heads/embed/{{encoder}}/{{dataset}}.log",
    conda:
        TRAIN_ENV
    threads: CONFIG.compute.threads
    resources:
        **HARDWARE.inference_needs(minutes=120),
    params:
        **step(
            "heads.embedding:embed",
            lambda w: {"test_only": w.dataset != HEADS.study.dataset, "precision": PRECISION},
        ),
    shell:
        RUN_STEP


rule reduce:
    input:
        splits=HEADS.splits(HEADS.study.dataset),
        embeddings=HEADS.embeddings("{encoder}", HEADS.study.dataset),
    output:
        reduction=HEADS.of_encoder("{encoder}", "pca"),
    log:
        f"{OUT}/logs/heads/reduce/{{encoder}}.log",
    conda:
        ANALYSIS_ENV
    threads: CONFIG.compute.threads
    resources:
        **needs(mem_mb=for_embeddings, minutes=20),
    params:
        **step(
            "heads.reduction:write_reduction",
            {"explained_variance": HEADS.study.explained_variance},
        ),
    shell:
        RUN_STEP


rule choose_findings:
    input:
        **HEADS.embedding_inputs(HEADS.main),
        backbone=HEADS.model(HEADS.main),
    output:
        findings=f"{HEADS.root}/chosen.json",
    log:
        f"{OUT}/logs/heads/chosen.log",
    conda:
        ANALYSIS_ENV
    resources:
        **needs(mem_mb=for_embeddings, minutes=30),
    params:
        **step(
            "heads.findings:choose_findings",
            {
                "has_head": HEADS.study.backbones[HEADS.main].has_head,
                "candidates": HEADS.study.findings,
                "rule": HEADS.study.finding_rule,
            },
        ),
    shell:
        RUN_STEP


rule detect:
    input:
        **HEADS.embedding_inputs(HEADS.main),
        backbone=HEADS.model(HEADS.main),
    output:
        probes=HEADS.summary("probes"),
        shap=HEADS.summary("shap"),
        projection=HEADS.summary("projection"),
    log:
        f"{OUT}/logs/heads/detect.log",
    conda:
        ANALYSIS_ENV
    threads: CONFIG.compute.threads
    resources:
        **needs(mem_mb=for_embeddings, minutes=60),
    params:
        **step(
            "heads.detection:detect",
            {
                "has_head": HEADS.study.backbones[HEADS.main].has_head,
                "shap_finding": HEADS.study.shap_finding or HEADS.study.findings[0],
                "plotted_images": HEADS.study.plotted_images,
                "old_age": HEADS.old_age,
            },
        ),
    shell:
        RUN_STEP
