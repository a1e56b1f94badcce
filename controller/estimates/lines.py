"""Counts and measurements near the root, as a line: ln(mean) or the mean itself against the level."""

import math

import numpy as np
from scipy import special

from limen.controller.estimates.fitting import Line, fit_line
from limen.controller.estimates.grid import FINEST, Window
from limen.controller.estimates.models import Model, Normal, Poisson
from limen.controller.estimates.problem import Array, Trials
from limen.controller.estimates.sides import Curves, Sides
from limen.controller.spec import Target

NEAR = 3.0  # spreads of the sides' curve, at which a trial has half its weight
FEWEST = 6  # trials within that distance
OUTLIER_CHANCE = 0.001  # that a sound run loses a trial


def nearness(t: Array, sides: Window) -> Array:
    """Weights that fall from 1 at the root to 0 far from it, where no line can be trusted."""
    u = t - sides.root
    distances = np.abs(u)
    fewest = min(FEWEST, len(t)) - 1
    flanks = [1.5 * float(side.min()) for side in (u[u > 0], -u[u < 0]) if side.size]
    reach = max(NEAR * math.exp(sides.log_spread), float(np.partition(distances, fewest)[fewest]), *flanks)
    squares = np.minimum(distances / reach, 3.0) ** 2
    weights = np.where(squares < 9, 1 / (1 + squares * squares), 0.0)
    return weights * float(weights.sum() / (weights @ weights))  # so that they sum to the trials' real worth


class LocalLine:
    """The weighted fit, and a likelihood that allows for the doubt in its noise, as Student's t does."""

    def __init__(self, target: Target, t: Array, y: Array, size: Array, weights: Array, centre: float) -> None:
        self.weights = weights
        self._counted, self._centre = target.response == "count", centre
        near = weights > 0
        self._u, y, size, weights = t[near] - centre, y[near], size[near], weights[near]
        self.freedom = max(float(weights.sum()) - 2, 1.0)
        model: Model = Poisson() if self._counted else Normal()
        # Counts are scaled so that eta is 0 on target, and measurements so that their sums can't overflow.
        self.unit = 1.0 if self._counted else max(float(np.abs(y - target.p).max()), 1e-100, 1e-11 * abs(target.p))
        y, size = (y, size * target.p) if self._counted else ((y - target.p) / self.unit, size)
        self._y, self._size = weights * y, weights * size
        total = float(self._size.sum())
        level = model.eta_at((float(self._y.sum()) + 1e-9 * self._counted) / total)
        self._line = line = fit_line(model, Trials.of(self._u, self._y, self._size), Line(0.0, level, 0.0)).line

        eta = line.eta(self._u)
        means = size * model.mean(eta)
        squares, variances = weights * (y - means) ** 2, weights * size * model.variance(means / size)
        usual = np.maximum(variances / weights, size)  # neither a huge count nor a stray one among zeros may dominate
        scatter = float((squares / usual).sum() / ((variances / usual).sum() + 1e-300) * weights.sum()) / self.freedom
        blur = 10 * FINEST * (1 + abs(centre)) * line.slope  # even with no noise, the grid resolves only so much
        self.dispersion = max(scatter, 1.0) if self._counted else max(scatter, 1e-8, blur * blur)
        self.overdispersion = self.dispersion if self._counted else 1.0
        self._information = float(variances.sum()) + 1e-300
        self._middle = float(variances @ self._u) / self._information
        self._leverage = float(variances @ (self._u - self._middle) ** 2)
        self._rate = 1.0 if self._counted else math.sqrt(self.dispersion)  # the slope at a spread of 1
        self.slope = self.unit * self._rate  # and that in the response's own units

        self._near, self._errors, self._variances = near, y - means, variances / weights
        self.misfits = np.zeros(len(t))  # each trial's share of the deviance
        self.misfits[near] = 2 * weights * special.kl_div(y, np.maximum(means, 1e-300)) if self._counted else squares
        self._top = float(model.log_likelihood(eta, self._y, self._size).sum())
        flat = (model.log_likelihood(np.array(h), self._y, self._size).sum() for h in (0.0, level))
        on_target, elsewhere = (float(self._student(2 * (self._top - value))) for value in flat)
        self.log_flat = max(on_target, elsewhere - 1)

    def start(self, sides: Window) -> Window:
        """Where the fit puts the mass, if its slope is clear."""
        line = self._line
        clarity = line.slope * math.sqrt(self._leverage / self.dispersion)
        if not clarity > 2:
            return sides
        root = self._centre + line.crossing(0.0)
        error = math.hypot(
            math.sqrt(self.dispersion / self._information) / line.slope, (line.crossing(0.0) - self._middle) / clarity
        )
        return Window(root, error, math.log(self._rate / line.slope), 1 / clarity)

    def __call__(self, roots: Array, spreads: Array) -> Array:
        slopes, roots, line = (self._rate / spreads)[:, None], roots - self._centre, self._line
        if not self._counted:
            miss = line.height + line.slope * self._middle - slopes * (self._middle - roots)
            return self._student(self._information * miss**2 + self._leverage * (slopes - line.slope) ** 2)
        top = float(self._u.max())
        log_expected = np.log(np.exp(slopes * (self._u - top)) @ self._size)[:, None] + slopes * (top - roots)
        log = slopes * (self._y @ self._u - self._y.sum() * roots) - Poisson().mean(log_expected)
        return self._student(2 * (self._top - log))

    def _student(self, deviance: Array) -> Array:
        return -(self.freedom + 2) / 2 * np.log1p(np.maximum(deviance, 0) / (self.freedom * self.dispersion))

    def residuals(self) -> tuple[Array, Array, Array]:
        """Each trial's error, its variance, and the slope of its mean up to a common factor."""
        errors, slopes = np.zeros(len(self._near)), np.ones(len(self._near))
        errors[self._near], slopes[self._near] = self._errors, self._variances + 1e-300
        return errors, slopes * (1.0 if self._counted else self.dispersion), slopes


