"""limen's answer from any rule's trials."""

import numpy as np
from msgspec.structs import replace

from limen.controller.estimates.diagnostics import bent, warnings
from limen.controller.estimates.problem import Problem, Trials
from limen.controller.estimates.reading import Reading, read
from limen.controller.estimates.refusals import TOO_FEW, refusal, too_few
from limen.controller.results import Estimate

ASIDE = 0.05  # with a smaller share of the levels on one side, the root rests on the curve's shape
NEAREST = 0.4  # the share of the trials that is then refitted, if that shape is wrong
STOPPING_STRETCH = 0.9  # of the interval of a run that may stop on width, while no rise is shown
CLEAR = 1.5  # the ln Bayes factor for a rise that halves that

_MODELS = {"binary": "logit and probit curves", "count": "a local log-linear curve", "continuous": "a local line"}


def estimate(problem: Problem, trials: Trials, root: float | None = None, *, sequential: bool = False) -> Estimate:
    """The threshold in the user's units. `root` is a score function rule's own answer, in working coordinates.

    `sequential` is for a run that may stop on the interval's width.
    """
    if too_few(problem, trials):
        return TOO_FEW
    reading = _unbent(problem, trials, read(problem, trials))
    if refused := refusal(problem, trials, reading, at_root=root is not None):
        return refused
    model = _MODELS[problem.target.response]
    low, high = _bounds(problem, trials, reading, sequential)
    if root is not None and max(low, problem.low) < root < min(high, problem.high):
        value, method = root, f"the rule's own root; interval from the posterior of {model}"
    else:
        value, method = reading.root, f"posterior of {model}"
    low, value, high = sorted(map(problem.axis.outward, (low, value, high)))
    return Estimate(
        status="ok", value=value, low=low, high=high, method=method, warnings=warnings(problem, trials, reading)
    )


def _unbent(problem: Problem, trials: Trials, whole: Reading) -> Reading:
    """A curve of the wrong shape can't be followed away from the levels, so only the nearest trials place its root."""
    if ASIDE < np.mean(trials.x < whole.root) < 1 - ASIDE or not bent(trials, whole):
        return whole
    kept = np.argsort(np.abs(trials.x - whole.root), kind="stable")[: int(NEAREST * trials.n)]
    near = read(problem, Trials.of(trials.x[kept], trials.y[kept], trials.size[kept]))
    return replace(whole, root=near.root, low=near.low, high=near.high)


def _bounds(problem: Problem, trials: Trials, reading: Reading, sequential: bool) -> tuple[float, float]:
    low, high = reading.low, reading.high
    if sequential:  # such a run tends to stop when luck has made the curve look steep, unless its slope is clear
        extra = STOPPING_STRETCH / (1 + max(reading.found.rise, 0.0) / CLEAR)
        low, high = low + extra * (low - reading.root), high + extra * (high - reading.root)
    if problem.target.response == "binary":  # a jump from no hits to all hits may lie anywhere between its levels
        last_miss, first_hit = float(trials.x[trials.y < trials.size].max()), float(trials.x[trials.y > 0].min())
        if last_miss < first_hit:
            return min(low, last_miss), max(high, first_hit)
    return low, high
