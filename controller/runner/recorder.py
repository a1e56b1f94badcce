"""Keeps a run's state and its journal in step."""

import asyncio
import functools
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import structlog

from limen.controller import events
from limen.controller.errors import InputError, StorageError
from limen.controller.history import TOKEN_DIGITS, fold
from limen.controller.journal import Journal, Reader
from limen.controller.machine.state import RunState
from limen.controller.machine.summary import summariser
from limen.controller.runner.disk import Disk
from limen.controller.status import Status

INLINE_TRIALS = 1_000  # past this, an estimate is too slow for the event loop
_ROUTINE = (events.Intent, events.Observed, events.Started, events.Finished)

log = structlog.get_logger()


def now() -> datetime:
    return datetime.now(UTC)


class Recorder:
    """The state runs ahead of the disk only inside a commit, and `lock` is then held."""

    def __init__(self, journal: Journal, state: RunState, disk: Disk) -> None:
        self.journal, self.state = journal, state
        self.lock = asyncio.Lock()
        self.failure: StorageError | None = None
        self._disk = disk
        self._status: Status | None = None

    @classmethod
    def create(cls, path: Path, header: events.Started, disk: Disk) -> "Recorder":
        """Blocks. The run exists once this returns."""
        journal, time = Journal(path, create=True), now()
        try:
            journal.add(header, time)
            state = RunState(header, time, journal.head[:TOKEN_DIGITS].decode())
            journal.flush()
        except BaseException:
            journal.close()
            path.unlink()
            raise
        return cls(journal, state, disk)

    @classmethod
    def open(cls, path: Path, disk: Disk) -> "Recorder":
        """Blocks. Recorded levels are the truth, and none is recomputed."""
        journal, reader = Journal(path), Reader(path)
        try:
            state = fold(reader)
            if (run := state.header.run) != path.stem:  # a copy must not drive the instrument beside its original
                raise InputError(f"{path} is the journal of '{run}'. Give it that name again, or move it away.")
            if repair := journal.follow(reader):
                state.apply(repair)
                journal.add(repair, now())
                journal.flush()
        except BaseException:
            journal.close()
            raise
        return cls(journal, state, disk)

    async def commit(self, decision: Iterable[events.Event]) -> None:
        """Applies each event as it is decided, and returns once all are on disk. Cancelling can't cut that short."""
        await self.lock.acquire()
        try:
            if self.failure:
                raise StorageError(str(self.failure))
            time = now()
            for event in decision:
                self.state.apply(event)
                self.journal.add(event, time)
                if not isinstance(event, _ROUTINE):
                    log.info(type(event).__name__.lower(), run=self.state.header.run, detail=event)
        finally:
            if self.failure or not self.journal.dirty:
                self.lock.release()
            else:
                synced = asyncio.get_running_loop().create_future()
                self._disk.submit(self.journal.flush, functools.partial(self._flushed, synced))
                await synced

    def _flushed(self, synced: asyncio.Future[None], failure: StorageError | None) -> None:
        self.lock.release()
        if not synced.done():
            synced.set_exception(failure) if failure else synced.set_result(None)
        if failure:
            self._fall_back(failure)

    def _fall_back(self, failure: StorageError) -> None:
        """Forgets what is not known to be on disk. A failed sync may have dropped data, so it is never retried."""
        log.error("journal failed", run=self.state.header.run, cause=str(failure))
        self.failure, self._status = failure, None
        try:
            reader = Reader(self.journal.path, records=self.journal.durable_seq)
            self.state = fold(reader)
            self.journal.head = reader.head
        finally:
            self.state.paused, self.state.reason = True, f"storage: {failure}"

    async def status(self) -> Status:
        async with self.lock:
            head = self.journal.head.decode()
            if self._status and self._status.head == head:
                return self._status
            job = summariser(self.state, str(self.journal.path), head)
        self._status = status = job() if self.state.trials <= INLINE_TRIALS else await asyncio.to_thread(job)
        return status

    async def close(self) -> None:
        async with self.lock:
            self.journal.close()
