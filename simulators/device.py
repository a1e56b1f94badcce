"""The simulated driver: an instrument inside the daemon."""

import asyncio
from collections.abc import Mapping

import numpy as np

from limen import drivers
from limen.controller.device import Device, Order, Reading
from limen.controller.spec import Spec, track_specs
from limen.controller.spec.device import Simulated
from limen.simulators.truth import Truth


def make_device(spec: Spec) -> Device:
    """Any driver's device."""
    return SimulatedDevice(spec) if isinstance(spec.device, Simulated) else drivers.make_device(spec)


class SimulatedDevice:
    """A response depends on the seed and the step alone, so a restart changes none and a repeat is safe."""

    claims: frozenset[str] = frozenset()
    prepares = keeps_final_level = False

    def __init__(self, spec: Spec) -> None:
        self._tracks = track_specs(spec)
        self.boot = "simulated" if isinstance(spec.device, Simulated) and spec.device.repeat_safe else None

    async def open(self, *, set_up: bool = True) -> None:
        """There is nothing to connect to."""

    async def prepare(self, order: Order) -> None:
        """There is nothing to prepare."""

    async def fire(self, order: Order) -> Reading:
        await asyncio.sleep(0)  # other runs get their turn
        spec = self._tracks[order.track]
        return Reading(y=Truth(spec, np.random.default_rng([spec.simulation.seed, order.step])).respond(order.x))

    async def make_safe(self, *, final: Mapping[str, Order] | None = None) -> None:
        """There is nothing to harm."""

    async def close(self) -> None:
        """There is nothing to release."""
