"""Ours: train with the slope penalty, then remove the age trend that is left from the last layer.

A penalty only trades slope against loss, and sees it through small batches. The last layer is
linear, so there the slope over all images can be set to zero exactly, with nothing to tune.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.optimize import brentq
from scipy.special import expit

from cxrfair.training.batches import Images
from cxrfair.training.methods.refit import refit
from cxrfair.training.methods.slope import SlopePenalty
from cxrfair.training.network import Network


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
        return self.within_label(self.age)

    @property
    def age(self) -> np.ndarray:
        return self.table["age"].to_numpy(float)

    @property
    def patients(self) -> np.ndarray:
        return pd.factorize(self.table["patient_id"])[0]

    def slope(self, weight: np.ndarray) -> tuple[float, float]:
        """The logits' slope on age within labels, and its variance over patients."""
        years, logits = self.years, self.within_label(self.features @ weight)
        spread = years @ years or np.inf
        slope = years @ logits / spread
        errors = np.bincount(self.patients, years * (logits - slope * years))
        return float(slope), float(errors @ errors / spread**2)


def decorrelate(
    weight: np.ndarray, bias: float, training: Sample, validation: Sample
) -> tuple[np.ndarray, float]:
    """A last layer whose decisions do not trend with age among images of the same label."""
    mean, spread = training.features.mean(0), training.features.std(0)
    scale = np.where(spread > 1e-6 * spread.max(), spread, np.inf)
    standardised, logits = (training.features - mean) / scale, training.features @ weight + bias
    change, shift = refit(standardised, training.labels, logits, training.age, training.patients)
    refitted = weight + change / scale

    # The features' own estimate of age. Taking a multiple of it away needs no age at test time.
    centred, ridge = training.within_label(standardised), len(weight) * np.eye(len(weight))
    age_estimate = np.linalg.solve(centred.T @ centred + ridge, centred.T @ training.years) / scale
    multiple = _levelling_multiple(refitted, age_estimate, training, validation)
    corrected = refitted - multiple * age_estimate
    return corrected, float(bias + shift - mean @ (corrected - weight))


def _levelling_multiple(
    weight: np.ndarray, age_estimate: np.ndarray, training: Sample, validation: Sample
) -> float:
    """How much of the age estimate to take away for the two labels' slopes to sum to zero.

    The slopes are those of a soft decision midway between the labels. Logits far from there change
    no decision, and can hide a trend by growing more extreme with age.
    """
    both = (training, validation)
    logits, estimates = (
        np.concatenate([each.features @ layer for each in both]) for layer in (weight, age_estimate)
    )
    labels = np.concatenate([each.labels for each in both])
    age = np.concatenate([each.age for each in both])
    trust = np.ones(len(labels))
    trust[: len(training.labels)] = _trust_in_training(weight, training, validation)

    to_slope, to_middle = np.zeros((2, len(labels)))
    for label in np.unique(labels):
        rows = labels == label
        share = trust[rows] / trust[rows].sum()
        years = age[rows] - share @ age[rows]
        to_middle[rows] = share / 2
        if np.ptp(age[rows]):
            to_slope[rows] = share * years / (share @ years**2)

    def slope(multiple: float) -> float:
        scores = logits - multiple * estimates
        return float(to_slope @ expit(scores - to_middle @ scores))

    # No trend is larger than the logits themselves. Features that know no age leave no root.
    limit = 2 * logits.std() / (estimates.std() or np.inf)
    return brentq(slope, -limit, limit) if slope(-limit) > 0 > slope(limit) else 0.0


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
