"""Lai and Robbins' adaptive Robbins-Monro: (1.4) with b the least squares slope so far, held within bounds."""

from limen.controller.rules.adaptive.lines import RobbinsMonroSteps
from limen.controller.rules.adaptive.rule import AdaptiveRule, AdaptiveSettings, Aim


class AdaptiveRobbinsMonro(AdaptiveRule[AdaptiveSettings]):
    settings_type = AdaptiveSettings
    responses = ("binary", "count", "continuous")

    def aim(self) -> Aim:
        return RobbinsMonroSteps(self.problem, self.settings.slope, self.max_step)


RULE = AdaptiveRobbinsMonro
