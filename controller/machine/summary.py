"""A run's status, and the seal that keeps its last one."""

from collections.abc import Callable

from msgspec.structs import replace

from limen.controller.events import Finished
from limen.controller.machine.lane import Lane
from limen.controller.machine.state import RunState
from limen.controller.results import Estimate
from limen.controller.status import Status, TrackStatus

ESTIMATOR_VERSION = 1  # raise it when the same trials would give another estimate

_UNKNOWN = Estimate(status="too_few_trials")


def summariser(state: RunState, journal: str = "", head: str = "") -> Callable[[], Status]:
    """The status as of now, as a job that another thread can run while the run goes on."""
    tracks = [(_track_status(lane), lane.estimator()) for lane in state.lanes.values()]
    status = Status(
        run=state.header.run,
        state=state.phase,
        reason=_reason(state),
        trials=state.trials,
        pending=state.pending,
        estimate=None,
        journal=journal,
        head=head,
        title=state.spec.title,
        driver=state.header.spec["device"]["driver"],
    )

    def job() -> Status:
        done = [replace(track, estimate=estimator()) for track, estimator in tracks]
        return replace(status, tracks=done, estimate=done[0].estimate if len(done) == 1 else None)

    return job


def seal(state: RunState, reason: str) -> Finished:
    pending = state.pending if state.device else None
    return Finished(replace(summariser(state)(), state="finished", reason=reason, pending=pending), ESTIMATOR_VERSION)


def _reason(state: RunState) -> str | None:
    if state.phase == "in_doubt" and state.intent:
        return f"{state.reason} Step {state.intent.step} is in doubt: find out what happened, then resolve it."
    return state.reason


def _track_status(lane: Lane) -> TrackStatus:
    return TrackStatus(
        name=lane.name,
        unit=lane.spec.stimulus.unit,
        p=lane.spec.target.p,
        trials=lane.trials,
        planned=lane.spec.stop.trials,
        ended=lane.ended,
        estimate=_UNKNOWN,
        catch_trials=lane.catch_trials,
        catch_responses=lane.catch_responses,
    )
