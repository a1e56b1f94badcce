"""Warnings that go with an answer. Each is "topic: a sentence"."""

import math

import numpy as np
from scipy import special

from limen.controller.estimates.problem import Array, Problem, Trials
from limen.controller.estimates.reading import Reading
from limen.controller.estimates.refusals import level_text, limit_key
from limen.controller.estimates.sides import SLIP

FEWEST = 24  # trials, for a test of the residuals
DRIFT_CHANCE = 0.012  # the nominal false-alarm rate of each test
FIT_CHANCE = 0.005


def warnings(problem: Problem, trials: Trials, reading: Reading) -> list[str]:
    found = {
        "drift": _drift(problem, trials, reading),
        "fit": _fit(problem, trials, reading),
        "extrapolation": _extrapolation(problem, trials, reading),
        "limits": _limits(problem, trials, reading),
    }
    return [f"{topic}: {sentence}" for topic, sentence in found.items() if sentence]


def _shift(trials: Trials, reading: Reading, pattern: Array) -> tuple[float, float]:
    """The score test for a shift of the curve in proportion to `pattern`: its sign, and its two-sided chance."""
    residuals = reading.found.residuals
    scores = residuals.weights * residuals.slopes / residuals.variances
    information = scores * residuals.slopes
    total, freedom = float(information.sum()), float(residuals.weights.sum()) - 3
    if freedom + 3 < FEWEST or not total > 0:
        return 0.0, 1.0
    u = _distances(trials, reading)
    u, pattern = u - information @ u / total, pattern - information @ pattern / total
    rest = pattern - u * float(information @ (u * pattern)) / (float(information @ (u * u)) + 1e-300)
    variance = float((information * residuals.weights) @ (rest * rest)) * reading.found.dispersion
    if not variance > 1e-9 * float(information @ (pattern * pattern)):
        return 0.0, 1.0  # such a shift can't be told from a change of slope
    z = float((scores * residuals.errors) @ rest) / math.sqrt(variance)
    return z, 2 * float(special.ndtr(-abs(z)))


def _distances(trials: Trials, reading: Reading) -> Array:
    return np.clip((trials.x - reading.root) / reading.spread, -1e9, 1e9)


def bent(trials: Trials, reading: Reading) -> bool:
    """Whether the residuals show another shape than the model's."""
    u = _distances(trials, reading)
    return min(_shift(trials, reading, pattern)[1] for pattern in (u * u, u * u * u)) < FIT_CHANCE


def _drift(problem: Problem, trials: Trials, reading: Reading) -> str:
    z, chance = _shift(trials, reading, np.linspace(0, 1, trials.n))
    if chance > DRIFT_CHANCE:
        return ""
    moved = "fell" if z * problem.axis.sign > 0 else "rose"
    return f"the threshold {moved} during the run, so this is an average. Look for fatigue, learning or warming."


def _fit(problem: Problem, trials: Trials, reading: Reading) -> str:
    residuals, target = reading.found.residuals, problem.target
    if reading.found.left_out is not None:
        level = level_text(problem, trials.x[reading.found.left_out])
        return f"a response at {level} lies far from the rest and was left out. Check it."
    freedom = float(residuals.weights.sum()) - 2
    if reading.found.dispersion > 1.5 and special.chdtrc(freedom, freedom * reading.found.dispersion) < FIT_CHANCE:
        usual = "Poisson counts" if target.response == "count" else "independent specimens"
        return f"the variance is {reading.found.dispersion:.2g} times that of {usual}. The interval allows for it."
    if target.response == "binary":
        surprises = np.where(np.abs(residuals.errors) > 0.9, residuals.errors**2 / residuals.variances, 0.0)
        worst = int(surprises.argmax())
        rarer = min(target.p, 1 - target.p)
        if surprises[worst] * rarer * SLIP > 0.75 * reading.found.dispersion and trials.n < 1000:
            level = level_text(problem, trials.x[worst])
            return f"a response at {level} contradicts the rest. Check it, or set target.lapse_rate or guess_rate."
    if bent(trials, reading):
        return "the curve has another shape than the model's. Trust the answer only if many trials lie close to it."
    return ""


def _extrapolation(problem: Problem, trials: Trials, reading: Reading) -> str:
    root, least, most = reading.root, float(trials.x.min()), float(trials.x.max())
    if not least - reading.spread / 4 <= root <= most + reading.spread / 4:
        return "the threshold lies beyond every level given, so it rests on the curve's shape. Give levels near it."
    if float(np.abs(trials.x - root).min()) > max(reading.spread, problem.spread / 4):
        return "no level near the threshold was given, so it rests on the curve's shape. Use finer levels."
    return ""


def _limits(problem: Problem, trials: Trials, reading: Reading) -> str:
    margin = 1e-9 * problem.spread
    if outside := np.count_nonzero((trials.x < problem.low - margin) | (trials.x > problem.high + margin)):
        return f"{outside} of the levels really given lay outside the limits. Check the instrument."
    for way, reached in ((1, reading.high > problem.high), (-1, reading.low < problem.low)):
        if reached:
            return f"the interval reaches past {limit_key(problem, way)}, so the threshold may lie beyond it."
    return ""
