"""A run's hold on its instrument."""

import asyncio
import time

import structlog

from limen.controller.device import Device, Order
from limen.controller.errors import DeviceError
from limen.controller.runner.occupancy import Occupancy
from limen.controller.status import UNSAFE

log = structlog.get_logger()


class Link:
    """Remembers whether the device is open, whether it is known to be safe, and when it last may have fired."""

    def __init__(self, device: Device, last_stimulus: float) -> None:
        self.device = device
        self.last_stimulus = last_stimulus  # on the monotonic clock
        self.is_open = False
        self.safe = True
        self.warning = ""  # why the last attempt at the safe state failed
        self._occupancy = Occupancy()
        self._touched = False  # a set-up that fails halfway may still have armed it

    async def open(self) -> None:
        if not self.is_open:
            idle_s = self._occupancy.take(self.device.claims)
            self.last_stimulus = max(self.last_stimulus, time.monotonic() - idle_s)
            self._touched = True
            await self.device.open()
            self.is_open, self.safe = True, False

    async def wait_out(self, gap_s: float) -> None:
        if (left := self.last_stimulus + gap_s - time.monotonic()) > 0:
            await asyncio.sleep(left)

    async def rest(self, final: dict[str, Order] | None = None) -> str:
        """Sends the safe state, over a new connection if need be, and closes. Returns a warning, or ""."""
        self.warning = ""
        try:
            if not (self._touched and await self._made_safe(final)) and (final or not self.safe):
                await self.device.close()
                await self.device.open(set_up=False)
                await self.device.make_safe(final=final)
                self.safe = True
        except DeviceError as error:
            log.error("not made safe", cause=str(error))
            self.warning = f" {UNSAFE}: {error}"
        finally:
            self.is_open = self._touched = False
            self._occupancy.leave()
            await self.device.close()
        return self.warning

    async def _made_safe(self, final: dict[str, Order] | None) -> bool:
        try:
            await self.device.make_safe(final=final)
        except DeviceError:
            return False
        self.safe = True
        return True
