"""Canonical-link recursion (2.8): normal, binomial (Bernoulli or in batches), Poisson or gamma."""

from msgspec.structs import replace

from limen.controller.estimates.problem import Problem
from limen.controller.rules.scoring import PriorRule, PriorSettings, Score
from limen.controller.rules.scoring.families import Family, checked_family, natural_score


class Settings(PriorSettings, frozen=True, kw_only=True):
    family: Family | None = None


class Canonical(PriorRule[Settings]):
    settings_type = Settings
    responses = ("binary", "count", "continuous")

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, replace(settings, family=checked_family(problem.target, settings.family)))

    def function(self, problem: Problem, settings: Settings, slope: float) -> Score:
        return natural_score(problem.target, slope, settings.family)


RULE = Canonical
