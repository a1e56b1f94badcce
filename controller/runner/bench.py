"""What the runs of one process share: the drivers, the disk and the instruments."""

import asyncio
import time

from limen.controller.device import Device, DeviceFactory
from limen.controller.errors import BusyError
from limen.controller.runner.disk import Disk

# Steps that may be on their way to the disk at once. The others wait their turn, which keeps each round of the
# event loop short, so that a stop or a status doesn't queue behind a step of every run.
TURNS = 4


class Bench:
    def __init__(self, make_device: DeviceFactory) -> None:
        self.make_device = make_device
        self.disk = Disk()
        self.turns = asyncio.Semaphore(TURNS)
        self._owners: dict[str, str] = {}
        self._last_stimulus: dict[str, float] = {}

    def claim(self, device: Device, run: str) -> None:
        """An instrument belongs to one run until that run finishes."""
        claims = device.claims
        for port in claims:
            if (owner := self._owners.get(port, run)) != run:
                raise BusyError(f"{port} belongs to the unfinished run '{owner}'. End it first: limen stop {owner}")
        self._owners.update(dict.fromkeys(claims, run))

    def release(self, run: str) -> None:
        for port in [port for port, owner in self._owners.items() if owner == run]:
            del self._owners[port]
            self._last_stimulus[port] = time.monotonic()

    def last_stimulus(self, device: Device) -> float:
        """A time, on the monotonic clock, after which no earlier run gave this instrument a stimulus."""
        return max((self._last_stimulus.get(port, -float("inf")) for port in device.claims), default=-float("inf"))
