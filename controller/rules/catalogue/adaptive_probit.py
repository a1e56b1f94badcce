"""(1.10) with a normal curve in place of the logistic, and a truncated step."""

from limen.controller.rules.adaptive.rule import AdaptiveLinkRule


class AdaptiveProbit(AdaptiveLinkRule):
    link = "probit"


RULE = AdaptiveProbit
