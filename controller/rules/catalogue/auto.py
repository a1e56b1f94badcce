"""The default rule: a Bayesian opening, then a score function rule whose S⁽⁰⁾ holds what the opening learnt."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from limen.controller.estimates.problem import Array, Problem, Trials
from limen.controller.estimates.reading import read
from limen.controller.results import Guarantee
from limen.controller.rules.base import Rule
from limen.controller.rules.opening import Design, Opening
from limen.controller.rules.scoring import Engine, anchor, guarantee_of, make_engine, natural_score


class Settings(Design, frozen=True, kw_only=True):
    opening: Annotated[int, Meta(ge=1, le=10_000)] = 200  # trials before the hand-over
    # Too steep a working slope loses the √n rate, and is slow to leave a shelf that the opening took for the root.
    # Too shallow a one costs nothing, as the estimate refits it.
    slope_share: Annotated[float, Meta(ge=0.01, le=2)] = 0.25


class Auto(Rule[Settings]):
    settings_type = Settings
    responses = ("binary", "count", "continuous")

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self._opening = Opening(problem, settings)
        self._engine: Engine | None = None

    def advise(self, trials: Trials) -> float:
        if (engine := self._engine or self._handed_over(trials)) is None:
            return self._opening.best_levels(trials)[0]
        return engine.root(trials)

    def _handed_over(self, trials: Trials) -> Engine | None:
        """Built from the opening's trials afresh, so a resumed run need not step through them."""
        if self._engine is None and self.seeks_root(trials):
            target, opening = self.problem.target, trials.first(self.settings.opening)
            reading = read(self.problem, opening, self.settings)
            slope = self.settings.slope_share * reading.slope
            if target.response == "binary":  # from the slope of the mean to that of the logit
                slope *= (1 - target.guess_rate - target.lapse_rate) / (
                    (target.p - target.guess_rate) * (1 - target.lapse_rate - target.p)
                )
            score = natural_score(target, slope)
            self._engine = make_engine(score, anchor(score, reading.root, reading.worth), opening.n)
        return self._engine

    def accepts(self, trials: Trials, advice: float, *, exact: bool) -> bool:
        if (engine := self._handed_over(trials)) is None:
            return any(abs(level - advice) <= self.tolerance(advice) for level in self._opening.best_levels(trials))
        tolerance = self.tolerance(advice)
        return (not exact and abs(engine.root(trials) - advice) <= tolerance) or engine.brackets(
            trials, advice, tolerance
        )

    def tolerance(self, advice: float) -> float:
        """Rounding errors grow with the distance that the search has gone."""
        return super().tolerance(advice) + 1e-9 * abs(advice - self.problem.guess)

    def guarantee(self) -> Guarantee:
        covered = guarantee_of(natural_score(self.problem.target, 1.0), self.problem.target)
        opening = f"The first {self.settings.opening} trials make S⁽⁰⁾, and a score function rule follows. "
        return replace(covered, reason=opening + covered.reason)

    def seeks_root(self, trials: Trials) -> bool:
        return trials.n >= self.settings.opening

    def score(self, trials: Trials, t: Array) -> Array | None:
        engine = self._handed_over(trials)
        return None if engine is None else engine.values(trials, t)


RULE = Auto
