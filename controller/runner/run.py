"""A run that this process holds, and what may be asked of it."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from typing import Any

import structlog

from limen.controller import events, rpc
from limen.controller.errors import LimenError, StateError, StorageError
from limen.controller.machine import commands
from limen.controller.machine.state import RunState
from limen.controller.machine.summary import seal
from limen.controller.runner.bench import Bench
from limen.controller.runner.link import Link
from limen.controller.runner.recorder import Recorder, now
from limen.controller.runner.session import PAUSED, STOPPED, Halt, Session
from limen.controller.status import Pending, Receipt, Status

PATIENCE_S = 5.0  # how long a pause or a stop waits to take effect before it answers anyway

log = structlog.get_logger()


class Run:
    def __init__(self, recorder: Recorder, bench: Bench, on_idle: Callable[[], None]) -> None:
        self.recorder, self._bench, self._on_idle = recorder, bench, on_idle
        self.name = recorder.state.header.run
        self._link: Link | None = None
        self._session: Session | None = None
        self._task: asyncio.Task[None] | None = None  # the one that is using the instrument
        self._halt: Halt | None = None

    @property
    def state(self) -> RunState:
        return self.recorder.state

    @property
    def is_over(self) -> bool:
        """Whether all that it will ever do is on disk."""
        return self.state.sealed and not self._busy and not self.recorder.lock.locked()

    @property
    def _busy(self) -> bool:
        return self._task is not None and not self._task.done()

    async def begin(self) -> None:
        """Sets a new run going."""
        if self.state.device:
            self._spawn(self._drive())
        else:
            await self._commit([])

    async def recover(self, *, may_resume: bool) -> None:
        """Takes over a run that another process left. It gives no stimulus unless its spec says `auto_resume`."""
        state, device = self.state, self.state.device
        if device is None or state.seal:
            await self._commit([])
            return
        crashed = state.phase == "running"
        interrupted = crashed or state.interrupted
        with contextlib.suppress(StorageError):  # a full disk must not keep the safe state from being sent
            await self._commit([events.Interrupted(crash=True)] if crashed else [])
        link = self._hold()
        link.safe = not interrupted
        resumable = not state.halting and (not state.in_doubt or commands.clears_doubt(state))
        if may_resume and interrupted and device.auto_resume and resumable and not self.recorder.failure:
            await self._commit(self._resumption(None))
        else:
            self._spawn(self._make_safe(link))

    async def handle(self, request: rpc.RunRequest[Any]) -> Status | Pending | Receipt:
        match request:
            case rpc.Ask():
                async with self.recorder.lock:
                    return commands.ask(self.state)
            case rpc.Tell():
                await self._commit(commands.tell(self.state, request))
                async with self.recorder.lock:
                    return Receipt(self.state.trials, None if self.state.paused else self.state.pending)
            case rpc.Resume():
                await self._resume(request.port)
            case rpc.Pause() | rpc.Stop():
                await self.halt(Halt.STOP if isinstance(request, rpc.Stop) else Halt.PAUSE)
            case _ if type(request) in commands.CORRECTIONS:
                await self._commit(commands.CORRECTIONS[type(request)](self.state, request))
        return await self.recorder.status()

    async def halt(self, why: Halt) -> None:
        if not self._busy:
            await self._commit(self._halt_unless_busy(why))
        if self._task and self._busy:  # waits for no lock, which a slow disk may be holding
            self._halt = max(why, self._halt or why)
            if self._session:
                self._session.halt(why)
            await asyncio.wait([self._task], timeout=PATIENCE_S)
            if self._busy and why is not Halt.SHUTDOWN:
                await self._commit(self._halting())

    async def idle(self) -> None:
        """Returns once nothing is using the instrument."""
        if self._task:
            await asyncio.wait([self._task])

    async def interrupt(self) -> None:
        with contextlib.suppress(StorageError):
            await self.halt(Halt.SHUTDOWN)
        await self.idle()

    async def _resume(self, port: str | None) -> None:
        if self.state.paused:
            await self.idle()
        await self._commit(self._resumption(port))

    def _resumption(self, port: str | None) -> Iterator[events.Event]:
        for event in commands.resume(self.state, port):
            if self._busy:
                raise StateError("The run is being stopped.")
            if port is not None:
                self._link = self._claimed(Link(self._bench.make_device(self.state.spec_on(port)), time.monotonic()))
            elif self.state.device:
                self._hold()
            yield event
            if self.state.device:  # under the lock, so that a stop can't slip in between
                self._spawn(self._drive())

    def _hold(self) -> Link:
        if self._link is None:
            # The wall clock can jump, so a run from another process waits out a whole gap from now.
            last_stimulus = time.monotonic() if len(self.state.steps) else -math.inf
            self._link = Link(self._bench.make_device(self.state.spec), last_stimulus)
        return self._claimed(self._link)

    def _claimed(self, link: Link) -> Link:
        self._bench.claim(link.device, self.name)
        return link

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._task = asyncio.create_task(self._guarded(work))
        self._task.add_done_callback(lambda _: self._on_idle())

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
            while why := self._halt:
                self._halt = None
                await self._commit(self._halt_at_rest(why))
        except StorageError:
            pass  # the recorder has logged it, and the status shows it
        except Exception:
            log.exception("run failed", run=self.name)
            with contextlib.suppress(LimenError):
                await self._commit(self._halt_at_rest(Halt.PAUSE, "error: see the daemon's log."))
        finally:
            self._session = self._halt = None
            if self.state.seal:
                self._bench.release(self.name)

    async def _drive(self) -> None:
        assert self.state.device
        link = self._hold()
        if not link.safe:
            await self._make_safe(link)
        self._session = Session(self.recorder, link, self.state.device, self._bench.turns)
        if self._halt:
            self._session.halt(self._halt)
        self._bench.disk.driving += 1
        try:
            await self._session.run()
        finally:
            self._bench.disk.driving -= 1

    async def _make_safe(self, link: Link) -> None:
        if await link.rest():
            await self._commit([events.NotMadeSafe(link.warning.strip())])

    def _halting(self) -> Iterator[events.Event]:
        if self._busy and not (self.state.halting or self.state.seal):
            yield events.Halting()

    def _halt_unless_busy(self, why: Halt) -> Iterator[events.Event]:
        if self._busy:  # a resume took the lock first
            return
        if why is Halt.STOP and self._link and not self._link.safe and not self.state.seal:
            self._halt = why
            self._spawn(self._make_safe(self._link))
        else:
            yield from self._halt_at_rest(why)

    def _halt_at_rest(self, why: Halt, reason: str = PAUSED) -> Iterator[events.Event]:
        state = self.state
        if state.seal:
            return
        if why is Halt.STOP:
            yield seal(state, STOPPED + (self._link.warning if self._link else ""))
        elif why is Halt.PAUSE and (not state.paused or state.interrupted):
            yield events.Paused(reason)

    async def _commit(self, decision: Iterable[events.Event]) -> None:
        await self.recorder.commit(self._settled(decision))
        if self.state.seal and not self._busy:
            self._bench.release(self.name)

    def _settled(self, decision: Iterable[events.Event]) -> Iterator[events.Event]:
        yield from decision
        try:
            yield from commands.settle(self.state, now())
        except Exception as error:  # a faulty rule must not cost the response that came before it
            log.exception("rule failed", run=self.name)
            if not self.state.seal:
                yield events.Paused(f"error: the rule failed with {error!r}.")
