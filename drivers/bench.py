"""A stimulator and perhaps a sensor as one device, and the meaning of their readings."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, Protocol

from limen.controller.device import Order, Reading
from limen.controller.errors import DeviceError, NotDeliveredError
from limen.controller.spec.device import Wired
from limen.controller.spec.tables import MAX_MAGNITUDE
from limen.controller.spec.templates import Condition, Value

SAFE_REPLY_S = 2.0  # a hung instrument may delay a stop by this much, however long its trials take

Readings = dict[str, Value]
Trace = Callable[[str, Literal["sent", "received"], bytes], None]
"""Takes an instrument's address, a direction and the bytes."""


class Instrument(Protocol):
    """One end of one wire. The methods mean what those of `Device` do."""

    boot: str | None
    prepares: bool
    keeps_final_level: bool

    @property
    def claims(self) -> frozenset[str]: ...

    async def open(self, *, set_up: bool) -> None: ...

    async def prepare(self, order: Order) -> Readings: ...

    async def clear(self) -> None:
        """Drops what came unasked, and fails if the instrument is known to be gone."""

    async def fire(self, order: Order) -> Readings: ...

    def abandon(self, *, asked: bool) -> None:
        """A trial may be under way whose reply nobody awaits. `asked` if it may have been asked for."""

    async def make_safe(self, final: Mapping[str, Order]) -> None: ...

    async def close(self) -> None: ...


class Bench:
    """The `Device` of every wired driver."""

    def __init__(self, table: Wired, stimulator: Instrument, sensor: Instrument | None = None) -> None:
        self._stimulator, self._sensor = stimulator, sensor
        self._all = [stimulator, sensor] if sensor else [stimulator]
        self._repeat_safe = table.repeat_safe
        self._response = Condition(table.response_if) if table.response_if else None
        self._rejections = [Condition(text) for text in table.reject_if]
        self._duds = [Condition(text) for text in table.undelivered_if]
        self._needed = {Condition(text).name for text in table.conditions()} | (set() if self._response else {"y"})
        self._prepared: Readings = {}
        self._used = False
        self.prepares = any(instrument.prepares for instrument in self._all)
        self.keeps_final_level = any(instrument.keeps_final_level for instrument in self._all)

    @property
    def claims(self) -> frozenset[str]:
        return frozenset().union(*(instrument.claims for instrument in self._all))

    @property
    def boot(self) -> str | None:
        return self._stimulator.boot

    async def open(self, *, set_up: bool = True) -> None:
        if not (set_up or self._used):  # after a crash
            self._all[-1].abandon(asked=True)
        self._used = True
        if set_up and self._sensor:
            await self._sensor.open(set_up=True)  # first, so that a dead sensor leaves the stimulator untouched
        await self._stimulator.open(set_up=set_up)

    async def prepare(self, order: Order) -> None:
        self._prepared = {}
        for instrument in self._all:
            self._prepared |= await instrument.prepare(order)

    async def fire(self, order: Order) -> Reading:
        if self._repeat_safe and order.boot != self.boot:
            raise DeviceError(
                f"The instrument has restarted (boot id {order.boot}, now {self.boot}) and has forgotten "
                f"whether it gave step {order.step}. Find out, and resolve the step."
            )
        try:
            readings = await (
                self._fire_and_sense(self._sensor, order) if self._sensor else self._stimulator.fire(order)
            )
        except NotDeliveredError:
            raise
        except BaseException:
            self._all[-1].abandon(asked=False)
            raise
        return self._meaning(self._prepared | readings)

    async def _fire_and_sense(self, sensor: Instrument, order: Order) -> Readings:
        await sensor.clear()
        readings = await self._stimulator.fire(order)
        try:
            return readings | await sensor.fire(order)
        except NotDeliveredError as error:
            raise DeviceError(str(error)) from None  # the stimulus has been given

    def _meaning(self, readings: Readings) -> Reading:
        y, x, exposure = (self._number(readings, name) for name in ("y", "applied", "exposure"))
        for name in self._needed:
            if self._number(readings, name) is None:
                raise DeviceError(f"The reply has no '{name}'. Check the instrument's program.")
        if dud := _first_that_holds(self._duds, readings):
            raise NotDeliveredError(f"The instrument took the command but gave no stimulus: {dud}. Check it.")
        extra = {name: value for name, value in readings.items() if name not in ("y", "applied", "exposure")}
        if "outcome" in extra:  # every export has a column of that name
            extra["reported_outcome"] = extra.pop("outcome")
        if self._response:
            extra |= {} if y is None else {"reading": y}
            y = float(self._response.holds(readings))
        assert y is not None
        return Reading(y=y, x=x, exposure=exposure, extra=extra, rejected=_first_that_holds(self._rejections, readings))

    @staticmethod
    def _number(readings: Readings, name: str) -> float | None:
        value = readings.get(name)
        if value is None:
            return None
        if isinstance(value, str) or not abs(value) <= MAX_MAGNITUDE:
            raise DeviceError(f"The reply's '{name}' is {value!r:.40}, not a number. Check the instrument's program.")
        return float(value)

    async def make_safe(self, *, final: Mapping[str, Order] | None = None) -> None:
        try:
            await self._stimulator.make_safe(final or {})
        finally:
            if self._sensor:
                await self._sensor.make_safe(final or {})

    async def close(self) -> None:
        await asyncio.gather(*(instrument.close() for instrument in self._all))


def _first_that_holds(conditions: Iterable[Condition], readings: Readings) -> str | None:
    for condition in conditions:
        if condition.holds(readings):
            return f"{condition.text} ({condition.name} was {readings[condition.name]:g})"
    return None
