"""The default rule: a Bayesian opening, then a score function rule."""

from limen.controller.estimates.posterior import quantiles
from limen.controller.estimates.problem import Problem, Trials
from limen.controller.rules.base import Rule
from limen.controller.spec.tables import Count, Table


class Settings(Table, frozen=True, kw_only=True):
    opening: Count = 60


class Auto(Rule[Settings]):
    settings_type = Settings
    responses = ("binary", "count", "continuous")

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self._seen, self._total = settings.opening, 0.0

    def advise(self, trials: Trials) -> float:
        opening = self.settings.opening
        if trials.n <= opening:
            return quantiles(self.problem, trials)[1] if trials.n else self.problem.guess
        if self._seen == opening:
            self._total = opening * quantiles(self.problem, trials.first(opening))[1]
        for index in range(self._seen, trials.n):
            x, y, size = trials.row(index)
            self._total += x - (y / size - self.problem.target.p) * self.problem.spread / 0.4
        self._seen = trials.n
        return self._total / trials.n


RULE = Auto
