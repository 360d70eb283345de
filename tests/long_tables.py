"""Synthetic predictions of all three studies, and the long tables that they evaluate to.

Each `*_family(folder)` writes one family's files and returns a `Stored`, whose `evaluate()` and
`operating_point()` write a table and return its path.
"""

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.cohorts import THRESHOLD, simulate
from cxrfair.config.head_study import OperatingPointSettings
from cxrfair.config.statistics import StatisticsSettings
from cxrfair.core.attributes import BUILT_IN, Attribute
from cxrfair.core.notes import PredictionNotes
from cxrfair.core.stored import write_frame
from cxrfair.evaluation.family import FamilyPredictions
from cxrfair.evaluation.group_curves import write_group_curves
from cxrfair.evaluation.keys import RunKeys
from cxrfair.evaluation.operating_point import write_operating_point
from cxrfair.evaluation.runs import evaluate

SETTINGS = StatisticsSettings(draws=100)
FINDINGS = ("Pleural Effusion", "Edema")
WEIGHT = Attribute(
    name="weight", continuous=True, groups=("Light", "Heavy"), cut=80, step=20, bounds=(40, 140)
)


def images(patients=1500, findings=FINDINGS, seed=0):
    """A fair model's predictions for some findings, with a fifth of the patients in validation."""
    rng = np.random.default_rng(seed)
    rows = simulate(rng, patients).astype(dict.fromkeys(["sex", "race", "view"], "str"))
    rows["weight"] = rng.uniform(40, 140, patients)[rows.patient_id]
    outcomes = rows[["label", "score"]].to_numpy()
    for position, finding in enumerate(findings):
        rows[[f"{finding}_label", f"{finding}_score"]] = np.roll(outcomes, 97 * position, axis=0)
    return rows.drop(columns=["label", "score"]).assign(
        image_id=[f"image{row:06d}" for row in rows.index],
        split=np.where(rows.patient_id % 5 == 4, "validation", "test"),
        patient_id=[f"patient{number:06d}" for number in rows.patient_id],
    )


def shifted(rows, change=0, noise=0.1, name=""):
    """With `change`, and noise that is seeded by `name`, added to every score's logit."""
    rng = np.random.default_rng(crc32(str(name).encode()))
    scores = rows.filter(like="_score")
    return rows.assign(
        **{c: expit(logit(scores[c]) + change + rng.normal(0, noise, len(rows))) for c in scores}
    )


@dataclass
class Stored:
    folder: Path
    attributes: list[str]
    predictions: list[Path] = field(default_factory=list)
    runs: list[RunKeys] = field(default_factory=list)

    def add(self, rows, notes=None, **keys):
        """Store one run. `notes` and `keys` override the usual ones."""
        findings = [name.removesuffix("_label") for name in rows.filter(like="_label")]
        usual = {
            "dataset": "site",
            "reader": "phantom",
            "synthetic": True,
            "credit": "",
            "missing_attributes": [],
            "notes": [],
            "attributes": (*BUILT_IN.values(), WEIGHT),
            "population": "site",
            "split": {},
            "thresholds": dict.fromkeys(findings, THRESHOLD),
            "seconds": 60.0 + len(self.runs),
            "parameters": 1000,
            "training_images": 5000,
            "device": "cpu",
        }
        self.predictions.append(self.folder / f"run{len(self.runs)}.parquet")
        write_frame(rows, self.predictions[-1], PredictionNotes(**usual | (notes or {})))
        where = {"dataset": "site", "test_dataset": "site", "split_seed": 0, "seed": 0}
        if keys["study"] == "study":
            where["studied"] = " + ".join(self.attributes)
        self.runs.append(RunKeys(**where | {"label": keys["method"].upper()} | keys))

    def evaluate(self, settings=SETTINGS):
        path = self.folder / "statistics.parquet"
        evaluate(
            predictions=self.predictions,
            runs=self.runs,
            attributes=self.attributes,
            settings=settings,
            statistics=path,
        )
        return path

    def family(self, settings=SETTINGS):
        return FamilyPredictions(self.predictions, self.runs, settings, self.attributes)

    def curves(self):
        write_group_curves([self.family()], self.folder / "curves.parquet")
        return self.folder / "curves.parquet"

    def operating_point(self, settings=SETTINGS, **point):
        path = self.folder / "operating_point.parquet"
        write_operating_point(
            predictions=self.predictions,
            runs=self.runs,
            settings=OperatingPointSettings(**point),
            statistics=settings,
            operating_point=path,
        )
        return path


def age_family(folder, gammas=(0, 4), seeds=(0, 1), rows=None):
    """ERM leans on age, `slope` less so, and `ours` not at all. `slope@0.5` is a sweep point."""
    stored, rows = Stored(folder, ["age"]), images(findings=FINDINGS[:1]) if rows is None else rows
    leanings = {"erm": 0.3, "slope": 0.1, "slope_no_affinity": 0.15, "slope@0.5": 0.2, "ours": 0}
    special = {
        "slope_no_affinity": {"role": "ablation"},
        "slope@0.5": {"role": "sweep point", "sweep": "slope", "swept_value": 0.5},
    }
    for gamma, (method, leaning), seed in product(gammas, leanings.items(), seeds):
        kept = rows[
            np.random.default_rng(0).random(len(rows)) < np.exp(gamma * (rows.age - 70) / 150)
        ]
        stored.add(
            shifted(kept, leaning * (kept.age - 60) / 10, name=(gamma, method, seed)),
            study="age",
            target=FINDINGS[0],
            gamma=gamma,
            method=method,
            baseline="erm",
            seed=seed,
            **special.get(method, {}),
        )
    return stored


def head_family(folder, seeds=(0, 1), rows=None, notes=None, **keys):
    """The original head finds less in Black patients, `linear` a little less, `xgboost` not."""
    stored, rows = Stored(folder, ["sex", "age", "race"]), images() if rows is None else rows
    missed = (rows.race == "Black") * rows.filter(like="_label").max(axis=1)
    for (method, loss), seed in product(
        {"original": 2, "linear": 1.5, "xgboost": 0}.items(), seeds
    ):
        usual = {"backbone": "cnn", "backbone_label": "A CNN", "retrains_network": False}
        stored.add(
            shifted(rows, -loss * missed, name=(method, seed)),
            notes,
            study="head",
            method=method,
            baseline="original",
            seed=seed,
            classifier=None if method == "original" else method,
            **usual | keys,
        )
    return stored


def study_family(
    folder,
    attributes=("sex", "weight"),
    confounding=(0, 1.4),
    folds=2,
    seeds=(0,),
    external=False,
    fair="dfr",
    patients=1500,
):
    """Under confounding ERM leans on sex and weight, and the `fair` method does not."""
    stored, rows = Stored(folder, list(attributes)), images(patients)
    fold_of = pd.factorize(rows.patient_id)[0] % folds
    for level, method, fold, seed in product(confounding, ["erm", fair], range(folds), seeds):
        tested = rows.assign(split=np.where(external | (fold_of == fold), "test", "validation"))
        lean = level * (method == "erm") * (0.5 * (rows.sex == "Male") + (rows.weight - 90) / 100)
        stored.add(
            shifted(tested, lean, name=(level, method, fold, seed)),
            {"probes": {"sex": 0.8 + fold / 10}},
            study="study",
            test_dataset="other" if external else "site",
            target=" + ".join(FINDINGS),
            confounding=level,
            fold=fold,
            method=method,
            baseline="erm",
            seed=seed,
        )
    return stored
