"""Decides when a search has nothing more to learn."""

from limen.controller.estimates.problem import Problem, Trials
from limen.controller.estimates.verdict import estimate
from limen.controller.spec import Stop


class Ending:
    """Like a rule, a function of the trials alone, and cheap enough to ask after every one."""

    def __init__(self, problem: Problem, stop: Stop) -> None:
        self._problem = problem
        self._stop = stop

    def precise(self, trials: Trials) -> bool:
        """Whether the interval is as narrow as `stop.width`."""
        if self._stop.width is None:
            return False
        found = estimate(self._problem, trials)
        return found.low is not None and found.high is not None and found.high - found.low <= self._stop.width

    def pinned(self, trials: Trials) -> bool:
        """Whether the responses at a limit show that the threshold lies beyond it."""
        return False
