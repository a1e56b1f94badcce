"""limen's answer from any rule's trials."""

from limen.controller.estimates.posterior import quantiles
from limen.controller.estimates.problem import Problem, Trials
from limen.controller.results import Estimate


def estimate(problem: Problem, trials: Trials, root: float | None = None) -> Estimate:
    """The threshold in the user's units. `root` is a score function rule's own answer, in working coordinates."""
    if trials.n < 5:
        return Estimate(status="too_few_trials", message="More trials are needed.")
    excess = trials.y - trials.size * problem.target.p
    low, value, high = quantiles(problem, trials)
    if not problem.low < value < problem.high or not excess.min() < 0 < excess.max():
        return Estimate(status="out_of_range", message="The threshold lies beyond the levels tried.")
    method = "posterior"
    if root is not None and low <= root <= high:
        value, method = root, "the rule's root"
    low, value, high = sorted(map(problem.axis.outward, (low, value, high)))
    return Estimate(status="ok", value=value, low=low, high=high, method=method)
