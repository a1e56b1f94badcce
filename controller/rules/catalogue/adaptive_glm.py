"""Wu's recursion under a canonical-link model with both parameters unknown (1.12), with a truncated step."""

from msgspec.structs import replace

from limen.controller.estimates.gamma import Gamma
from limen.controller.estimates.models import LINKS, Poisson
from limen.controller.estimates.problem import Problem
from limen.controller.rules.adaptive.likelihood import Likelihood, quantal_likelihood
from limen.controller.rules.adaptive.lines import LeastSquares
from limen.controller.rules.adaptive.rule import AdaptiveRule, AdaptiveSettings, Aim
from limen.controller.rules.scoring.families import Family, checked_family, natural_score, usual_slope


class Settings(AdaptiveSettings, frozen=True, kw_only=True):
    family: Family | None = None


class AdaptiveGlm(AdaptiveRule[Settings]):
    settings_type = Settings
    responses = ("binary", "count", "continuous")

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, replace(settings, family=checked_family(problem.target, settings.family)))

    def default_slope(self) -> float | None:
        return None if self.settings.family == "normal" else usual_slope(self.problem.target, self.problem.spread)

    def aim(self) -> Aim:
        target, family, slope = self.problem.target, self.settings.family, self.settings.slope
        if family == "normal" or slope is None:
            return LeastSquares(self.problem, slope)
        if family == "binomial":
            return quantal_likelihood(self.problem, LINKS["logit"], slope)
        model = Poisson() if family == "poisson" else Gamma(target.p)
        return Likelihood(self.problem, model, natural_score(target, slope, family))


RULE = AdaptiveGlm
