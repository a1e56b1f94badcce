"""Builds the device that a spec names."""

from importlib import metadata

from limen.controller.device import Device, DeviceFactory
from limen.controller.errors import SpecError
from limen.controller.spec import Spec, suggest
from limen.controller.spec.device import Plugin, Scripted, Wired, Zmq
from limen.drivers.bench import Bench, Instrument, Trace
from limen.drivers.scripted import ScriptedInstrument
from limen.drivers.zeromq import ZmqInstrument

ENTRY_POINTS = "limen.drivers"


def make_device(spec: Spec, trace: Trace | None = None) -> Device:
    """Opens nothing. `trace` is shown the bytes that go each way."""
    table = spec.device
    if isinstance(table, Plugin):
        return _plugin(table.name)(spec)
    if not isinstance(table, Wired):
        raise SpecError("device.driver: this spec has no instrument to connect to. Use serial, zmq, visa or plugin.")
    if table.response_if and (spec.target.response != "binary" or spec.target.batch != 1):
        raise SpecError("device.response_if gives 0 or 1, so it is for binary trials of one specimen. Remove it.")
    return Bench(table, *(_instrument(each, spec, trace) for each in table.instruments()))


def _instrument(table: Wired, spec: Spec, trace: Trace | None) -> Instrument:
    if isinstance(table, Scripted):
        return ScriptedInstrument(table, spec, trace)
    assert isinstance(table, Zmq)
    return ZmqInstrument(table, spec, trace)


def _plugin(name: str) -> DeviceFactory:
    installed = metadata.entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        hint = suggest(name, installed.names) if installed else "Install its package beside limen."
        raise SpecError(f"device.name: no driver named '{name}' is installed. {hint}")
    try:
        factory: DeviceFactory = installed[name].load()
    except Exception as error:  # someone else's code
        raise SpecError(f"device.name: the driver '{name}' can't be loaded: {error}. Reinstall it.") from error
    return factory
