"""A port that the event loop watches itself: the fast path, on POSIX."""

import os
from collections.abc import Callable

from limen.controller.errors import DeviceError, NotDeliveredError
from limen.drivers.bench import Trace
from limen.drivers.ports.base import Port, close_in_thread


class DescriptorPort(Port):
    def __init__(self, address: str, trace: Trace | None, descriptor: int, close: Callable[[], None]) -> None:
        super().__init__(address, trace)
        self._descriptor, self._close = descriptor, close
        self._loop.add_reader(descriptor, self.poll)

    def poll(self) -> None:
        if self._failure:
            return
        try:
            data = os.read(self._descriptor, 4096)
        except BlockingIOError:
            return
        except OSError as error:
            self._fail(error.strerror)
            return
        if data:
            self._receive(data)
        else:
            self._fail("the other end hung up")

    def _fail(self, cause: object) -> str:
        self._loop.remove_reader(self._descriptor)
        return super()._fail(cause)

    async def _write(self, data: bytes, timeout_s: float) -> None:
        try:
            written = os.write(self._descriptor, data)
        except OSError as error:  # a full buffer too: kilobytes are stuck, and a stimulus must not queue behind them
            raise NotDeliveredError(self._fail(error.strerror)) from None
        if written < len(data):
            raise DeviceError(self._fail("it took only part of a command"))

    async def close(self) -> None:
        self._fail("it is closed")
        await close_in_thread(self._close)
