"""Poisson recursion (4.1), for counts with mean exposure·p·exp(slope·u)."""

from limen.controller.estimates.problem import Problem
from limen.controller.rules.scoring import PriorRule, PriorSettings, Score, natural_score


class PoissonRecursion(PriorRule[PriorSettings]):
    settings_type = PriorSettings
    responses = ("count",)

    def function(self, problem: Problem, settings: PriorSettings, slope: float) -> Score:
        return natural_score(problem.target, slope)


RULE = PoissonRecursion
