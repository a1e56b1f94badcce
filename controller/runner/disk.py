"""Keeps the wait for the disk off the event loop."""

import asyncio
import queue
import threading
from collections.abc import Callable

from limen.controller.errors import StorageError

THREADS = 16

Done = Callable[[StorageError | None], None]


class Disk:
    """Half the cost of an executor's futures, which matters beside a sync of 200 µs."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], None], Done] | None] = queue.SimpleQueue()
        self._threads = self._busy = 0

    def submit(self, flush: Callable[[], None], done: Done) -> None:
        """Runs `flush` on a thread, then `done` on the loop. Nothing cancels either."""
        self._busy += 1
        if self._threads < min(self._busy, THREADS):
            self._threads += 1
            threading.Thread(target=self._work, args=(asyncio.get_running_loop(),), daemon=True).start()
        self._jobs.put((flush, done))

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        while job := self._jobs.get():
            flush, done = job
            failure = None
            try:
                flush()
            except StorageError as error:
                failure = error
            loop.call_soon_threadsafe(self._finish, done, failure)
            del job, flush, done  # an idle thread must not keep a finished run alive

    def _finish(self, done: Done, failure: StorageError | None) -> None:
        self._busy -= 1
        done(failure)
