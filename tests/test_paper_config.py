"""`config/paper.yaml` from made-up CheXpert and MIMIC trees to its tables, at a tiny size."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml

from cxrfair.config.base import merged
from tests import trees

PAPER = Path(__file__).parents[1] / "config" / "paper.yaml"
NETWORK = {"architecture": "small", "image_size": 16}
TRAINING = {"network": NETWORK, "epochs": 2, "batch_size": 32}
SCALED_DOWN = {
    "age_study": {"gammas": [4], "methods": ["erm", "slope"], "seeds": [0], "training": TRAINING},
    "head_study": {
        "seeds": [0],
        "heads": ["xgboost"],
        "retraining": [],
        "combined": [],
        "training": TRAINING,
    },
    "compute": {"threads": 1},
}


def test_the_papers_config_runs_on_both_datasets_as_downloaded(tmp_path):
    truth = {
        "chexpert": trees.chexpert(tmp_path / "data/chexpert", 200, layout="batches", size=16),
        "mimic": trees.mimic(tmp_path / "data/mimic", 200, size=16),
    }
    broken = truth["mimic"]["path"][0]
    broken.write_bytes(broken.read_bytes()[:200])
    config = merged(yaml.safe_load(PAPER.read_text()), SCALED_DOWN)
    config["head_study"]["backbones"] = {"small": {"network": NETWORK, "train_on": "chexpert"}}
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(config))

    command = [sys.executable, "-m", "snakemake", "--snakefile", PAPER.parents[1] / "Snakefile"]
    command += ["--cores", "2", "--configfile", "small.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]

    results = tmp_path / "results/paper"
    ages = pd.read_csv(results / "tables/age_runs.csv")
    assert set(ages[["dataset", "target", "method"]].itertuples(index=False)) == {
        (*task, method)
        for task in [("chexpert", "Pleural Effusion"), ("mimic", "Cardiomegaly")]
        for method in ("erm", "slope")
    }
    assert ages["auc"].notna().all()
    heads = pd.read_csv(results / "tables/head_runs.csv").query("method == 'xgboost'")
    assert set(heads["test_dataset"]) == set(truth)
    assert set(heads["finding"]) >= set(trees.VISIBLE_FINDINGS)
    assert heads["auprc"].notna().all()

    frontal = truth["chexpert"].query("view != 'LATERAL'")
    compared = frontal[frontal["race"].isin(["White", "Black", "Asian"])]
    for cohort, expected in {"pleural_effusion": frontal, "heads": compared}.items():
        kept = pd.read_parquet(results / f"cohorts/chexpert-{cohort}/cohort.parquet")
        assert set(kept["image_id"]) == set(expected["image_id"])
    excluded = pd.read_csv(results / "cohorts/mimic-cardiomegaly/excluded.csv")
    assert excluded.query("reason == 'unreadable file'")["image_id"].tolist() == [broken.stem]
