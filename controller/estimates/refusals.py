"""When the trials hold no threshold, and what to change. Messages speak in the user's units and direction."""

import math

import numpy as np

from limen.controller.estimates.limits import Limit
from limen.controller.estimates.problem import Array, Problem, Trials
from limen.controller.estimates.reading import Reading
from limen.controller.estimates.sides import offsets
from limen.controller.results import Estimate

FEWEST = 5  # trials, or specimens in batches
PATIENCE = 10  # trials; with fewer, finding nothing is no news
PROBED = 32  # trials, by which a design has had the chance to show a slope
FLAT_UNPROBED = -3.0  # ln Bayes factors for a rising curve: under this it is always refused,
FLAT_FORCED = -2.0  # under this once a forced choice is probed,
FLAT = -1.25  # under this once any other response is,
FLAT_WIDE = 0.5  # or under this if the later levels lie several spreads apart,
SHOWN = 2.0  # and over this it may be followed beyond the levels given

SETTLED, WIDE = 0.2, 2.3  # the sd of the later levels, in spreads
FORCED = 0.2  # a higher guess rate is that of a forced choice

TOO_FEW = Estimate(status="too_few_trials", message="There are too few trials for an answer. Run more.")


def level_text(problem: Problem, t: float) -> str:
    return f"{problem.axis.outward(t):.6g}"


def limit_key(problem: Problem, way: int) -> str:
    """The spec's name for the upper (1) or lower (−1) limit of the working coordinates."""
    return "stimulus.max" if way * problem.axis.sign > 0 else "stimulus.min"


def too_few(problem: Problem, trials: Trials) -> bool:
    responses = float(trials.size.sum()) if problem.target.response == "binary" else trials.n
    return trials.n < 2 or responses < FEWEST


def refusal(problem: Problem, trials: Trials, reading: Reading, *, at_root: bool) -> Estimate | None:
    least, most = float(trials.x.min()), float(trials.x.max())
    way = _way_out(problem, trials, reading, least, most)
    flat = least == most or reading.found.rise < _needed(problem, trials, at_root)
    if not way and not flat:
        return None
    limited = bool(way) and (most >= problem.high if way > 0 else least <= problem.low)
    if trials.n < PATIENCE and not limited:
        return TOO_FEW
    span = " to ".join(level_text(problem, t) for t in sorted((least, most), reverse=problem.axis.sign < 0))
    if least < most and _trend(trials) < -2.5:
        return Estimate(status="no_slope", message=_reversed(problem, span))
    if limited or (way and not (flat and min(reading.hits, reading.misses) > 0.15 * trials.n)):
        return Estimate(status="out_of_range", message=_beyond(problem, reading, way, most if way > 0 else least))
    if least == most:
        message = f"Every trial was at {level_text(problem, least)}, so no slope can show. Give other levels too."
    else:
        message = (
            f"From {span} the response does not clearly change with the level. Check that the stimulus reaches "
            "the specimen and that the response is read. If the curve is just very shallow, raise stimulus.spread."
        )
    return Estimate(status="no_slope", message=message)


def _needed(problem: Problem, trials: Trials, at_root: bool) -> float:
    """The least evidence of a rise. A rule that keeps to its root gathers next to none, and forced choice little."""
    scatter = float(offsets(problem, trials.x[trials.n // 2 :]).std())
    if at_root or scatter < SETTLED or trials.n < PROBED:
        return FLAT_UNPROBED
    if problem.target.guess_rate > FORCED:
        return FLAT_FORCED
    return FLAT_WIDE if scatter > WIDE else FLAT


def _way_out(problem: Problem, trials: Trials, reading: Reading, least: float, most: float) -> int:
    """1 if the root lies above what is allowed or known, −1 if below, else 0."""
    for way in (1, -1):
        limit = Limit(problem, way)
        limit.catch_up(trials)
        if limit.passed():
            return way
    if not reading.hits or not reading.misses:
        return -1 if reading.hits else 1
    low, high = problem.low, problem.high
    if reading.found.rise < SHOWN and least < most:
        low, high = max(low, least - reading.spread / 2), min(high, most + reading.spread / 2)
    return (reading.root >= high) - (reading.root <= low)


def _trend(trials: Trials) -> float:
    """The rank correlation of level and response, in standard errors."""
    x, y = _centred_ranks(trials.x), _centred_ranks(trials.y / trials.size)
    return float(x @ y) * math.sqrt(trials.n / (float(x @ x) * float(y @ y) + 1e-300))


def _centred_ranks(values: Array) -> Array:
    _, index, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.take(ties.cumsum() - (ties + len(values)) / 2, index).astype(float)


def _reversed(problem: Problem, span: str) -> str:
    moves, other = ("falls", "falling") if problem.axis.sign > 0 else ("rises", "rising")
    return (
        f"From {span} the response {moves} as the level grows. "
        f'Set target.direction = "{other}", or check how the response is coded.'
    )


def _beyond(problem: Problem, reading: Reading, way: int, farthest: float) -> str:
    side, move = ("above", "raise") if way * problem.axis.sign > 0 else ("below", "lower")
    limit = problem.high if way > 0 else problem.low
    if way * farthest >= way * limit:
        where, step = f"the limit, {level_text(problem, limit)}", f"{move} {limit_key(problem, way)} if that is safe"
    else:
        where, step = f"the levels given, which reach {level_text(problem, farthest)}", f"{move} stimulus.guess"
    seen = "The responses stay" if reading.hits and reading.misses else "Every response was"
    return (
        f"{seen} {'under' if way > 0 else 'over'} the target, so any threshold lies {side} {where}. "
        f"Check that the instrument works and that target.direction is right. If so, {step}."
    )
