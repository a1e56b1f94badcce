"""What the responses at each single level say, with no model of the curve."""

import math

from limen.controller.estimates.problem import Problem, Trials

SHOWN_Z = 3.0
FINE = 1e-4  # spreads; a finer grid strands nothing, and tallying its levels would only fill memory
_NOTHING = (0.0, 0.0, 0.0)


class Tallies:
    """Keeps a run from being stranded on a grid.

    A rule that assumes too steep a curve holds its root beside a level whose responses are plainly off target,
    and rounding returns it there for ever. So such a level is passed over, toward the root.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        target = problem.target
        self._variance = {"binary": target.p * (1 - target.p), "count": target.p}.get(target.response, 0.0)
        self._sums: dict[float, tuple[float, float, float]] = {}
        self._seen = 0
        self._passed = _NOTHING  # the last stretch walked over, so that a long one is not walked at every step

    def unstranded(self, trials: Trials, level: float) -> float:
        """The first level from `level` on, toward the root, that is not shown to lie short of it."""
        inward = self._problem.axis.inward
        if inward(level) not in self._sums and self._is_fine(level):
            return level
        self._catch_up(trials)
        start, way = level, self._way(inward(level))
        if not way or self._is_fine(level):
            return level
        low, high, known_way = self._passed
        while True:
            if way == known_way and low <= level <= high:
                level = high if way > 0 else low
            following = self._problem.levels.neighbour(level, way)
            onward = self._way(inward(following))
            if following == level or onward != way:
                self._passed = min(start, level), max(start, level), way
                return level if onward else following
            level = following

    def _is_fine(self, level: float) -> bool:
        problem = self._problem
        here, least = problem.axis.inward(level), FINE * problem.spread
        return all(abs(problem.axis.inward(problem.levels.neighbour(level, way)) - here) < least for way in (1, -1))

    def _catch_up(self, trials: Trials) -> None:
        for index in range(self._seen, trials.n):
            t, y, size = trials.row(index)
            excess, before = y - size * self._problem.target.p, self._passed[2] and self._way(t)
            total, squares, sizes = self._sums.get(t, (0.0, 0.0, 0.0))
            self._sums[t] = total + excess, squares + excess * excess, sizes + size
            if before and self._way(t) != before:
                self._passed = _NOTHING
        self._seen = trials.n

    def _way(self, t: float) -> float:
        """+1 if the root is shown to lie above the working level t, in the user's units; −1 if below, else 0."""
        total, squares, sizes = self._sums.get(t, (0.0, 0.0, 0.0))
        if total * total <= SHOWN_Z**2 * max(squares, sizes * self._variance):
            return 0.0
        return -math.copysign(1.0, total) * self._problem.axis.sign
