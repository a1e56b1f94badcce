"""The step protocol: sync the intent, send it, sync the outcome."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from limen.controller import events
from limen.controller.device import Order, Reading
from limen.controller.errors import DeviceError, MiscreditedError, NotDeliveredError, ResponseError
from limen.controller.machine import commands, schedule
from limen.controller.machine.steps import Outcome
from limen.controller.runner.link import Link
from limen.controller.runner.recorder import Recorder, now
from limen.controller.spec.device import Driven

RETRY_PAUSE_S = 0.25  # times the failures so far
SKIPPED = "skipped, as on_doubt asks"


class PauseNeededError(Exception):
    """The run can't go on without its operator. The text is the reason."""


class Stepper:
    """Drives one instrument from a start or a resume until the run ends, fails or is halted."""

    def __init__(self, recorder: Recorder, link: Link, settings: Driven, turns: asyncio.Semaphore) -> None:
        self._recorder, self._state, self._link, self._settings = recorder, recorder.state, link, settings
        self._back_to_back = not (settings.gap_s or settings.jitter_s or link.device.prepares)
        self._turns = turns
        self._failures = 0
        self._connected_once = False
        self.halting = False  # begin no further step
        self.abandoning = False  # nor send one that has begun
        self.in_step = False
        self.known: events.Event | None = None  # the open step's outcome, if it is known and not yet journalled
        self.last_reply: events.Event | None = None

    async def drive(self) -> str | None:
        """The reason that the run is over, or None if it was halted."""
        state = self._state
        await self._recorder.commit(self._opening())
        while not self.halting or (self.in_step and not self.abandoning):
            if state.intent is None and (reason := schedule.run_end(state, now())):
                return reason
            if self.in_step or await self._begin_step():
                await self._fire()
        return None

    def _opening(self) -> Iterator[events.Event]:
        if self._state.intent and not self._settings.repeat_safe:
            yield events.Lost(self._state.intent.step, SKIPPED)
        yield from schedule.end_tracks(self._state)

    async def _begin_step(self) -> bool:
        """Does all that can't fire, then journals the intent. A step in doubt is begun again under its own."""
        state, link, settings = self._state, self._link, self._settings
        try:
            await link.open()
        except DeviceError as error:
            if not self._connected_once:
                raise PauseNeededError(f"device: {error}") from None
            await self._failed(error)
            return False
        self._connected_once = True
        await link.wait_out(settings.gap_s + settings.jitter_s * schedule.draw(state, "jitter"))
        repeat = state.intent
        if repeat is None and schedule.run_end(state, now()):
            return False
        intent = repeat or schedule.next_intent(state, link.device.boot)
        try:
            if link.device.prepares:
                await link.device.prepare(self._order(intent))
        except DeviceError as error:
            await self._recorder.commit([] if repeat else [intent, events.NotDelivered(intent.step, str(error))])
            await self._failed(error)
            return False
        if repeat:
            self.in_step, self.known = True, None
        else:
            await self._recorder.commit(self._intend(intent))
        return not self.abandoning

    def _intend(self, intent: events.Intent) -> Iterator[events.Event]:
        self.in_step, self.known = True, events.NotDelivered(intent.step, "halted before it was sent")
        yield intent

    async def _fire(self) -> None:
        intent = self._state.intent
        assert intent is not None
        first_attempt, self.known = self.known is not None, None
        try:
            try:
                outcome = self._outcome(intent, await self._link.device.fire(self._order(intent)))
            finally:
                self._link.last_stimulus = time.monotonic()
        except DeviceError as error:
            certain = first_attempt and isinstance(error, NotDeliveredError)
            self.known = (events.NotDelivered if certain else events.Doubted)(intent.step, str(error))
            await self._failed(error)
            return
        self.known = self.last_reply = outcome
        if isinstance(outcome, events.Voided):
            await self._recorder.commit(self._conclude(outcome, go_on=False))
            self._count_failure(f"rejected: {outcome.note}")
            return
        self._failures = 0
        inside = outcome.x == intent.x or self._state.lanes[intent.track].spec.stimulus.contains(outcome.x)
        async with contextlib.nullcontext() if self.halting else self._turns:
            await self._recorder.commit(self._conclude(outcome, go_on=inside and self._back_to_back))
        if not inside:
            raise PauseNeededError(f"limits: the instrument says it gave {outcome.x}, outside the limits. Check it.")

    def _outcome(self, intent: events.Intent, reading: Reading) -> events.Observed | events.Voided:
        if reading.rejected is not None:
            return events.Voided(intent.step, reading.rejected, extra=reading.extra)
        try:
            return commands.observation(self._state, intent.step, reading.y, reading.x, reading.exposure, reading.extra)
        except ResponseError as error:
            raise DeviceError(f"The instrument's reply can't be right. {error}") from None

    def _conclude(self, outcome: events.Event, *, go_on: bool) -> Iterator[events.Event]:
        """With no pause between trials, an outcome and the next intent share one sync."""
        state = self._state
        self.in_step = False
        yield outcome
        yield from schedule.end_tracks(state)
        if go_on and not self.halting and not schedule.run_end(state, now()):
            yield from self._intend(schedule.next_intent(state, self._link.device.boot))

    async def _failed(self, error: DeviceError) -> None:
        """Makes the instrument safe, journals what is known, and decides whether to try again."""
        warning = await self._link.rest()
        if self.in_step and self.known:
            await self._recorder.commit(self._conclude(self.known, go_on=False))
        if isinstance(error, MiscreditedError) and not self._state.intent:
            suspect = len(self._state.steps) - 1
            if self._state.steps.outcome_of(suspect) is Outcome.OBSERVED:
                await self._recorder.commit([events.Voided(suspect, "a second, different reply followed it")])
            raise PauseNeededError(f"device: {error}{warning}")
        doubt, settings = self._state.intent, self._settings
        ask_again = settings.repeat_safe and self._failures + 1 < settings.max_failures
        if doubt and not ask_again:
            if settings.on_doubt != "skip":
                raise PauseNeededError(f"device: {error}{warning}")
            await self._recorder.commit([events.Lost(doubt.step, SKIPPED)])
        self._count_failure(f"device: {error}{warning}")
        if not self.halting:
            await asyncio.sleep(RETRY_PAUSE_S * self._failures)

    def _count_failure(self, reason: str) -> None:
        self._failures += 1
        if self._failures >= self._settings.max_failures:
            raise PauseNeededError(f"{reason} ({self._failures} attempts in a row gave no response.)")

    def _order(self, intent: events.Intent) -> Order:
        state = self._state
        return Order(
            run=state.header.run,
            step=intent.step,
            x=intent.x,
            track=intent.track,
            values=state.lanes[intent.track].values,
            token=state.token,
            boot=intent.boot,
        )