class Flanked:
    """A local line, and the sides of the trials too far off for it, which still show that the curve rises."""

    usual = z = 0.0
    span = 1.0

    def __init__(self, line: LocalLine, curves: Curves, t: Array, hits: Array, weights: Array) -> None:
        self._line, self.reach = line, float(np.abs(t).max())
        self._widening = math.exp(curves.usual) * math.sqrt(line.overdispersion)
        far = weights > 0
        self._sides = Sides(curves, t[far], (weights * hits)[far], weights[far]) if far.any() else None
        self.log_flat = line.log_flat + (curves.log_flat(self._sides.hits, self._sides.misses) if self._sides else 0)

    def __call__(self, roots: Array, spreads: Array) -> Array:
        log = self._line(roots, spreads)
        return log + self._sides(roots, spreads * self._widening) if self._sides else log


def local_line(target: Target, t: Array, y: Array, size: Array, sides: Window) -> tuple[LocalLine, int | None]:
    """The line, and the one trial left out of it, if any. Leaving out more would turn a mean into a median."""
    weights = nearness(t, sides)
    line = LocalLine(target, t, y, size, weights, sides.root)
    worst, deviance = int(line.misfits.argmax()), float(line.misfits.sum())
    if line.freedom < 5 or line.misfits[worst] <= 0.2 * deviance:
        return line, None
    without = LocalLine(target, t, y, size, np.where(np.arange(len(t)) == worst, 0.0, weights), sides.root)
    gain = deviance * min(line.unit / without.unit, 1e50) ** 2 - float(without.misfits.sum())
    chance = 2 * special.stdtr(without.freedom, -math.sqrt(max(gain, 0.0) / without.dispersion))
    return (without, worst) if chance * line.freedom < OUTLIER_CHANCE else (line, None)
