"""Robbins-Monro-Joseph: steps fixed in advance to suit a yes-or-no response, at any p."""

from limen.controller.estimates.problem import Problem, Trials
from limen.controller.rules.designs.joseph import Joseph, Skew
from limen.controller.rules.designs.stepwise import Stepwise
from limen.controller.spec import Positive, Table

DEFAULT_TAU = 2.5  # spreads, as in Wu and Tian (2014)


class Settings(Table, frozen=True, kw_only=True):
    slope: Positive | None = None  # on the probit scale
    tau: Positive | None = None  # the standard deviation of the guess
    skew: Skew = 1.0


class RobbinsMonroJoseph(Stepwise[Settings]):
    settings_type = Settings

    def __init__(self, problem: Problem, settings: Settings) -> None:
        slope, tau = settings.slope or 1 / problem.spread, settings.tau or DEFAULT_TAU * problem.spread
        super().__init__(problem, Settings(slope=slope, tau=tau, skew=settings.skew))
        self._joseph = Joseph(problem.target, slope, tau, settings.skew)
        self._level = problem.guess + self._joseph.offset

    def observe(self, x: float, share: float, trials: Trials) -> None:
        self._level = self.unrounded(x, self._level) + self._joseph.step(share)

    def next_level(self, trials: Trials) -> float:
        return self._level

    def customary(self, trials: Trials) -> dict[str, float]:
        return self.named_next_level(trials)


RULE = RobbinsMonroJoseph
