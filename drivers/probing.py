"""A look at an instrument outside any run."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from limen.controller import system
from limen.controller.device import Order, Reading
from limen.controller.errors import DeviceError, InputError, LimitError
from limen.controller.runner.link import Link
from limen.controller.spec import Levels, Spec, suggest, track_specs
from limen.controller.spec.device import Driven
from limen.drivers.factory import make_device

LISTEN_S = 0.2  # for whatever the instrument says unasked


class Traffic(Struct, frozen=True):
    time_s: float
    address: str
    direction: str
    data: str  # a character for each byte


class Probe:
    def __init__(self, spec: Spec, show: Callable[[Traffic], None]) -> None:
        self._spec, self._show = spec, show
        self._link = Link(make_device(spec, self._note), -math.inf)
        self._start = time.monotonic()
        self.traffic: list[Traffic] = []

    def _note(self, address: str, direction: str, data: bytes) -> None:
        self.traffic.append(Traffic(time.monotonic() - self._start, address, direction, data.decode("latin-1")))
        self._show(self.traffic[-1])

    def _order(self, x: float, track: str | None) -> Order:
        specs = track_specs(self._spec)
        name = next(iter(specs)) if track is None else track
        if name not in specs:
            raise InputError(f"Unknown track {name!r}. {suggest(name, filter(None, specs))}")
        if (nearest := Levels(specs[name]).nearest(x)) != x:
            raise LimitError(f"{x:g} is outside the spec's limits or off its grid. The nearest level is {nearest}.")
        values = next((each.values for each in self._spec.tracks if each.name == name), {})
        return Order(run="probe", step=1, x=x, track=name, values=values, token=secrets.token_hex(4))

    async def run(self, x: float | None, track: str | None) -> Reading | None:
        """Opens, sets up, gives one stimulus if there is a level, and sends the safe state whatever happens."""
        order = None if x is None else self._order(x, track)
        talk = asyncio.ensure_future(self._talk(order))

        def interrupt() -> None:
            talk.cancel()

        system.on_termination(interrupt, asyncio.get_running_loop())
        await asyncio.wait([talk])
        if warning := await self._link.rest():
            raise DeviceError(f"{'' if talk.cancelled() else talk.exception() or ''}{warning}".strip())
        if talk.cancelled():
            raise DeviceError("The probe was interrupted. If it had a level, that stimulus may have been given.")
        return talk.result()

    async def _talk(self, order: Order | None) -> Reading | None:
        await self._link.open()
        if not order:
            await asyncio.sleep(LISTEN_S)
            return None
        assert isinstance(self._spec.device, Driven)
        await self._link.wait_out(self._spec.device.gap_s)
        device = self._link.device
        order = replace(order, boot=device.boot)
        await device.prepare(order)
        return await device.fire(order)
