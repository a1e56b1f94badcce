"""The state of one search. `Search`, the daemon, the audit and planning all run this."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec.structs import asdict, replace

from limen.controller.estimates.problem import Problem, Trials
from limen.controller.estimates.verdict import estimate
from limen.controller.results import Estimate
from limen.controller.rules import make_rule
from limen.controller.rules.registry import DEFAULT_RULE
from limen.controller.search.ending import Ending
from limen.controller.search.tallies import Tallies
from limen.controller.spec import Spec

EndReason = Literal["trials", "width", "out_of_range"]


class Track:
    """Levels go in and out in the user's units. `record` only stores; the rule catches up when asked."""

    def __init__(self, spec: Spec) -> None:
        self.problem = Problem.of(spec)
        self.rule = make_rule(self.problem, spec.rule)
        table: dict[str, Any] = {"name": spec.rule.get("name", DEFAULT_RULE), **asdict(self.rule.settings)}
        self.spec = replace(spec, rule=table)
        self.trials = Trials()
        self._axis, self._levels = self.problem.axis, self.problem.levels
        self._tallies = Tallies(self.problem)
        self._ending = Ending(self.problem, spec.stop)
        self._initial = len(spec.initial)
        for x, y, *size in spec.initial:
            self.record(x, y, size[0] if size else spec.target.size)

    @property
    def observed(self) -> int:
        """Trials so far, without the spec's initial data."""
        return self.trials.n - self._initial

    def record(self, x: float, y: float, size: float) -> None:
        self.trials.append(self._axis.inward(x), y, size)

    def advice(self) -> float:
        """The rule's next level, before limits and rounding."""
        return self._axis.outward(self.rule.advise(self.trials))

    def accepts(self, advice: float, *, exact: bool) -> bool:
        return self.rule.accepts(self.trials, self._axis.inward(advice), exact=exact) or advice == self.advice()

    def level_for(self, advice: float, previous: Sequence[float]) -> float:
        """The level to give. `previous` holds each level that the last stimulus may have had."""
        if self._levels.discrete and self.rule.seeks_root(self.trials):
            advice = self._tallies.unstranded(self.trials, self._levels.nearest(advice))
        return self._levels.nearest(advice, previous)

    def goal_reached(self) -> EndReason | None:
        """Which key of [stop] ends the search, if any."""
        cap = self.spec.stop.trials
        if cap is not None and self.observed >= cap:
            return "trials"
        return "width" if self._ending.precise(self.trials) else None

    def end_reason(self) -> EndReason | None:
        return self.goal_reached() or ("out_of_range" if self._ending.pinned(self.trials) else None)

    def estimator(self) -> Callable[[], Estimate]:
        """The estimate as of now, as a job that another thread can run while the search goes on."""
        trials = self.trials.first(self.trials.n)
        root, customary = self.rule.root(self.trials), self.rule.customary(self.trials)
        sequential = self.spec.stop.width is not None
        return lambda: replace(estimate(self.problem, trials, root, sequential=sequential), customary=customary)

    def estimate(self) -> Estimate:
        return self.estimator()()
