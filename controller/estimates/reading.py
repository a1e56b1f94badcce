"""What the trials say of the curve, before any judgement of whether that is an answer."""

import math

import numpy as np
from msgspec import Struct

from limen.controller.estimates.grid import FINEST, Posterior, Prior, quantiles, settled
from limen.controller.estimates.lines import Flanked, local_line
from limen.controller.estimates.problem import Array, Problem, Trials
from limen.controller.estimates.sides import Curves, Sides, offsets

USUAL_PRIOR = Prior()
TUNE = dict(power=0.5, tail=0.45, est=2.0)


class Residuals(Struct, frozen=True):
    """For each trial: the response less its fitted mean, its variance, the mean's slope, and its weight in the fit."""

    errors: Array
    variances: Array
    slopes: Array
    weights: Array


class Reading(Struct, frozen=True, kw_only=True):
    """Levels and distances are in working coordinates."""

    root: float
    low: float
    high: float
    spread: float
    slope: float  # at the root: of the mean, or for counts of ln(mean)
    worth: float  # the total size of trials at the root that would tell as much
    rise: float  # the ln Bayes factor for a rising curve against a flat one
    hits: float  # responses above the target
    misses: float
    residuals: Residuals
    dispersion: float = 1.0  # the variance found, over that of binomial or Poisson responses
    left_out: int | None = None


def read(problem: Problem, trials: Trials, prior: Prior = USUAL_PRIOR) -> Reading:
    """From one trial or more."""
    target, curves, t = problem.target, Curves(problem), offsets(problem, trials.x)
    hits, sizes = curves.hits(trials.y, trials.size)
    sides = Sides(curves, t, hits, sizes)
    posterior = settled(sides.start, sides, prior)
    rise, dispersion, left_out = posterior.log_evidence - curves.log_flat(sides.hits, sides.misses), 1.0, None

    if target.response == "binary":
        root, spread = _centre(posterior)
        chances, slopes = curves.fitted((t - root) / spread, posterior.mass)
        residuals = Residuals(hits - sizes * chances, sizes * chances * (1 - chances), sizes * slopes, np.ones_like(t))
        if (dispersion := _batch_dispersion(residuals, sizes)) > 1:
            tempered = Sides(curves, t, hits, sizes, dispersion)
            posterior = settled(posterior.found, tempered, prior)
            rise = posterior.log_evidence - curves.log_flat(tempered.hits, tempered.misses)
            root, spread = _centre(posterior)
        slope = curves.fitted(np.zeros(1), posterior.mass)[1].item() / spread
        noise = dispersion * curves.chance * (1 - curves.chance) / float(sizes.mean())
    else:
        line, left_out = local_line(target, t, trials.y, trials.size, posterior.found)
        rest = np.where((line.weights < 0.8) & (np.arange(trials.n) != left_out), 1 - line.weights, 0.0)
        flanked = Flanked(line, curves, t, hits, rest)
        posterior = settled(line.start(posterior.found), flanked, prior)
        rise = max(rise, posterior.log_evidence - flanked.log_flat)
        root, spread = _centre(posterior)
        slope = line.slope(spread)
        residuals = Residuals(*line.residuals(), line.weights)
        counted = target.response == "count"
        dispersion = line.overdispersion
        noise = dispersion / (target.p * float(trials.size.mean())) if counted else line.slope(1.0) ** 2

    low, high = _interval(posterior)
    low, root, high = (problem.guess + problem.spread * v for v in (min(low, root), root, max(high, root)))
    return Reading(
        root=root,
        low=low,
        high=high,
        spread=spread * problem.spread,
        slope=slope / problem.spread,
        worth=float(trials.size.mean()) * min(max(noise / (slope * posterior.found.root_sd) ** 2, 1.0), trials.n),
        rise=rise,
        hits=sides.hits,
        misses=sides.misses,
        residuals=residuals,
        dispersion=dispersion,
        left_out=left_out,
    )


def _centre(posterior: Posterior) -> tuple[float, float]:
    """The root with the least expected (error / spread)², and the spread."""
    mass, middle = posterior.weighted(TUNE["est"]), posterior.found.root
    return middle + float(mass.sum(axis=0) @ (posterior.roots - middle)), math.exp(posterior.found.log_spread)


def _interval(posterior: Posterior) -> tuple[float, float]:
    """A credible interval, adjusted so that it covers 95% of the time whether or not `spread` was right.

    It leans less on the prior for the spread, and has thinner tails outside it while the spread is in doubt.
    """
    mass = posterior.weighted(TUNE["power"]) * posterior.vaguer[:, None]
    rows = mass.sum(axis=1) / mass.sum()
    doubt = float(rows @ (posterior.log_spreads - rows @ posterior.log_spreads) ** 2)
    tail = 0.022 / (1 + TUNE["tail"] * min(doubt, 2.0))
    low, high = quantiles(posterior.roots, mass.sum(axis=0), np.array([tail, 1 - tail]))
    blur = FINEST * (1 + abs(posterior.found.root))
    return low - blur, high + blur


def _batch_dispersion(residuals: Residuals, sizes: Array) -> float:
    """Specimens of one batch may be alike. Single responses can't show it."""
    batched = sizes > 1
    if (count := int(batched.sum())) < 4:
        return 1.0
    errors, variances = residuals.errors[batched], residuals.variances[batched]
    return max(float(errors @ errors) / float(variances.sum()) * count / (count - 2), 1.0)
