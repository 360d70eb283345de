"""Deep feature reweighting (Kirichenko et al., 2023): refit the last layer on balanced cells."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression

from cxrfair.core.errors import UserError
from cxrfair.data.samples import Samples
from cxrfair.training.frozen import FrozenNetwork, Model
from cxrfair.training.methods.cells import balanced_cells
from cxrfair.training.methods.last_layer import LastLayer, Layer, Scaling

_INVERSE_PENALTIES = (0.01, 0.03, 0.07, 0.1, 0.3, 0.7, 1.0)
_MIN_PATIENTS = 30
# Cutting every cell to the smallest could leave a handful of images. Weights make up the rest.
_LEAST_PER_CELL = 20
# LIBLINEAR's own default. On real embeddings, scikit-learn's takes up to six times as long.
_TOLERANCE = 0.01


class FeatureReweighting(LastLayer):
    """The refit needs images that the features were not learnt from.

    Those are the validation images, half of which choose the penalty. A frozen backbone has learnt
    from neither split, so there the training images are refitted on, and validation chooses.
    """

    def __init__(
        self, training: Samples, feature_count: int, *, subsets: int, inverse_penalty: float | None
    ) -> None:
        super().__init__(training, feature_count)
        self.subsets, self.inverse_penalty = subsets, inverse_penalty

    def finish(
        self,
        network: Model,
        training: Samples,
        validation: Samples,
        embed: Callable[[Samples], np.ndarray],
    ) -> None:
        self.is_frozen = isinstance(network, FrozenNetwork)
        self.rng = np.random.default_rng(torch.initial_seed())
        super().finish(network, training, validation, embed)

    def refit(self, finding: int, training: Samples, validation: Samples) -> Layer:
        scaling = Scaling.of(training.inputs)
        training, validation = (e.with_inputs(scaling(e.inputs)) for e in (training, validation))
        fitted, tried, judged = training, training, validation
        if not self.is_frozen:
            half = pd.factorize(validation.table["patient_id"])[0] % 2 == 0
            fitted, tried, judged = validation, validation.subset(half), validation.subset(~half)
        if np.ptp(fitted.labels[:, finding]) == 0:
            raise UserError(
                f"DFR needs validation images with and without {fitted.findings[finding]}. "
                "Raise split.validation_fraction."
            )

        def worst_accuracy(inverse_penalty: float) -> float:
            weight, bias = self._mean_fit(tried, finding, inverse_penalty, subsets=3)
            right = pd.Series((judged.inputs @ weight + bias > 0) == judged.labels[:, finding])
            return right.groupby(_cells(judged, finding)).mean().min()

        can_tune = len(judged) and np.ptp(tried.labels[:, finding])
        options = _INVERSE_PENALTIES if can_tune else _INVERSE_PENALTIES[-1:]
        # Of equal ones the weakest penalty wins, since the strongest may leave no weight at all.
        chosen = self.inverse_penalty or max(reversed(options), key=worst_accuracy)
        return scaling.undone(self._mean_fit(fitted, finding, chosen, self.subsets))

    def _mean_fit(
        self, images: Samples, finding: int, inverse_penalty: float, subsets: int
    ) -> Layer:
        """The mean of ℓ1-penalised logistic fits, each on a random subset with balanced cells."""
        cells, layers = _cells(images, finding), []
        members = [np.flatnonzero(cells == cell) for cell in np.unique(cells)]
        size = max(min(map(len, members)), _LEAST_PER_CELL)
        for _ in range(subsets):
            rows = np.concatenate([self.rng.permutation(each)[:size] for each in members])
            weights = size / np.bincount(cells[rows])[cells[rows]]
            fit = LogisticRegression(
                C=inverse_penalty, l1_ratio=1, solver="liblinear", tol=_TOLERANCE, random_state=0
            )
            fit.fit(images.inputs[rows], images.labels[rows, finding], weights)
            layers.append([*fit.coef_[0], *fit.intercept_])
        *weight, bias = np.mean(layers, axis=0)
        return np.array(weight), bias


def _cells(images: Samples, finding: int) -> np.ndarray:
    return balanced_cells(images, _MIN_PATIENTS, by_label=True)[finding]
