"""Decides when a search has nothing more to learn."""

from limen.controller.estimates.estimate import estimate
from limen.controller.estimates.limits import Limit
from limen.controller.estimates.problem import Problem, Trials
from limen.controller.spec import TARGET, Stop

LOOKS = 32  # at the width, for each doubling of the trials


class Ending:
    """Like a rule, a function of the trials alone, and cheap enough to ask after every one."""

    def __init__(self, problem: Problem, stop: Stop, *, probed: bool) -> None:
        self._problem, self._probed = problem, probed
        self._stop = stop
        self._lower, self._upper = Limit(problem, -1), Limit(problem, 1)
        self._looked, self._narrow = 0, False

    def precise(self, trials: Trials) -> bool:
        """Whether the interval is as narrow as `stop.width`."""
        width, n = self._stop.width, trials.n
        if width is None or n % (1 << (n // (2 * LOOKS)).bit_length()):
            return False
        if n != self._looked:
            found = estimate(self._problem, trials, TARGET, probed=self._probed)
            self._narrow = found.low is not None and found.high is not None and found.high - found.low <= width
            self._looked = n
        return self._narrow

    def pinned(self, trials: Trials) -> bool:
        """Whether the responses at a limit show that the threshold lies beyond it."""
        if not trials.n:
            return False
        x = trials.row(trials.n - 1)[0]
        limit = self._upper if x >= self._upper.edge else self._lower
        if limit.way * x < limit.edge:
            return False
        limit.catch_up(trials)
        allowed = self._stop.misses_at_limit
        if allowed is None:
            return limit.passed()
        return limit.streak >= allowed or (limit.count >= allowed and limit.passed())
