"""limen's answer from any rule's trials."""

from limen.controller.estimates.problem import Problem, Trials
from limen.controller.results import Estimate


def estimate(problem: Problem, trials: Trials, root: float | None = None) -> Estimate:
    """The threshold in the user's units. `root` is a score function rule's own answer, in working coordinates."""
    return Estimate(status="too_few_trials", message="More trials are needed.")
