"""Whether the responses at a limit show that the root lies beyond it. No model of the curve is needed."""

import math

import numpy as np
from scipy import special

from limen.controller.estimates.problem import Problem, Trials

FEWEST = 5  # trials at the limit
EVIDENCE = math.log(200)  # as a ln likelihood ratio; eight misses in a row at p = 0.5


class Limit:
    """The trials at one limit, or past it: the upper for `way` = 1 and the lower for −1."""

    def __init__(self, problem: Problem, way: int) -> None:
        self._target, self.way = problem.target, way
        self.level = problem.high if way > 0 else problem.low
        self.edge = way * self.level - 1e-9 * problem.spread  # a trial is here if way·x reaches this
        self.count = 0
        self.streak = 0  # of the latest trials, each here and asking for a level beyond
        self._seen = 0
        self._y = self._size = self._excess = self._squares = 0.0

    def catch_up(self, trials: Trials) -> None:
        if self.edge < math.inf and self._seen < trials.n:
            here = self._seen + np.flatnonzero(self.way * trials.x[self._seen :] >= self.edge)
            y, size = trials.y[here], trials.size[here]
            excess = np.clip(y - size * self._target.p, -1e140, 1e140)
            breaks = np.ones(trials.n - self._seen, bool)
            breaks[here[self.way * excess < 0] - self._seen] = False
            self.streak = int(breaks[::-1].argmax()) if breaks.any() else self.streak + len(breaks)
            self.count, self._seen = self.count + len(here), trials.n
            self._y, self._size = self._y + float(y.sum()), self._size + float(size.sum())
            self._excess, self._squares = self._excess + float(excess.sum()), self._squares + float(excess @ excess)

    @property
    def mean(self) -> float:
        return self._y / self._size

    def passed(self) -> bool:
        """Whether the mean here is shown to fall short of p. It is asked after every trial, hence the high bar."""
        target, count = self._target, self.count
        if count < FEWEST or self.way * self._excess >= 0:
            return False
        scatter = 1 - self._excess**2 / max(count * self._squares, 1e-300)
        evidence = -(count - 2) / 2 * math.log(scatter) if scatter > 1e-12 else math.inf
        if target.response != "continuous":
            exact = special.kl_div(self._y, self._size * target.p)
            if target.response == "binary":
                exact += special.kl_div(self._size - self._y, self._size * (1 - target.p))
            single = target.response == "binary" and self._size == count
            evidence = float(exact) if single else min(float(exact), evidence)  # the scatter may exceed the model's
        return evidence > EVIDENCE + 0.5 * math.log1p(count * scatter / 8)
