"""The posterior of a curve's root and spread, on a grid that follows it.

Levels here are "offsets": spreads from the guess. The grid is dense where the mass is, and its outer nodes always
reach back over the prior, so a root that one wrong response had ruled out can return.
"""

import math
from typing import Annotated, NamedTuple, Protocol

import numpy as np
from msgspec import Meta

from limen.controller.estimates.problem import Array
from limen.controller.spec import Table

ROOTS, SPREADS = 44, 18
FINEST = 1e-10  # of an offset, or of a spread; rounding blurs anything smaller
FARTHEST = 1e15
MAX_PASSES = 24
GROSS = 6.0  # standard deviations of the root
BLUR = 0.7  # likewise; in a loss, no spread counts as much finer than this
VAGUE = 2.0  # a scale for ln(true spread / spread) that allows almost anything

_ACROSS, _DOWN = np.linspace(-1, 1, ROOTS), np.linspace(-1, 1, SPREADS)
_ACROSS_TAILS, _DOWN_TAILS = _ACROSS**7, _DOWN**7
_ACROSS_STRETCH, _DOWN_STRETCH = 7 * _ACROSS**6, 7 * _DOWN**6
_CORE = 3.0
_MARKS = np.array([0.16, 0.5, 0.84])

Scale = Annotated[float, Meta(ge=0.01, le=100)]


def log_student(z: Array, freedom: float) -> Array:
    norm = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(freedom * math.pi) / 2
    return norm - (freedom + 1) / 2 * np.log1p(z * z / freedom)


class Prior(Table, frozen=True, kw_only=True):
    """Student's t for both, so that a guess or a spread that is far wrong is soon given up."""

    guess_doubt: Scale = 1.4  # the scale of the root's distance from the guess, in spreads
    spread_ratio: Scale = 0.8  # the median of true spread / spread
    spread_doubt: Scale = 0.9  # the scale of its logarithm

    def log_spreads(self, errors: Array) -> Array:
        """The log density of ln(true spread / spread)."""
        return log_student((errors - math.log(self.spread_ratio)) / self.spread_doubt, 5) - math.log(self.spread_doubt)

    def log_roots(self, roots: Array, spreads: Array, z: float) -> Array:
        """A wide curve may lie farther off. A guess z spreads out in a tail is partly a guess at the curve's middle."""
        scales = np.hypot(self.guess_doubt, 0.55 * spreads)[:, None]
        return log_student((roots - 0.6 * z * (spreads[:, None] - 1)) / scales, 1.2) - np.log(scales)


class Likelihood(Protocol):
    usual: float  # ln of the spread that the spec leads one to expect
    z: float  # how many spreads the root lies above the curve's middle
    reach: float  # the farthest offset given
    span: float  # from the curve's floor to its ceiling

    def __call__(self, roots: Array, spreads: Array) -> Array:
        """The log-likelihood, with a row for each spread."""


class Window(NamedTuple):
    """Where the mass is thought to lie."""

    root: float
    root_sd: float
    log_spread: float
    log_spread_sd: float

    def bounded(self) -> "Window":
        root = min(max(self.root, -FARTHEST), FARTHEST)
        finest = FINEST * (1 + abs(root))
        log_spread = min(max(self.log_spread, math.log(finest)), math.log(FARTHEST))
        return Window(root, min(max(self.root_sd, finest), FARTHEST), log_spread, min(max(self.log_spread_sd, 1e-6), 2))

    def serves(self, found: "Window") -> bool:
        """Whether a grid laid on this window is still fit for the mass `found` on it."""
        return (
            abs(found.root - self.root) < 1.7 * self.root_sd
            and 0.4 < found.root_sd / self.root_sd < 3
            and abs(found.log_spread - self.log_spread) < 1.3 * self.log_spread_sd
            and 0.55 < found.log_spread_sd / self.log_spread_sd < 1.6
        )


def quantiles(nodes: Array, mass: Array, shares: Array) -> list[float]:
    totals = mass.cumsum()
    return np.interp(shares * totals[-1], totals - mass / 2, nodes).tolist()  # type: ignore[no-any-return]


class Posterior:
    """`mass` sums to 1, with a row for each of `spreads` and a column for each of `roots`."""

    def __init__(self, window: Window, likelihood: Likelihood, prior: Prior) -> None:
        self.window = window = window.bounded()
        reach = 30 * max(likelihood.reach, prior.guess_doubt)
        outer = max(math.asinh(reach / window.root_sd) - _CORE, 1.0)
        bent = _CORE * _ACROSS + outer * _ACROSS_TAILS
        self.roots = window.root + window.root_sd * np.sinh(bent)
        widths = np.cosh(bent) * (_CORE + outer * _ACROSS_STRETCH) * (2 * window.root_sd / (ROOTS - 1))
        self.log_spreads = window.log_spread + window.log_spread_sd * (_CORE * _DOWN + 1.5 * _DOWN_TAILS)
        heights = (_CORE + 1.5 * _DOWN_STRETCH) * (2 * window.log_spread_sd / (SPREADS - 1))
        self.spreads = np.exp(self.log_spreads)

        log = likelihood(self.roots, self.spreads) + prior.log_roots(self.roots, self.spreads, likelihood.z)
        errors = self.log_spreads - likelihood.usual
        log += np.log(widths) + (prior.log_spreads(errors) + np.log(heights))[:, None]
        # A firm prior picks good levels, but claims should not rest on it. These factors swap it for a vague one.
        self.vaguer = np.exp(log_student(errors / VAGUE, 5) - prior.log_spreads(errors)) / VAGUE
        self._blur = BLUR / likelihood.span  # lucky guesses hide whether a curve is steep
        self._log_total = 0.0
        self.mass = np.ones_like(log)
        self.update(log)

    def update(self, log_likelihood: Array) -> None:
        top = float(log_likelihood.max())
        mass = self.mass * np.exp(np.maximum(log_likelihood - top, -200))
        total = float(mass.sum())
        self.mass = np.maximum(mass / total, 1e-100)
        self._log_total += top + math.log(total)
        self.found = self._summary()

    def _summary(self) -> Window:
        low, root, high = quantiles(self.roots, self.mass.sum(axis=0), _MARKS)
        least, log_spread, most = quantiles(self.log_spreads, self.mass.sum(axis=1), _MARKS)
        return Window(root, (high - low) / 2, log_spread, (most - least) / 2).bounded()

    @property
    def log_evidence(self) -> float:
        """The likelihood of the trials, averaged over rising curves."""
        return self._log_total + math.log(self.mass.sum(axis=1) @ self.vaguer)

    def errors(self) -> Array:
        """Each root less the median. All gross errors count alike, or the prior's far tails would rule every mean."""
        bound = GROSS * self.found.root_sd
        return (self.roots - self.found.root).clip(-bound, bound)

    def weighted(self, power: float) -> Array:
        """The mass when errors count as (error / spread)^power. No spread counts as finer than the root is known."""
        weights = (self.spreads**2 + (self._blur * self.found.root_sd) ** 2) ** (-power / 2)
        mass = self.mass * weights[:, None]
        return mass / mass.sum()  # type: ignore[no-any-return]


def settled(window: Window, likelihood: Likelihood, prior: Prior) -> Posterior:
    """Lays the grid again until it fits the mass."""
    for _ in range(MAX_PASSES):
        posterior = Posterior(window, likelihood, prior)
        if posterior.window.serves(posterior.found):
            break
        moved = abs(posterior.found.log_spread - window.log_spread)  # mass on the last row may lie far beyond it
        window = posterior.found._replace(log_spread_sd=max(posterior.found.log_spread_sd, moved / 3))
    return posterior
