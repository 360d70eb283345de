rule age_splits:
    input:
        cohort=PLAN.cohort("{task}"),
    output:
        splits=f"{AGE.shift}/splits.parquet",
    log:
        f"{AGE.shift}/splits.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("data.splits:write_splits", AGE.split_settings),
    shell:
        RUN_STEP


rule warmup:
    input:
        unpack(AGE.training_inputs),
    output:
        warmup=f"{AGE.warmup}/checkpoint.pt",
        difficulty=f"{AGE.warmup}/difficulty.parquet",
    log:
        f"{AGE.warmup}/warmup.log",
    conda:
        TRAIN_ENV
    threads: CONFIG.compute.threads
    resources:
        **HARDWARE.network_needs(AGE.training, minutes=60),
    params:
        **step("training.age_jobs:warm_up", AGE.warmup_settings),
    shell:
        RUN_STEP


rule affinity:
    input:
        difficulty=rules.warmup.output.difficulty,
    output:
        affinity=f"{AGE.warmup}/affinity.parquet",
    log:
        f"{AGE.warmup}/affinity.log",
    localrule: True
    conda:
        ANALYSIS_ENV
    params:
        **step("training.affinity:write_affinity"),
    shell:
        RUN_STEP


rule age_train:
    input:
        unpack(AGE.training_inputs),
        unpack(AGE.warmup_outputs),
        unpack(AGE.equal_run),
    output:
        model=directory(f"{AGE.run}/model"),
        predictions=f"{AGE.run}/predictions.parquet",
        history=f"{AGE.run}/history.csv",
    log:
        f"{AGE.run}/train.log",
    conda:
        TRAIN_ENV
    threads: CONFIG.compute.threads
    resources:
        **HARDWARE.network_needs(AGE.training, minutes=240),
    params:
        **step("training.age_jobs:train", AGE.train_settings),
    shell:
        RUN_STEP
