"""One spell of driving. However it ends, the instrument is made safe and the journal says why."""

import asyncio
import enum
from collections.abc import Iterator

import structlog

from limen.controller import events
from limen.controller.device import Order
from limen.controller.errors import StorageError
from limen.controller.machine.summary import seal
from limen.controller.runner.link import Link
from limen.controller.runner.recorder import Recorder
from limen.controller.runner.steps import PauseNeededError, Stepper
from limen.controller.spec.device import Driven

PAUSED = "paused: by the operator."
STOPPED = "stopped: by the operator."

log = structlog.get_logger()


class Halt(enum.IntEnum):
    """In order of precedence."""

    SHUTDOWN = 1
    PAUSE = 2
    STOP = 3


# How long a stimulus that is under way has to answer before it is cut short, and left in doubt.
GRACE_S = {Halt.SHUTDOWN: 1.0, Halt.STOP: 0.1}


class Session:
    def __init__(self, recorder: Recorder, link: Link, settings: Driven, turns: asyncio.Semaphore) -> None:
        self._recorder, self._link = recorder, link
        self._stepper = Stepper(recorder, link, settings, turns)
        self._halt: Halt | None = None
        self._driving = asyncio.create_task(self._stepper.drive())

    def halt(self, why: Halt) -> None:
        self._halt = max(why, self._halt or why)
        stepper = self._stepper
        stepper.halting = True
        stepper.abandoning |= why in GRACE_S
        if not stepper.in_step or isinstance(stepper.known, events.Observed):  # `_closing` journals the latter
            self._driving.cancel()
        elif why in GRACE_S:
            asyncio.get_running_loop().call_later(GRACE_S[why], self._driving.cancel)

    async def run(self) -> None:
        over, failure = await self._outcome()
        warning = await self._link.rest(await self._final_levels() if over else None)
        try:
            await self._recorder.commit(self._closing(over, failure, warning))
        except StorageError:
            log.error("perhaps not journalled", run=self._recorder.state.header.run, reply=self._stepper.last_reply)

    async def _outcome(self) -> tuple[str | None, str | None]:
        """Why the run is over, or else why it failed; neither if it was halted."""
        await asyncio.wait([self._driving])
        if self._driving.cancelled():
            return None, None
        error = self._driving.exception()
        if error is None:
            return self._driving.result(), None
        if isinstance(error, PauseNeededError | StorageError):
            return None, str(error)
        log.error("driving failed", run=self._recorder.state.header.run, exc_info=error)
        return None, f"error: {error!r}. This is a fault in limen, a rule or a driver; the log has the details."

    async def _final_levels(self) -> dict[str, Order]:
        """Each track's threshold as a level that may follow its last, for instruments that are left set."""
        state = self._recorder.state
        final: dict[str, Order] = {}
        if not self._link.device.keeps_final_level:
            return final
        for track in (await self._recorder.status()).tracks:
            if track.estimate.value is not None:
                lane = state.lanes[track.name]
                x = lane.track.problem.levels.nearest(track.estimate.value, lane.previous)
                final[track.name] = Order(run=state.header.run, step=0, x=x, track=track.name, values=lane.values)
        return final

    def _closing(self, over: str | None, failure: str | None, warning: str) -> Iterator[events.Event]:
        state, stepper = self._recorder.state, self._stepper
        if state.intent and stepper.in_step:
            yield stepper.known or events.Doubted(state.intent.step, failure or "cut short before its reply")
        if over or self._halt is Halt.STOP:
            yield seal(state, (over or STOPPED) + warning)
        elif self._halt is Halt.SHUTDOWN and not failure:
            yield events.Interrupted(crash=False)
        else:
            reason = failure or PAUSED
            yield events.Paused(reason if warning in reason else reason + warning)
