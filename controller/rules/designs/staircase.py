"""Up-and-down designs: each trial moves the level one step up, one step down, or not at all."""

from abc import abstractmethod

import numpy as np

from limen.controller.errors import SpecError
from limen.controller.estimates.problem import Problem, Trials
from limen.controller.rules.base import SettingsT
from limen.controller.rules.designs.stepwise import Stepwise, neighbour

STEP_TOLERANCE = 0.5  # steps this close to their median count as equal, as those of a set of filaments do


class Streak:
    """Calls for a move down after `down` responses in a row, and up after `up` trials in a row with none."""

    def __init__(self, down: int, up: int) -> None:
        self._down, self._up = down, up
        self._length = 0  # above 0 for responses

    def move(self, responded: bool) -> int:
        self._length = max(self._length, 0) + 1 if responded else min(self._length, 0) - 1
        if -self._up < self._length < self._down:
            return 0
        self._length = 0
        return -1 if responded else 1


def filled_step(problem: Problem, step: float | None) -> float | None:
    """The step to journal: None along a list of levels, else by default one spread."""
    if not problem.levels.listed:
        return step or problem.spread
    if step is not None:
        raise SpecError("rule.step: with stimulus.levels, a step is to the next level of the list. Remove step.")
    return None


class Staircase(Stepwise[SettingsT]):
    def __init__(self, problem: Problem, settings: SettingsT, step: float | None) -> None:
        super().__init__(problem, settings)
        self._step = step or 0.0
        self._last, self._move = problem.guess, 0
        self._heading = self._reversals = 0
        self._reversal_sum = 0.0

    @abstractmethod
    def move(self, responded: bool) -> int:
        """+1, −1 or 0."""

    def observe(self, x: float, share: float, trials: Trials) -> None:
        self._last, self._move = x, self.move(share > self.problem.target.p)
        if self._move * self._heading < 0:
            self._reversals += 1
            self._reversal_sum += x
        self._heading = self._move or self._heading

    def next_level(self, trials: Trials) -> float:
        if not self._move:
            return self._last
        level = self._last + self._move * self._step
        if not self.problem.levels.discrete:
            return level
        farther = max if self._move > 0 else min
        return farther(level, neighbour(self.problem, self._last, self._move))

    def customary(self, trials: Trials) -> dict[str, float]:
        self.catch_up(trials)
        if not self._reversals:
            return {}
        return {"mean_of_reversals": self.problem.axis.outward(self._reversal_sum / self._reversals)}


def dixon_mood(problem: Problem, trials: Trials) -> dict[str, float]:
    """Dixon and Mood's (1948) mean and sigma, from the rarer outcome and the step that was really taken.

    Both need a staircase of equal steps. The formula for sigma also needs a variance above 0.3 steps².
    """
    moves, misses = np.abs(np.diff(trials.x)), trials.size - trials.y
    kept, side = (misses, 0.5) if misses.sum() <= trials.y.sum() else (trials.y, -0.5)
    step = float(np.median(moves)) if moves.size else 0.0
    if not (kept.any() and step) or np.abs(moves - step).max() > STEP_TOLERANCE * step:
        return {}
    mean = float(np.average(trials.x, weights=kept))
    variance = float(np.average(((trials.x - mean) / step) ** 2, weights=kept))
    sigma = {"dixon_mood_sigma": 1.62 * step * (variance + 0.029)} if variance > 0.3 else {}
    return {"dixon_mood_mean": problem.axis.outward(mean + side * step)} | sigma
