"""What the trials say of the curve, before any judgement of whether that is an answer."""

import math

import numpy as np
from msgspec import Struct

from limen.controller.estimates.grid import FINEST, Posterior, Prior, quantiles, settled
from limen.controller.estimates.lines import Flanked, local_line
from limen.controller.estimates.problem import Array, Problem, Trials
from limen.controller.estimates.sides import Curves, Sides, offsets
from limen.controller.spec import Target

USUAL_PRIOR = Prior()
VALUE_POWER, INTERVAL_POWER = 2.5, 0.55  # a curve weighs 1/spread to these powers
STRETCH = 0.4  # of the interval, for each unit of variance in ln(spread)
TAILS = np.array([0.025, 0.975])


class Residuals(Struct, frozen=True):
    """For each trial: the response less its fitted mean, its variance, the mean's slope, and its weight in the fit."""

    errors: Array
    variances: Array
    slopes: Array
    weights: Array


class Findings(Struct, frozen=True, kw_only=True):
    """One model's fit, with levels as offsets."""

    posterior: Posterior
    rise: float  # the ln Bayes factor for a rising curve against a flat one
    slope: float  # at the root, for a spread of 1: of the mean, or for counts of ln(mean)
    noise: float  # the sd of a trial of size 1 at the root, in the same terms
    residuals: Residuals
    dispersion: float  # the variance found, over that of binomial or Poisson responses
    left_out: int | None = None


class Reading(Struct, frozen=True, kw_only=True):
    """Levels and distances are in working coordinates."""

    root: float
    low: float
    high: float
    spread: float
    slope: float
    worth: float  # the total size of trials at the root that would tell as much
    hits: float  # responses above the target
    misses: float
    found: Findings


def read(problem: Problem, trials: Trials, prior: Prior = USUAL_PRIOR) -> Reading:
    """From one trial or more."""
    curves, t = Curves(problem), offsets(problem, trials.x)
    hits, sizes = curves.hits(trials.y, trials.size)
    found = _of_sides(curves, t, hits, sizes, prior)
    if problem.target.response != "binary":
        found = _of_values(problem.target, curves, t, trials, found, prior)
    elif (dispersion := _batch_dispersion(found.residuals, sizes)) > 1:
        found = _of_sides(curves, t, hits, sizes, prior, dispersion)
    root, spread = _centre(found.posterior)
    low, high = _interval(found.posterior, root)
    worth = (found.noise * spread / found.slope / found.posterior.found.root_sd) ** 2
    return Reading(
        root=problem.guess + problem.spread * root,
        low=problem.guess + problem.spread * low,
        high=problem.guess + problem.spread * high,
        spread=spread * problem.spread,
        slope=found.slope / spread / problem.spread,
        worth=min(max(worth, float(trials.size.mean())), float(trials.size.sum())),
        hits=float(hits.sum()),
        misses=float((sizes - hits).sum()),
        found=found,
    )


def _of_sides(curves: Curves, t: Array, hits: Array, sizes: Array, prior: Prior, dispersion: float = 1.0) -> Findings:
    sides = Sides(curves, t, hits, sizes, dispersion)
    posterior = settled(sides.start, sides, prior)
    root, spread = _centre(posterior)
    chances, slopes = curves.fitted(np.append((t - root) / spread, 0.0), posterior.mass)
    expected = sizes * chances[:-1]
    return Findings(
        posterior=posterior,
        rise=posterior.log_evidence - curves.log_flat(sides.hits, sides.misses),
        slope=float(slopes[-1]),
        noise=math.sqrt(dispersion * curves.chance * (1 - curves.chance)),
        residuals=Residuals(hits - expected, expected * (1 - chances[:-1]), sizes * slopes[:-1], np.ones_like(t)),
        dispersion=dispersion,
    )


def _of_values(target: Target, curves: Curves, t: Array, trials: Trials, sides: Findings, prior: Prior) -> Findings:
    """The sides say where to look, and a line through the values there says the rest."""
    line, left_out = local_line(target, t, trials.y, trials.size, sides.posterior.found)
    rest = np.where((line.weights < 0.8) & (np.arange(trials.n) != left_out), 1 - line.weights, 0.0)
    flanked = Flanked(line, curves, t, curves.hits(trials.y, trials.size)[0], rest)
    posterior = settled(line.start(sides.posterior.found), flanked, prior)
    return Findings(
        posterior=posterior,
        rise=max(sides.rise, posterior.log_evidence - flanked.log_flat),
        slope=line.slope,
        noise=math.sqrt(line.dispersion / target.p) if target.response == "count" else line.slope,
        residuals=Residuals(*line.residuals(), line.weights),
        dispersion=line.overdispersion,
        left_out=left_out,
    )


def _centre(posterior: Posterior) -> tuple[float, float]:
    """The root with the least expected squared error, in terms of its curve's spread, and the spread."""
    shift = float(posterior.weighted(VALUE_POWER).sum(axis=0) @ posterior.errors())
    return posterior.found.root + shift, math.exp(posterior.found.log_spread)


def _interval(posterior: Posterior, root: float) -> tuple[float, float]:
    """A credible interval, calibrated by simulation to cover about 95% whether or not `spread` was right.

    It takes the vague prior, discounts wide curves, and stretches while the spread is in doubt, as Student's t does.
    """
    mass = posterior.weighted(INTERVAL_POWER) * posterior.vaguer[:, None]
    rows = mass.sum(axis=1) / mass.sum()
    doubt = float(rows @ (posterior.log_spreads - rows @ posterior.log_spreads) ** 2)
    stretch = 1 + STRETCH * min(doubt, 1.0)
    low, high = quantiles(posterior.roots, mass.sum(axis=0), TAILS)
    blur = FINEST * (1 + abs(root))
    return root - stretch * max(root - low, 0.0) - blur, root + stretch * max(high - root, 0.0) + blur


def _batch_dispersion(residuals: Residuals, sizes: Array) -> float:
    """Specimens of one batch may be alike. Single responses can't show it."""
    batched = sizes > 1
    if (count := int(batched.sum())) < 4:
        return 1.0
    errors, variances = residuals.errors[batched], residuals.variances[batched]
    return max(float(errors @ errors) / float(variances.sum()) * count / (count - 2), 1.0)
