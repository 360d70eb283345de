"""Fitting a head's classifier on reduced embeddings."""

import logging
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cxrfair.config.head_study import ActiveLearningSettings
from cxrfair.config.heads import Head
from cxrfair.core import plugins
from cxrfair.core.digest import identity
from cxrfair.core.notes import History
from cxrfair.core.plugins import Component
from cxrfair.core.storage import Storage, content_name
from cxrfair.data.samples import Samples
from cxrfair.heads.classifiers.base import Classifier
from cxrfair.heads.objective import paper_score, validation_measures
from cxrfair.heads.remembered import remembered
from cxrfair.training.balance import inverse_cell_frequency
from cxrfair.training.model_folder import Arrays

log = logging.getLogger(__name__)


@dataclass
class Fitter:
    """Fits one head. It is given training and validation rows only, already reduced."""

    head: Head
    validation: Samples
    features_name: str
    """Stands for the training features in the names of stored work."""
    attribute_columns: list[str]
    seed: int
    threads: int
    storage: Storage
    chosen: Component = field(init=False)
    classifier: Classifier = field(init=False)
    images: int = field(init=False)

    def search(self, training: Samples) -> float:
        """Choose the candidate with the paper's best score, and return the seconds that took."""
        candidates, scores, seconds = self.head.candidates, [], 0.0
        for self.chosen in candidates if len(candidates) > 1 else []:
            seconds += self.fit(training)[1]["seconds"]
            scores.append(paper_score(*self._on_validation()))
            log.info("score %.4f with %s", scores[-1], self.chosen.settings)
        self.chosen = candidates[int(np.argmax(scores or [0]))]
        return seconds

    def fit(self, training: Samples) -> tuple[str, dict[str, float]]:
        """The name that the fit is stored under, and its measures on validation."""
        weighted = self.head.mitigation == "weighted"
        weights = inverse_cell_frequency(training.strata) if weighted else np.ones(len(training))
        self.classifier = plugins.create(self.chosen, self.seed, self.threads)
        self.classifier.attributes = training.table[self.attribute_columns]
        data = [self.features_name, training.rows, training.labels, weights]
        if self.classifier.learns_from_groups:
            data += [self.validation.inputs, self.validation.labels]
            for images in (training, self.validation):
                columns = ["patient_id", *(each.name for each in images.attributes)]
                data += [images.table[columns].to_csv(), images.attributes]
        name = content_name(
            classifier=identity(self.chosen),
            data=data,
            attributes=None if self.chosen.version else self.classifier.attributes.to_csv(),
            seed=self.seed,
        )

        def fit_afresh() -> Arrays:
            self.classifier.fit_images(training, self.validation, weights)
            return self.classifier.arrays

        self.classifier.arrays, seconds = remembered(self.storage, "heads", name, fit_afresh)
        self.images = len(training)
        return name, {**validation_measures(*self._on_validation()), "seconds": seconds}

    def fit_once(self, training: Samples) -> History:
        seconds = self.search(training)
        measures = self.fit(training)[1]
        return [{**measures, "seconds": seconds or measures["seconds"]}]

    def fit_actively(self, pool: Samples, settings: ActiveLearningSettings) -> History:
        from cxrfair.heads.active import Learner, first_labelled, learn_actively

        def look(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            unlabelled = pool.subset(rows)
            return self.scores(unlabelled), unlabelled.inputs

        assert self.head.strategy
        self.search(pool.subset(first_labelled(settings, len(pool), self.seed)))
        learner = Learner(lambda rows: self.fit(pool.subset(rows)), look, self.features_name)
        return learn_actively(learner, pool, self.head.strategy, settings, self.seed, self.storage)

    def scores(self, images: Samples) -> np.ndarray:
        self.classifier.attributes = images.table.reindex(columns=self.attribute_columns)
        return self.classifier.scores(images.inputs)

    def _on_validation(self) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
        return self.validation.labels, self.scores(self.validation), self.validation.groups
