"""Replay: checks the chain, the order of events, the limits, each level and the sealed answer. It never writes."""

import math
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from limen.controller import events
from limen.controller.errors import DamagedJournalError, StateError
from limen.controller.history import fold
from limen.controller.journal import Reader, Record
from limen.controller.machine import schedule, summary
from limen.controller.machine.lane import Lane
from limen.controller.machine.state import RunState
from limen.controller.results import Estimate
from limen.controller.status import Status

EXACT_EARLY_STEPS = 200
EXACT_GROWTH = 1.1  # later exact checks thin out geometrically, so that their total cost is linear
ESTIMATE_TOLERANCE = 1e-3  # of the interval's width


class Verdict(Struct, frozen=True, kw_only=True):
    ok: bool
    message: str
    journal: str
    records: int  # whole ones that were read
    head: str
    sealed: bool = False
    run: str | None = None
    steps: int = 0
    trials: int = 0
    notes: list[str] = []


class Auditor:
    """Follows a `fold`."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._exact_from: dict[str, float] = {}

    def visit(self, state: RunState, record: Record) -> None:
        event = record.data
        if isinstance(event, events.Intent):
            self._check_intent(state, event)
        elif isinstance(event, events.Observed) and state.intent and event.x != state.intent.x:
            if not state.lanes[state.intent.track].spec.stimulus.contains(event.x):
                self.notes.append(f"Step {event.step} was reported as given at {event.x}, outside the limits.")
        elif isinstance(event, events.Finished):
            self._check_seal(state, event)

    def _check_intent(self, state: RunState, intent: events.Intent) -> None:
        if reason := schedule.run_end(state, state.started):
            raise StateError(f"step {intent.step} follows the run's end ({reason})")
        lane, catch = schedule.next_turn(state)
        if (lane.name, catch) != (intent.track, intent.advised is None):
            raise StateError(f"step {intent.step} is not the one that the schedule gives.")
        if lane.trials >= (lane.spec.stop.trials or math.inf):
            raise StateError(f"step {intent.step} goes beyond stop.trials.")
        if intent.advised is None:
            expected = state.spec.schedule.catch_level
        elif lane.track.accepts(intent.advised, exact=self._exact_is_due(lane)):
            expected = schedule.level(lane, intent.advised)
        else:
            raise StateError(
                f"step {intent.step} records the advice {intent.advised}, but the rule gives {lane.track.advice()}."
            )
        if intent.x != expected:
            raise StateError(f"step {intent.step} sent {intent.x}, but the advice and the limits give {expected}.")

    def _exact_is_due(self, lane: Lane) -> bool:
        if lane.trials < self._exact_from.get(lane.name, 0):
            return False
        if lane.trials >= EXACT_EARLY_STEPS:
            self._exact_from[lane.name] = lane.trials * EXACT_GROWTH
        return True

    def _check_seal(self, state: RunState, seal: events.Finished) -> None:
        sealed, again = seal.status, summary.seal(state, seal.status.reason or "").status
        if _without_estimates(sealed) != _without_estimates(again):
            raise StateError("the seal describes another run than the journal holds.")
        if not 1 <= seal.estimator <= summary.ESTIMATOR_VERSION:
            raise StateError(f"this limen knows no estimator {seal.estimator}. Upgrade it to check the answer.")
        if seal.estimator < summary.ESTIMATOR_VERSION:
            self.notes.append("An earlier estimator gave the sealed answer, so it was not recomputed.")
        elif sealed.estimate != (None if again.estimate is None else sealed.tracks[0].estimate) or not all(
            _agree(old.estimate, new.estimate) for old, new in zip(sealed.tracks, again.tracks, strict=True)
        ):
            raise StateError("the sealed answer is not the one that the trials give.")

    def verdict(self, reader: Reader, state: RunState, head: str | None = None) -> Verdict:
        """Once the fold has passed."""
        if head is not None and reader.head.decode() != head.strip().lower():
            cause = f"the head is {reader.head.decode()}, not {head}. The journal was cut, extended or rewritten."
            return failure(reader, DamagedJournalError.at(reader.seq, cause))
        if reader.torn:
            self.notes.append(f"Line {reader.seq + 1} is unterminated, as a crash leaves it, and was left out.")
        sealed = state.sealed and not reader.torn
        ending = "It is sealed." if sealed else "It is unsealed: the run is unfinished, or its end was cut off."
        return Verdict(
            ok=True,
            message=f"Verified {reader.seq} records and every level of {len(state.steps)} steps. {ending}",
            journal=str(reader.path),
            records=reader.seq,
            head=reader.head.decode(),
            sealed=sealed,
            run=state.header.run,
            steps=len(state.steps),
            trials=state.trials,
            notes=self.notes,
        )


def _without_estimates(status: Status) -> Status:
    blank = Estimate(status="too_few_trials")
    return replace(status, estimate=None, tracks=[replace(track, estimate=blank) for track in status.tracks])


def _agree(sealed: Estimate, again: Estimate) -> bool:
    slack = ESTIMATE_TOLERANCE * (again.high - again.low) if again.high is not None and again.low is not None else 0.0
    return sealed.status == again.status and all(
        a is b if a is None or b is None else math.isclose(a, b, rel_tol=1e-9, abs_tol=slack)
        for a, b in ((sealed.value, again.value), (sealed.low, again.low), (sealed.high, again.high))
    )


def failure(reader: Reader, error: DamagedJournalError) -> Verdict:
    return Verdict(
        ok=False,
        message=f"The audit failed at {error}",
        journal=str(reader.path),
        records=reader.seq,
        head=reader.head.decode(),
    )


def replay(path: Path, head: str | None = None, progress: Callable[[float], None] | None = None) -> Verdict:
    """`head` is a hash noted elsewhere, which the journal must end on. `progress` is told the bytes read."""
    reader, auditor = Reader(path, progress=progress), Auditor()
    try:
        return auditor.verdict(reader, fold(reader, auditor.visit), head)
    except DamagedJournalError as error:
        return failure(reader, error)
