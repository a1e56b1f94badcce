"""limen's answer from any rule's trials."""

from limen.controller.estimates.diagnostics import warnings
from limen.controller.estimates.problem import Problem, Trials
from limen.controller.estimates.reading import Reading, read
from limen.controller.estimates.refusals import TOO_FEW, refusal, too_few
from limen.controller.results import Estimate

_MODELS = {"binary": "logit and probit curves", "count": "a local log-linear curve", "continuous": "a local line"}


def estimate(problem: Problem, trials: Trials, root: float | None = None) -> Estimate:
    """The threshold in the user's units. `root` is a score function rule's own answer, in working coordinates."""
    if too_few(problem, trials):
        return TOO_FEW
    reading = read(problem, trials)
    if refused := refusal(problem, trials, reading, at_root=root is not None):
        return refused
    model = _MODELS[problem.target.response]
    low, high = _bounds(problem, trials, reading)
    if root is not None and max(low, problem.low) < root < min(high, problem.high):
        value, method = root, f"the rule's own root; interval from the posterior of {model}"
    else:
        value, method = reading.root, f"posterior of {model}"
    low, value, high = sorted(map(problem.axis.outward, (low, value, high)))
    return Estimate(
        status="ok", value=value, low=low, high=high, method=method, warnings=warnings(problem, trials, reading)
    )


def _bounds(problem: Problem, trials: Trials, reading: Reading) -> tuple[float, float]:
    """If the responses jump from none to all between two levels, the jump may lie anywhere between them."""
    low, high = reading.low, reading.high
    if problem.target.response == "binary":
        last_miss, first_hit = float(trials.x[trials.y < trials.size].max()), float(trials.x[trials.y > 0].min())
        if last_miss < first_hit:
            return min(low, last_miss), max(high, first_hit)
    return low, high
