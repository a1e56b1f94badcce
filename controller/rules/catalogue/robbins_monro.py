"""Robbins-Monro (1.4), as the score function rule with f(t, y) = y − p + b·t."""

from limen.controller.estimates.problem import Problem, Trials
from limen.controller.rules.base import Rule
from limen.controller.spec import Positive, Table


class Settings(Table, frozen=True, kw_only=True):
    slope: Positive | None = None


class RobbinsMonro(Rule[Settings]):
    settings_type = Settings
    responses = ("binary", "count", "continuous")

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._slope = settings.slope or 0.4 / problem.spread
        super().__init__(problem, Settings(slope=self._slope))

    def advise(self, trials: Trials) -> float:
        if not trials.n:
            return self.problem.guess
        return float((trials.x - (trials.y / trials.size - self.problem.target.p) / self._slope).mean())


RULE = RobbinsMonro
