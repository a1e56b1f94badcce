"""Keeps a slow disk from holding up the event loop."""

import asyncio
import queue
import threading
from collections.abc import Callable

from limen.controller.errors import StorageError

THREADS = 16
BRIEF_S = 0.001

Done = Callable[[StorageError | None], None]


class _Job:
    def __init__(self, flush: Callable[[], None]) -> None:
        self.flush = flush
        self.failure: StorageError | None = None
        self.undone = threading.Lock()
        self.undone.acquire()
        self.notify: Callable[[], object] | None = None


class Disk:
    """Syncs on threads of its own. An executor's futures would cost as much as a fast disk's sync."""

    def __init__(self) -> None:
        self.driving = 0  # runs that have an instrument open
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._threads = self._busy = 0

    def submit(self, flush: Callable[[], None], done: Done) -> None:
        """Runs `flush` on a thread, then `done` on the loop, perhaps before returning. Nothing cancels either."""
        self._busy += 1
        if self._threads < min(self._busy, THREADS):
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()
        job = _Job(flush)
        self._jobs.put(job)
        # With nothing else to do, a brief wait here is quicker than a round of the loop.
        if self._busy == 1 and self.driving <= 1 and job.undone.acquire(timeout=BRIEF_S):
            self._finish(job, done)
            return
        loop = asyncio.get_running_loop()

        def finish_once() -> None:
            if job.undone.acquire(blocking=False):
                self._finish(job, done)

        job.notify = lambda: loop.call_soon_threadsafe(finish_once)
        finish_once()  # in case the thread looked for `notify` too early

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                job.flush()
            except StorageError as error:
                job.failure = error
            job.undone.release()
            if job.notify:
                job.notify()
            del job  # an idle thread must not keep a finished run alive

    def _finish(self, job: _Job, done: Done) -> None:
        self._busy -= 1
        done(job.failure)
