"""The least squares line (1.6) after every trial, from running sums."""

from typing import NamedTuple

import numpy as np

from limen.controller.estimates.problem import Array, Problem, Trials

SLOPE_FACTOR = 5.0  # the fitted slope is held this close to the guessed one
_LEAST_CORRELATION = 1e-7  # less is rounding error


class Moments(NamedTuple):
    """Each holds a value for each new trial, over all trials up to it. `excess` is y − size·p."""

    size: Array
    level: Array  # mean
    excess: Array  # mean
    root_mean_square: Array  # of the excess, in a trial of size 1
    slope: Array  # 0 where it is undefined or not positive


class Regression:
    """Sums trial by trial, so the result is the same to the last bit however the trials arrive."""

    def __init__(self, p: float) -> None:
        self._p = p
        self._sums = np.zeros((6, 1))
        self.seen = 0

    def catch_up(self, trials: Trials) -> Moments:
        """For the trials since the last call; there must be some."""
        origin, new = trials.x[0], slice(self.seen, trials.n)
        u, size = trials.x[new] - origin, trials.size[new]
        with np.errstate(all="ignore"):
            excess = trials.y[new] - size * self._p
            terms = np.array([size, size * u, size * u * u, excess, excess * u, excess * excess / size])
            sums = np.concatenate([self._sums, terms], axis=1).cumsum(axis=1)[:, 1:]
            total, su, suu, se, sue, see = sums
            level, count = su / total, np.arange(self.seen + 1.0, trials.n + 1)
            variation, covariation = suu - su * level, sue - se * level
            rising = (variation > 0) & (covariation > _LEAST_CORRELATION * np.sqrt(variation) * np.sqrt(see))
            slope = np.where(rising, covariation / variation, 0.0)
        self._sums, self.seen = sums[:, -1:].copy(), trials.n
        return Moments(total, origin + level, se / total, np.sqrt(see / count), slope)


def working_slopes(problem: Problem, moments: Moments, guessed: float | None) -> Array:
    """The fitted slopes, held near the guess, which stands in where they are undefined or not positive.

    With no guess, the responses set their own scale. That overstates the slope far from the root, so it is no floor.
    """
    guess = guessed or np.maximum(moments.root_mean_square, 1e-150) / problem.spread
    floor = guessed / SLOPE_FACTOR if guessed else 0.0
    return np.where(moments.slope > 0, np.minimum(np.maximum(moments.slope, floor), guess * SLOPE_FACTOR), guess)


class LeastSquares:
    """Where the working line crosses p."""

    def __init__(self, problem: Problem, slope: float | None) -> None:
        self._problem, self._slope = problem, slope
        self._regression = Regression(problem.target.p)

    def __call__(self, trials: Trials) -> float:
        moments = self._regression.catch_up(trials)
        slope = float(working_slopes(self._problem, moments, self._slope)[-1])
        return float(moments.level[-1]) - float(moments.excess[-1]) / slope


class RobbinsMonroSteps:
    """x − (y − p)/(n·b) with each trial's own working slope b, as the mean of x − (y − p)/b over the levels applied."""

    def __init__(self, problem: Problem, slope: float | None, max_step: float) -> None:
        self._problem, self._slope, self._max_step = problem, slope, max_step
        self._regression = Regression(problem.target.p)
        self._pull = np.zeros(1)

    def __call__(self, trials: Trials) -> float:
        new = slice(self._regression.seen, trials.n)
        moments = self._regression.catch_up(trials)
        excess, most = trials.y[new] - trials.size[new] * self._problem.target.p, self._max_step * moments.size
        with np.errstate(over="ignore"):
            pulls = np.clip(excess / working_slopes(self._problem, moments, self._slope), -most, most)
        self._pull = np.concatenate([self._pull, pulls]).cumsum()[-1:].copy()
        return float(moments.level[-1] - self._pull[0] / moments.size[-1])
