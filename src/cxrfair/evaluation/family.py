"""The stored predictions of runs that are evaluated together."""

import hashlib
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cxrfair.config.statistics import StatisticsSettings
from cxrfair.core.attributes import DEMOGRAPHICS, Attribute, with_old_age
from cxrfair.core.columns import TEST, label_column, score_column
from cxrfair.core.errors import UserError
from cxrfair.core.notes import PredictionNotes
from cxrfair.core.stored import read_frame, read_notes
from cxrfair.evaluation.cases import Cases
from cxrfair.evaluation.keys import RunKeys
from cxrfair.evaluation.table import RUN_COLUMNS, Result, table_of

_MARKS = ("synthetic", "seen_by_backbone")


@dataclass(frozen=True)
class Scored:
    """One run's file of predictions."""

    path: Path
    keys: RunKeys
    notes: PredictionNotes

    def test_rows(self) -> pd.DataFrame:
        rows = read_frame(self.path)
        rows = rows[rows["split"] == TEST].sort_values("image_id", ignore_index=True)
        if rows.empty:
            raise UserError(f"{self.path} has no test images. Use more data, or a smaller shift.")
        return rows

    @property
    def columns(self) -> dict[str, Any]:
        swept = self.keys.swept_value if self.notes.swept_value is None else self.notes.swept_value
        about = {name: getattr(self.notes, name) for name in RUN_COLUMNS[-4:]}
        return dict(self.keys) | about | {"swept_value": None if swept is None else str(swept)}


class FamilyPredictions:
    """It numbers patients and images once, so that none counts twice in any mean."""

    def __init__(
        self,
        predictions: Sequence[Path],
        runs: Sequence[RunKeys],
        settings: StatisticsSettings,
        studied: Sequence[str] = (),
    ) -> None:
        """`studied` names the attributes that the methods are to make fair."""
        self.files = [
            Scored(path, keys, read_notes(path, PredictionNotes))
            for path, keys in zip(predictions, runs, strict=True)
        ]
        first = self.files[0]
        self.findings = list(first.notes.thresholds)
        self._tests = {key: file.test_rows() for key, file in self._by_test_set().items()}
        images = pd.concat(self._tests.values()).drop_duplicates("image_id").sort_values("image_id")
        self._images = pd.Index(images["image_id"])
        self._patients, self.patient_ids = pd.factorize(images["patient_id"], sort=True)
        papers = [attribute.name for attribute in DEMOGRAPHICS]
        self.attributes: tuple[Attribute, ...] = tuple(
            each
            for each in with_old_age(first.notes.attributes, settings.old_age)
            if (first.keys.study == "study" or each.name in papers) and each.is_recorded(images)
        )
        self.studied = [each for name in studied for each in self.attributes if each.name == name]
        described = images.drop(columns=list(map(score_column, self.findings)))
        self.fingerprint = hashlib.sha256(described.to_csv(index=False).encode()).hexdigest()

    def _by_test_set(self) -> dict[tuple[Any, ...], Scored]:
        return {_test_set(file.keys): file for file in reversed(self.files)}

    def by_method(self) -> list[list[Scored]]:
        """The files of each method at each γ or confounding."""
        together: dict[tuple[object, ...], list[Scored]] = {}
        for file in self.files:
            keys = file.keys
            together.setdefault((keys.gamma, keys.confounding, keys.method), []).append(file)
        return list(together.values())

    def stacked(self, files: Sequence[Scored]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """One method's test rows, file after file, and the numbering that `Cases` takes."""
        tests = [file.test_rows() for file in files]
        for file, test in zip(files, tests, strict=True):
            if not test["image_id"].equals(self._tests[_test_set(file.keys)]["image_id"]):
                raise UserError(
                    f"{file.path} is not on the other runs' test images. Delete it and run again."
                )
        rows, runs = pd.concat(tests, ignore_index=True), repeats(files)
        folds = sorted({file.keys.fold or 0 for file in files})
        images = self._images.get_indexer(rows["image_id"])
        of_files = {
            "file": range(len(files)),
            "run": [runs.index((file.keys.split_seed, file.keys.seed)) for file in files],
            "fold": [folds.index(file.keys.fold or 0) for file in files],
        }
        numbering = {name: np.repeat(of, list(map(len, tests))) for name, of in of_files.items()}
        return rows, pd.DataFrame({"patient": self._patients[images], "image": images, **numbering})

    def cases(
        self, rows: pd.DataFrame, numbering: pd.DataFrame, finding: str, thresholds: Sequence[Any]
    ) -> Cases:
        """`thresholds` has a number, or None, for each of the files."""
        labels, scores = (
            rows[column(finding)].to_numpy(float) for column in (label_column, score_column)
        )
        by_image = np.array(thresholds, dtype=float)[numbering["file"]]
        count = len(self.patient_ids)
        return Cases.of(finding, numbering, labels, scores, by_image, patient_count=count)


def _test_set(keys: RunKeys) -> tuple[Any, ...]:
    return keys.split_seed, keys.fold, keys.gamma, keys.confounding


def repeats(files: Sequence[Scored]) -> list[tuple[int, int]]:
    """The split seeds and seeds, in the order that pairs them between methods."""
    return sorted({(file.keys.split_seed, file.keys.seed) for file in files})


def by_run(files: Sequence[Scored], values: Sequence[float | None]) -> np.ndarray:
    """From a value for each file, each run's mean over its folds."""
    runs = [repeats(files).index((file.keys.split_seed, file.keys.seed)) for file in files]
    return np.bincount(runs, np.array(values, dtype=float)) / np.bincount(runs)


def labelled(parts: Sequence[tuple[Sequence[Scored], Sequence[Result]]]) -> pd.DataFrame:
    """The long table."""
    table = table_of(result for _, results in parts for result in results)
    return pd.concat([run_columns(parts), table], axis=1)


def run_columns(parts: Sequence[tuple[Sequence[Scored], Sized]]) -> pd.DataFrame:
    """For each of a part's rows, the columns that all of its files agree on."""
    agreed = []
    for files, _ in parts:
        first, *others = (file.columns for file in files)
        same = {k: v for k, v in first.items() if all(each[k] == v for each in others)}
        # A mean over several datasets keeps the marks and credits of each.
        marks = {name: any(getattr(file.notes, name) for file in files) for name in _MARKS}
        credits = dict.fromkeys(file.notes.credit for file in files if file.notes.credit)
        agreed.append(same | marks | {"credit": " ".join(credits)})
    types = dict.fromkeys(RUN_COLUMNS, "str") | dict.fromkeys(["gamma", "confounding"], "float")
    types |= dict.fromkeys(["split_seed", "fold", "seed"], "Int64")
    flags = ["retrains_network", "learns_actively", *_MARKS]
    keys = pd.DataFrame(agreed, columns=RUN_COLUMNS).astype(types | dict.fromkeys(flags, "bool"))
    return keys.loc[keys.index.repeat([len(rows) for _, rows in parts])].reset_index(drop=True)
