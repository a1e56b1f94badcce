"""The model fitted to some trials, before any judgement of whether that is an answer. Levels are offsets."""

import math

import numpy as np
from scipy import special

from limen.controller.estimates.binary import Binary
from limen.controller.estimates.posterior import ONE_SIGMA, Posterior, quantiles, settled
from limen.controller.estimates.problem import Array, Trials
from limen.controller.estimates.regression import Flanked, Regression, regression
from limen.controller.estimates.responses import Response

COARSE, FINE = 256, 1024  # nodes that find the mass, and that measure it
FEWEST_BATCHES = 4


class Inference:
    """`log_bayes_factor` is for a rising curve against a flat one."""

    def __init__(self, response: Response, trials: Trials) -> None:
        self.response, self.trials = response, trials
        self.sides = sides = Binary(response.sigmoid, response.dichotomised(trials))
        coarse = settled(sides, sides.start(), COARSE)
        window = coarse.next_window()
        if response.regression:
            # The side of the target on which each response fell says where to look, and the values there say the rest.
            threshold, spread, *_ = coarse.loss()
            near = window._replace(level=threshold)
            line = regression(response.regression, response.p, trials, near, spread * response.sigmoid.scale)
            flanked = Flanked(line, sides)
            self._fit(line, settled(flanked, line.start(), FINE))
            self.log_bayes_factor = max(
                self.posterior.log_evidence - flanked.log_flat, coarse.log_evidence - sides.log_flat
            )
            return
        self._fit(sides, Posterior(sides, window, FINE))
        if (dispersion := self._batch_dispersion()) > 1:
            sides = Binary(response.sigmoid, trials, dispersion)
            self._fit(sides, settled(sides, window, FINE))
        self.log_bayes_factor = self.posterior.log_evidence - sides.log_flat

    def _fit(self, likelihood: Binary | Regression, posterior: Posterior) -> None:
        self.likelihood, self.posterior, self._shapes = likelihood, posterior, posterior.mass.sum(axis=1)
        self.threshold = posterior.loss().threshold
        [self.spread] = quantiles(posterior.spreads, posterior.mass, np.array([0.5]))
        self.distances = ((self.trials.x - self.threshold) / self.spread).clip(-1e9, 1e9)
        self.residuals = likelihood.residuals(self.distances, self._shapes)

    def _batch_dispersion(self) -> float:
        """Specimens of one batch may be alike. Single responses can't show it."""
        batches = self.trials.chosen(np.flatnonzero(self.trials.size > 1))
        if batches.n < FEWEST_BATCHES:
            return 1.0
        chances = self.mean(batches.x)
        errors = batches.y - batches.size * chances
        return float(errors @ errors / (batches.size @ (chances * (1 - chances)))) * batches.n / (batches.n - 2)

    def mean(self, t: Array) -> Array:
        """The fitted curve: the mean response of a trial of size 1."""
        return self.likelihood.mean((t - self.threshold) / self.spread, self._shapes)

    def effective_size(self) -> float:
        """The total size of trials at the threshold that would place it as well as these do."""
        low, _, high = self.thresholds(ONE_SIGMA)
        nearest, sizes = np.abs(self.distances).argmin(), self.trials.size
        information = float(self.residuals.information[nearest] / sizes[nearest]) / self.likelihood.dispersion
        size = self.spread**2 / (information * ((high - low) / 2) ** 2 + 1e-100)
        return min(max(size, float(sizes.mean())), float(sizes.sum()))

    def thresholds(self, shares: Array) -> list[float]:
        """Quantiles of the threshold."""
        return quantiles(self.posterior.thresholds, self.posterior.mass, shares)

    def spreads(self, shares: Array) -> list[float]:
        """Quantiles of the spread. That of measurements is also as uncertain as their noise is."""
        z, logs = special.ndtri(shares), quantiles(self.posterior.log_spreads, self.posterior.mass, shares)
        departures = np.hypot(np.array(logs) - math.log(self.spread), z * self.likelihood.spread_error)
        return [self.spread * math.exp(each) for each in np.sign(z) * departures]
