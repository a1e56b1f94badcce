"""What the runs of one process share: the drivers, the disk and the instruments."""

import asyncio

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

    def claim(self, device: Device, run: str) -> None:
        """An instrument belongs to one run until that run finishes."""
        claims = device.claims
        for port in claims:
            if (owner := self._owners.get(port, run)) != run:
                raise BusyError(f"{port} belongs to the unfinished run '{owner}'. End it first: limen stop {owner}")
        self.release(run)
        self._owners.update(dict.fromkeys(claims, run))

    def release(self, run: str) -> None:
        self._owners = {port: owner for port, owner in self._owners.items() if owner != run}
