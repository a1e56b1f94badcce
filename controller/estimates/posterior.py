"""The posterior of a curve's root and spread, on a grid."""

import numpy as np

from limen.controller.estimates.models import LINKS, Binomial, Poisson
from limen.controller.estimates.problem import Array, Problem, Trials

BINS = 128


def _binned(trials: Trials) -> tuple[Array, Array, Array]:
    if trials.n <= BINS:
        return trials.x, trials.y, trials.size
    order, starts = np.argsort(trials.x), np.arange(BINS) * trials.n // BINS
    moment, y, size = (np.add.reduceat(v[order], starts) for v in (trials.x * trials.size, trials.y, trials.size))
    return moment / size, y, size


def _log_likelihood(problem: Problem, trials: Trials, roots: Array, spreads: Array) -> Array:
    target = problem.target
    x, y, size = _binned(trials)
    u = (x - roots[:, None, None]) / spreads[:, None]
    if target.response == "continuous":
        excess = y - size * target.p
        squares = float(((trials.y - target.p) ** 2).sum()) + 1e-300
        along = np.maximum(u @ excess, 0) ** 2 / ((u * u) @ size + 1)
        return np.asarray(-0.5 * trials.n * np.log(np.maximum(1 - along / squares, 1e-12)))
    binary = target.response == "binary"
    model = Binomial(LINKS["logit"], target.guess_rate, target.lapse_rate) if binary else Poisson()
    eta = model.eta_at(target.p) + u * (LINKS["logit"].sd if binary else 1)
    return np.asarray(model.log_likelihood(eta, y, size).sum(axis=2))


def quantiles(problem: Problem, trials: Trials) -> tuple[float, float, float]:
    """The root's 2.5%, 50% and 97.5% points."""
    log_spreads = np.linspace(-4, 4, 17)
    centre, scale = float(trials.x[-1]), problem.spread
    for _ in range(2):
        steps = np.linspace(-5, 5, 61)
        roots = centre + scale * np.sinh(steps) / 2
        log = _log_likelihood(problem, trials, roots, problem.spread * np.exp(log_spreads)) - log_spreads**2 / 3
        prior = np.cosh(steps) / (1 + ((roots - problem.guess) / problem.spread) ** 2 / 12) ** 2
        mass = np.exp(log - log.max()).sum(axis=1) * prior
        low, centre, high = np.interp([0.025, 0.5, 0.975], (mass.cumsum() - mass / 2) / mass.sum(), roots).tolist()
        scale = (high - low) / 4
    return low, centre, high
