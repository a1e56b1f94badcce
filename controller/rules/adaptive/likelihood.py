"""Where the two-parameter maximum likelihood curve crosses p: (1.10) and (1.12)."""

import math

import numpy as np

from limen.controller.estimates.fitting import Line, fit_line
from limen.controller.estimates.gamma import KNEE, Gamma
from limen.controller.estimates.models import Binomial, Model
from limen.controller.estimates.problem import Problem, Trials
from limen.controller.rules.adaptive.lines import Regression
from limen.controller.rules.scoring import Score, make_engine
from limen.controller.rules.scoring.digest import Digest, rows_of
from limen.controller.rules.scoring.rule import checked_prior, default_prior

_MAX_DIGESTS = 8
_LEAST_INFORMATION = 1e-2  # about the log slope, for a curve with a floor or ceiling


class Likelihood:
    """While the estimate doesn't exist or falls the wrong way, the root of `score` stands in for it."""

    def __init__(self, problem: Problem, model: Model, score: Score) -> None:
        self._model, self._slope, self._eta = model, score.slope, model.eta_at(problem.target.p)
        self._engine = make_engine(score, checked_prior(problem, score, default_prior(problem)))
        self._regression = Regression(problem.target.p)
        self._digest = Digest(np.empty((3, 0)))
        self._lowest_hit, self._highest_miss = math.inf, -math.inf
        # Where the model bends, the etas that the digest must resolve, and how finely.
        if isinstance(model, Gamma):
            self._bend, self._focus, self._finest = KNEE, (KNEE - 0.15, 1.0), 0.0
        else:
            self._bend = 0.0 if isinstance(model, Binomial) else self._eta
            self._focus, self._finest = (min(self._bend, self._eta) - 2, max(self._bend, self._eta) + 2), 2.0

    def __call__(self, trials: Trials) -> float:
        root = self._engine.root(trials)
        # Each fit starts afresh from that root, so the answer can't depend on when it was last asked for.
        line = self._fitted(trials, Line(root, self._eta, self._slope)) if self._exists(trials) else None
        return root if line is None else line.crossing(self._eta)

    def _exists(self, trials: Trials) -> bool:
        """The fitted slope has the sign of the least squares one, and is finite if hits and misses overlap."""
        x, y, size = rows_of(trials, self._regression.seen)
        misses = x[y < size] if isinstance(self._model, Binomial) else x
        self._lowest_hit = x[y > 0].min(initial=self._lowest_hit)
        self._highest_miss = misses.max(initial=self._highest_miss)
        return bool(self._regression.catch_up(trials).slope[-1] > 0 and self._lowest_hit < self._highest_miss)

    def _fitted(self, trials: Trials, line: Line) -> Line | None:
        for _ in range(_MAX_DIGESTS):
            low, high = map(line.crossing, self._focus)
            digest = Trials.of(*self._digest.rows(trials, low, high, self._finest / line.slope))
            with np.errstate(all="ignore"):
                fit = fit_line(self._model, digest, line)
            if not fit.line.slope > 0:
                return None
            if fit.line.slope < 2 * line.slope and low < fit.line.crossing(self._bend) < high:
                return fit.line if fit.converged and not self._is_a_step(digest, fit.line) else None
            line = fit.line  # the digest was made for another curve
        return None

    def _is_a_step(self, trials: Trials, line: Line) -> bool:
        """With a floor or ceiling, even overlapping data can favour an infinite slope."""
        if not isinstance(self._model, Binomial) or self._model.span == 1:
            return False
        eta = line.eta(trials.x)
        weight = self._model.derivatives(eta, trials.y, trials.size)[1]
        total = float(weight.sum())
        return not total > 0 or not float(weight @ (eta - weight @ eta / total) ** 2) > _LEAST_INFORMATION
