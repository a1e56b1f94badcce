"""The n-down m-up staircase. With one up, it settles where P is 0.5^(1/n)."""

import math

from limen.controller.estimates.problem import Problem
from limen.controller.rules.designs.staircase import Staircase, Streak, filled_step
from limen.controller.spec import Positive, Table
from limen.controller.spec.tables import Count

LONGEST_DEFAULT = 1000


class Settings(Table, frozen=True, kw_only=True):
    step: Positive | None = None
    down: Count | None = None
    up: Count | None = None


def _streak_for(chance: float) -> int:
    """The length of a streak that is as likely as not."""
    return max(1, round(math.log(0.5) / min(math.log(chance), math.log(0.5) / LONGEST_DEFAULT)))


class UpDown(Staircase[Settings]):
    settings_type = Settings

    def __init__(self, problem: Problem, settings: Settings) -> None:
        step, p = filled_step(problem, settings.step), problem.target.p
        if settings.down or settings.up:
            down, up = settings.down or 1, settings.up or 1
        else:
            down, up = _streak_for(p), _streak_for(1 - p)
        super().__init__(problem, Settings(step=step, down=down, up=up), step)
        self._streak = Streak(down, up)

    def move(self, responded: bool) -> int:
        return self._streak.move(responded)


RULE = UpDown
