"""Runs held by this very process, behind the methods of a client: `limen run`, and commands on a journal."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

import msgspec

from limen.controller import rpc, system
from limen.controller.client.blocking import Session
from limen.controller.device import DeviceFactory
from limen.controller.errors import InputError
from limen.controller.runner import Bench
from limen.controller.server.instruments import Instruments
from limen.controller.server.logs import configure_logs
from limen.controller.server.runs import Runs
from limen.controller.spec import convert
from limen.controller.status import Status

T = TypeVar("T")


class Embedded(Session):
    def __init__(self, runs: Runs, loop: asyncio.AbstractEventLoop) -> None:
        self._runs, self._loop = runs, loop

    def call(self, request: rpc.Request[T]) -> T:
        checked = convert(msgspec.structs.asdict(request), type(request), "", InputError)
        result = asyncio.run_coroutine_threadsafe(self._runs.call(checked), self._loop).result()
        decoded: T = msgspec.json.decode(msgspec.json.encode(result), type=request.result)
        return decoded

    def interrupt(self, run: str) -> Status:
        """Does to a run what a termination signal does in the daemon."""
        asyncio.run_coroutine_threadsafe(self._runs.interrupt(), self._loop).result()
        return self.status(run)


@contextlib.contextmanager
def embedded(folder: Path, make_device: DeviceFactory, instruments: Instruments) -> Iterator[Embedded]:
    """The runs have a thread of their own, so a prompt holds nothing up. Leaving makes every instrument safe."""
    configure_logs(logging.ERROR)
    opened: Future[tuple[Embedded, Callable[[], object]]] = Future()

    async def hold() -> None:
        loop, leaving = asyncio.get_running_loop(), asyncio.Event()
        runs = Runs(folder, Bench(make_device), instruments)
        opened.set_result((Embedded(runs, loop), lambda: loop.call_soon_threadsafe(leaving.set)))
        await leaving.wait()
        await runs.close()

    thread = threading.Thread(target=lambda: system.run_loop(hold()))
    thread.start()
    session, leave = opened.result()
    try:
        yield session
    finally:
        leave()
        while thread.is_alive():
            with contextlib.suppress(KeyboardInterrupt):  # a second Ctrl-C must not cut the safe state short
                thread.join()
