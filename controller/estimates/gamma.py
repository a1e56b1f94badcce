"""Gamma responses under their canonical link."""

import numpy as np
from msgspec import Struct

from limen.controller.estimates.problem import Array

KNEE = 0.75  # the eta at which the mean is 4p


class Gamma(Struct, frozen=True):
    """Positive measurements with mean p/(1 − eta), which runs on along its tangent from KNEE.

    The curve itself is infinite from eta = 1, so one trial given too high would bar the root for ever.
    """

    p: float

    def _split(self, eta: Array) -> tuple[Array, Array]:
        """mean/p at the last point of the curve up to eta, and how far eta lies past that point."""
        return 1 / (1 - np.minimum(eta, KNEE)), np.maximum(eta - KNEE, 0)

    def mean(self, eta: Array) -> Array:
        ratio, past = self._split(eta)
        return self.p * ratio * (1 + ratio * past)

    def eta_at(self, mean: float) -> float:
        ratio = min(mean / self.p, 1 / (1 - KNEE))
        return 1 - 1 / ratio + (mean / self.p - ratio) / ratio**2

    def variance(self, mean: Array) -> Array:
        return mean * mean

    def log_likelihood(self, eta: Array, y: Array, size: Array) -> Array:
        ratio, past = self._split(eta)
        return y / self.p * eta - size * (np.log(ratio) + ratio * past * (1 + ratio * past / 2))

    def derivatives(self, eta: Array, y: Array, size: Array) -> tuple[Array, Array]:
        return (y - size * self.mean(eta)) / self.p, size * self._split(eta)[0] ** 2
