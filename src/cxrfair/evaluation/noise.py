"""The noise floor of a mean of gaps: what a fair model passes one time in twenty."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from cxrfair.evaluation.evidence import Evidence, estimates_of
from cxrfair.evaluation.significance import ALPHA

_DRAWS = 10_000
_GRID = np.linspace(0.01, 5, 25)


def noise_floor_of_mean(gaps: Sequence[Evidence], seed: int) -> float:
    """It lies below the mean of the gaps' own floors, since they are seldom all high at once."""
    return _floor(gaps, np.array([each.result.noise_floor for each in gaps]), seed)


def passes_noise(gaps: Sequence[Evidence], seed: int) -> bool:
    """Whether these very models' mean gap is more than the choice of patients would give."""
    floors = [each.test.with_runs_fixed().noise_floor() if each.test else np.nan for each in gaps]
    mean = np.mean([each.result.value for each in gaps])
    return bool(mean > _floor(gaps, np.array(floors), seed))


def _floor(gaps: Sequence[Evidence], floors: np.ndarray, seed: int) -> float:
    """Each gap is drawn with its own floor and number of pairs, and together with the others as
    far as their influences correlate."""
    if len(gaps) == 1 or np.isnan(floors).any():
        return float(floors.mean())
    influence = estimates_of(gaps).influence
    covariance = influence @ influence.T + 1e-18 * np.eye(len(gaps))
    spread = np.sqrt(covariance.diagonal())
    normal = np.random.default_rng(seed).multivariate_normal(
        np.zeros(len(gaps)), covariance / np.outer(spread, spread), _DRAWS, method="eigh"
    )
    by_chance = np.zeros(_DRAWS)
    for gap, floor, draws in zip(gaps, floors, np.abs(normal.T), strict=True):
        assert gap.test
        largest_of_pairs = gap.test.z_at(2 * ndtr(-_GRID))
        by_chance += floor / gap.test.z_at(ALPHA) * np.interp(draws, _GRID, largest_of_pairs)
    return float(np.quantile(by_chance / len(gaps), 1 - ALPHA))
