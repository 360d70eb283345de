"""The largest of some signed differences: its interval, p-value and noise floor.

All three come from the same lower bounds, so they cannot disagree.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from cxrfair.config.statistics import StatisticsSettings
from cxrfair.evaluation.estimate import Errors, Estimate

ALPHA = 0.05
MAX_Z = 20  # A p-value of 1e-88.
MAX_STEPS = 100
ROUNDING_ERROR = 1e-9
INTERVALS = ("ci_low", "ci_high", "patients_ci_low", "patients_ci_high")


def adjust(p_values: NDArray, rate: float, weights: NDArray | float = 1) -> tuple[NDArray, NDArray]:
    """Benjamini and Hochberg's adjusted p-values, and each test's level.

    An interval at that level excludes 0 just when the adjusted p-value is at most `rate`.
    """
    shares = np.broadcast_to(weights, p_values.shape) / np.mean(weights)
    weighted = np.minimum(p_values / shares, 1)
    # SciPy has this too, but importing its statistics would take a fifth of a usual audit's time.
    falling, adjusted = np.argsort(-weighted), np.empty(len(weighted))
    ranks = np.arange(len(weighted), 0, -1)
    adjusted[falling] = np.minimum.accumulate(weighted[falling] * (len(weighted) / ranks))
    return adjusted, rate * shares * max((adjusted <= rate).sum(), 1) / len(p_values)


class GapTest:
    """Of figure `a[i]` minus figure `b[i]`, whichever way round is positive.

    `shown` turns a difference into the figure that is reported. `allowance` is the gap that a
    fair model is expected to have.
    """

    def __init__(
        self,
        errors: Errors,
        pairs: tuple[NDArray, NDArray],
        settings: StatisticsSettings,
        shown: Callable[[NDArray], NDArray] = np.asarray,
        allowance: float = 0,
    ) -> None:
        self._errors, self._settings = errors, settings
        self._shown, self._allowance = shown, allowance
        value, (a, b) = errors.value, pairs
        self._a, self._b = np.where(value[a] >= value[b], [a, b], [b, a])
        self._sizes = value[self._a] - value[self._b]
        self.by_run = shown(np.abs(errors.values[a] - errors.values[b]).max(axis=0))
        # Seeds whose largest differences point different ways cancel in the signed means.
        self._cancelled = max(self.by_run.mean() - shown(self._sizes.max()), 0)

    @classmethod
    def against_zero(
        cls,
        estimate: Estimate,
        settings: StatisticsSettings,
        shown: Callable[[NDArray], NDArray] = np.asarray,
    ) -> "GapTest":
        count = len(estimate.values)
        pairs = np.arange(count), np.full(count, count)
        return cls(estimate.errors((-np.inf, np.inf)).with_zero(), pairs, settings, shown)

    @property
    def p_value(self) -> float:
        """The level at which the lower bound meets the allowance."""
        return float(-np.expm1(self._tests * np.log1p(-2 * ndtr(-self._z)))) if self._z else 1.0

    def z_at(self, level: float | NDArray) -> Any:
        """The quantile that makes the pairs' intervals simultaneous at `level`, by Šidák's rule."""
        return -ndtri(-np.expm1(np.log1p(-level) / self._tests) / 2)

    def low(self, level: float = ALPHA) -> float:
        return float(self._shown(np.maximum(self._lows(self.z_at(level)).max(), 0)))

    def with_runs_fixed(self) -> "GapTest":
        if self._errors.with_runs_fixed() is self._errors:
            return self
        fixed = copy(self)
        fixed._errors = self._errors.with_runs_fixed()
        return fixed

    def intervals(self, ceiling: float = np.inf) -> dict[str, Any]:
        """The columns for the interval over patients and seeds, and over patients alone."""
        ends = self.low(), min(self.high(), ceiling)
        fixed = self.with_runs_fixed()  # After `low`, so that it keeps the number of tests.
        alone = ends if fixed is self else (fixed.low(), min(fixed.high(), ceiling))
        return dict(zip(INTERVALS, [*ends, *alone], strict=True))

    def high(self) -> float:
        """To be under a margin, every pair must be. That needs no allowance for their number."""
        highs = np.fmin(-self._errors.lower_bounds(self._b, self._a), np.inf)
        return float(self._shown(highs.max()) + self._cancelled)

    def noise_floor(self) -> float:
        """The gap at which differences in these proportions would have p = 0.05."""
        excess = self._sizes - self._allowance
        reach = self._sizes - self._lows(self.z_at(ALPHA))
        widest = self._sizes.argmax()
        passed = (excess / reach).max()
        noise = excess[widest] / passed if passed > 0 else reach[widest]
        floor = self._shown(self._allowance + noise) + self._cancelled
        return float(floor) if np.isfinite(floor) else np.nan

    def growth_to_settle(self, level: float, margin: float) -> float:
        """The multiple of the patients that would show this gap, or keep it under `margin`."""
        with np.errstate(divide="ignore"):
            growth = ((self._sizes - self._lows(self.z_at(level))) / self._sizes).min()
        value = self.by_run.mean()
        if value < margin:
            growth = min(growth, (self.high() - value) / (margin - value))
        return float(growth**2)

    def _lows(self, z: float) -> NDArray:
        """Where a bound cannot be had, it is -inf."""
        return np.fmax(self._errors.lower_bounds(self._a, self._b, z) - ROUNDING_ERROR, -np.inf)

    @cached_property
    def _z(self) -> float:
        def beyond(z: float) -> float:
            return self._lows(z).max() - self._allowance

        if (self._sizes <= self._allowance).all() or beyond(0) <= 0:
            return 0
        for floor, ceiling in [(0, 4), (4, MAX_Z)]:
            if beyond(ceiling) < 0:
                return _zero_of(beyond, floor, ceiling)
        return MAX_Z

    @cached_property
    def _tests(self) -> float:
        """How many independent tests the pairs amount to, by simulation.

        The chance that any pair passes `z` is the sum of their chances, times the mean of one over
        the number that pass when a random one does (Owen, Maximov and Chertkov, 2019).
        """
        a, b, draws = self._a, self._b, self._settings.draws
        if len(a) == 1:
            return 1
        z = max(self._z, -ndtri(ALPHA / 2 / len(a)))
        covariance = self._errors.covariance + 1e-18 * np.eye(len(self._errors.covariance))
        error = np.sqrt(np.abs(covariance[a, a] + covariance[b, b] - 2 * covariance[a, b])) + 1e-18
        normal, chosen, uniform = _random_draws(self._settings.seed, draws, len(covariance), len(a))
        spread, axes = np.linalg.eigh(covariance)
        noise = normal @ (axes * np.sqrt(spread.clip(0)) @ axes.T)
        each = np.arange(draws)
        present = (noise[each, a[chosen]] - noise[each, b[chosen]]) / error[chosen]
        wanted = -ndtri((1 - uniform) * ndtr(-z))
        direction = covariance[a[chosen]] - covariance[b[chosen]]
        noise += direction * ((wanted - present) / error[chosen])[:, None]
        passing = (np.abs(noise[:, a] - noise[:, b]) >= z * error).sum(axis=1)
        return max(len(a) * (1 / passing.clip(1)).mean(), 1)


@lru_cache(maxsize=32)
def _random_draws(seed: int, draws: int, figures: int, pairs: int) -> tuple[NDArray, ...]:
    rng = np.random.default_rng(seed)
    return rng.normal(size=(draws, figures)), rng.integers(pairs, size=draws), rng.random(draws)


def _zero_of(falling: Callable[[float], float], low: float, high: float) -> float:
    """By Anderson and Björck's false position, which takes few steps on a nearly straight line."""
    (far, at_far), (near, at_near) = (low, falling(low)), (high, falling(high))
    for _ in range(MAX_STEPS):
        guess = near - at_near * (near - far) / (at_near - at_far)
        at_guess = falling(guess)
        if abs(at_guess) <= ROUNDING_ERROR / 1000:
            break
        if (at_guess > 0) == (at_near > 0):
            shrink = 1 - at_guess / at_near
            at_far *= shrink if shrink > 0 else 0.5
        else:
            far, at_far = near, at_near
        near, at_near = guess, at_guess
    return float(guess)
