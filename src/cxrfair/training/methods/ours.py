"""Ours: train with the slope penalty, then remove the age trend that is left from the last layer.

A penalty only trades slope against loss, and sees it through small batches. The last layer is
linear, so there the slope over all images can be set to zero exactly, with nothing to tune.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from cxrfair.training.batches import Images, probabilities
from cxrfair.training.methods.slope import SlopePenalty
from cxrfair.training.network import Network

_NEWTON_STEPS = 8


class Decorrelated(SlopePenalty):
    def finish(
        self,
        network: Network,
        training: Images,
        validation: Images,
        embed: Callable[[Images], np.ndarray],
    ) -> None:
        assert network.head
        seen, held_out = (
            Sample(embed(each).astype(float), each.labels[:, 0], each.table)
            for each in (training, validation)
        )
        weight, bias = (
            each.detach().cpu().numpy()[0] for each in (network.head.weight, network.head.bias)
        )
        corrected = decorrelate(weight, bias, seen, held_out)
        with torch.no_grad():
            for parameter, values in zip(network.head.parameters(), corrected, strict=True):
                parameter.copy_(torch.tensor(values, dtype=torch.float32))


@dataclass(frozen=True)
class Sample:
    features: np.ndarray
    labels: np.ndarray
    table: pd.DataFrame
    """With `age` and `patient_id`."""

    def within_label(self, values: np.ndarray) -> np.ndarray:
        """Each value less the mean of the images that share its label."""
        centred = values.astype(float)
        for label in np.unique(self.labels):
            centred[self.labels == label] -= centred[self.labels == label].mean(0)
        return centred

    @property
    def years(self) -> np.ndarray:
        return self.within_label(self.table["age"].to_numpy())

    def slope(self, weight: np.ndarray) -> tuple[float, float]:
        """The logits' slope on age within labels, and its variance over patients."""
        years, logits = self.years, self.within_label(self.features @ weight)
        spread = years @ years or np.inf
        slope = years @ logits / spread
        patients = pd.factorize(self.table["patient_id"])[0]
        errors = np.bincount(patients, years * (logits - slope * years))
        return float(slope), float(errors @ errors / spread**2)


def decorrelate(
    weight: np.ndarray, bias: float, training: Sample, validation: Sample
) -> tuple[np.ndarray, float]:
    """A last layer whose logits do not trend with age among images of the same label."""
    mean, spread = training.features.mean(0), training.features.std(0)
    scale = np.where(spread > 1e-6 * spread.max(), spread, np.inf)
    standardised = (training.features - mean) / scale
    change, shift = _refit(standardised, training, training.features @ weight + bias)
    refitted = weight + change / scale

    # The features' own estimate of age. Taking a multiple of it away needs no age at test time.
    centred, ridge = training.within_label(standardised), len(weight) * np.eye(len(weight))
    age_estimate = np.linalg.solve(centred.T @ centred + ridge, centred.T @ training.years) / scale
    trust = _trust_in_training(refitted, training, validation)
    trend = trust * training.years @ training.features + validation.years @ validation.features
    multiple = trend @ refitted / (trend @ age_estimate) if trend @ age_estimate > 0 else 0
    corrected = refitted - multiple * age_estimate
    return corrected, float(bias + shift - mean @ (corrected - weight))


def _refit(
    standardised: np.ndarray, training: Sample, logits: np.ndarray
) -> tuple[np.ndarray, float]:
    """A ridge-penalised change to the logits, fitted beside age so that it has no use for age."""
    count, age = standardised.shape[1], training.table["age"].to_numpy()
    design = np.column_stack([standardised, np.ones(len(logits)), (age - age.mean()) / 10])
    # As for the linear head: a prior under which the change has variance 2.
    penalty = np.diag([*[count / 2] * count, 1, 1])
    change = np.zeros(count + 2)
    for _ in range(_NEWTON_STEPS):
        chance = probabilities(logits + design @ change)
        curvature = design.T @ (design * (chance * (1 - chance))[:, None]) + penalty
        step = np.linalg.solve(curvature, design.T @ (chance - training.labels) + penalty @ change)
        change -= step / max(1, np.sqrt(np.mean((design @ step) ** 2)))  # Never far at once.
    return change[:count], float(change[count])


def _trust_in_training(weight: np.ndarray, training: Sample, validation: Sample) -> float:
    """The weight of a training image against a validation image, from 0 to 1.

    Training images are many, but their slope fades as a network memorises them. Whatever part of
    the two slopes' difference exceeds three standard errors is taken as that bias. A false alarm
    is costly, as it leaves the estimate to the few validation images.
    """
    (seen, seen_variance), (held_out, held_out_variance) = (
        training.slope(weight),
        validation.slope(weight),
    )
    squared_bias = (seen - held_out) ** 2 - 3**2 * (seen_variance + held_out_variance)
    return (
        seen_variance / (seen_variance + squared_bias)
        if squared_bias > 0 and held_out_variance
        else 1.0
    )
