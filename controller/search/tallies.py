"""What the responses at each single level say, with no model of the curve."""

import math

from limen.controller.estimates.problem import Problem, Trials

SHOWN_Z = 3.0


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

    def unstranded(self, trials: Trials, level: float) -> float:
        """The first level from `level` on, toward the root, that is not shown to lie short of it."""
        self._catch_up(trials)
        way = self._way(level)
        while way:
            following = self._problem.levels.neighbour(level, way)
            onward = self._way(following)
            if following == level or onward == -way:
                break
            level, way = following, onward
        return level

    def _catch_up(self, trials: Trials) -> None:
        for index in range(self._seen, trials.n):
            t, y, size = trials.row(index)
            excess = y - size * self._problem.target.p
            total, squares, sizes = self._sums.get(t, (0.0, 0.0, 0.0))
            self._sums[t] = total + excess, squares + excess * excess, sizes + size
        self._seen = trials.n

    def _way(self, level: float) -> float:
        """+1 if the root is shown to lie above `level` in the user's units, −1 if below, else 0."""
        axis = self._problem.axis
        total, squares, sizes = self._sums.get(axis.inward(level), (0.0, 0.0, 0.0))
        if total * total <= SHOWN_Z**2 * max(squares, sizes * self._variance):
            return 0.0
        return -math.copysign(1.0, total) * axis.sign
