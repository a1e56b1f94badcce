"""Lai and Robbins' iterated least squares: the next level is where the fitted line (1.6) crosses p."""

from limen.controller.rules.adaptive.lines import LeastSquares
from limen.controller.rules.adaptive.rule import AdaptiveRule, AdaptiveSettings, Aim


class IteratedLeastSquares(AdaptiveRule[AdaptiveSettings]):
    settings_type = AdaptiveSettings
    responses = ("binary", "count", "continuous")

    def aim(self) -> Aim:
        return LeastSquares(self.problem, self.settings.slope)


RULE = IteratedLeastSquares
