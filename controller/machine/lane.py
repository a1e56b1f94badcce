"""A track's place in a run."""

import functools
from collections.abc import Callable
from typing import TypeVar

from limen.controller.machine.steps import Steps
from limen.controller.results import Estimate
from limen.controller.search import Track
from limen.controller.spec import Spec
from limen.controller.status import Value

T = TypeVar("T")


def _guarded(job: Callable[[], T]) -> T | Estimate:
    """A fault in the maths must not keep a run from being stopped, made safe or listed."""
    try:
        return job()
    except Exception as error:
        return Estimate(status="failed", message=f"The estimate failed with {error!r}, a fault in limen.")


class Lane:
    """A search, and what the run remembers about it."""

    def __init__(self, index: int, name: str, spec: Spec, values: dict[str, Value], steps: Steps) -> None:
        self.index, self.name, self.spec, self.values = index, name, spec, values
        self.trials = 0
        self.catch_trials, self.catch_responses = 0, 0.0
        self.previous: tuple[float, ...] = ()  # each level that its last stimulus may have had
        self.last_trial = 0  # the step whose level `previous` is, if it is certain
        self.override: float | None = None
        self.ended: str | None = None
        self._steps = steps
        self._track: Track | None = Track(spec)
        self._estimator: Callable[[], Estimate] | None = None

    @property
    def track(self) -> Track:
        """Rebuilt after corrections when it is next wanted, so that many of them cost one rebuild."""
        if self._track is None:
            self._track = Track(self.spec)
            for trial in self._steps.fitted(self.index):
                self._track.record(*trial)
        return self._track

    def record(self, step: int, x: float, y: float, size: float) -> None:
        self.trials += 1
        self.previous, self.last_trial = (x,), step
        self._estimator = None
        if self._track is not None:
            self._track.record(x, y, size)

    def estimator(self) -> Callable[[], Estimate]:
        """The track's estimator, which runs once for each state of its trials."""
        if self._estimator is None:
            job = _guarded(self.track.estimator)
            self._estimator = functools.cache(lambda: job if isinstance(job, Estimate) else _guarded(job))
        return self._estimator

    def may_have_had(self, x: float) -> None:
        levels = (*self.previous, x)
        self.previous, self.last_trial = (min(levels), max(levels)), 0

    def forget_fit(self) -> None:
        self._track = self._estimator = None
