"""Serial ports, through pyserial."""

import contextlib
import errno
import io
import os
import re

import serial
from serial.tools import list_ports

from limen.controller import system
from limen.controller.errors import DeviceError
from limen.controller.spec.device import Serial
from limen.drivers.bench import Trace
from limen.drivers.claims import path_claims, url_claims
from limen.drivers.ports.base import MAX_BUFFER, Port, open_in_thread
from limen.drivers.ports.descriptor import DescriptorPort
from limen.drivers.ports.threaded import ThreadedPort

BY_SERIAL_NUMBER = "usb:"
READ_SLICE_S = 0.05
USB_BOOT_S = 2.0  # opening the port restarts an Arduino

_MAY_BE_USB = re.compile(r"^COM|/(ttyACM|ttyUSB|cu\.[a-z]*usb)[^/]*$")
_ADVICE = {
    errno.EACCES: "Join the group that owns it, usually dialout, and log in again.",
    errno.EAGAIN: "Another program has it open. Close that.",
    errno.EBUSY: "Another program has it open. Close that.",
}


def _is_search(port: str) -> bool:
    return port.lower().startswith((BY_SERIAL_NUMBER, "hwgrep://"))


def _candidates(port: str) -> list[str]:
    """The devices that a name stands for at this moment."""
    if port.lower().startswith(BY_SERIAL_NUMBER):
        number = port[len(BY_SERIAL_NUMBER) :].upper()
        return [each.device for each in list_ports.comports() if (each.serial_number or " ").upper() == number]
    if not _is_search(port):
        return [port]
    try:
        return [each.device for each in list_ports.grep(port.partition("://")[2])]
    except re.error:
        return []


def claims(table: Serial) -> frozenset[str]:
    if _is_search(table.port):
        return frozenset({table.port.lower()}).union(*map(path_claims, _candidates(table.port)))
    return url_claims(table.port) if "://" in table.port else path_claims(table.port)


def _connect(table: Serial) -> serial.Serial:
    devices = _candidates(table.port)
    if len(devices) != 1:
        raise OSError(f"it names {' and '.join(devices) or 'no port'}")
    link = serial.serial_for_url(
        devices[0],
        do_not_open=True,
        baudrate=table.baud,
        bytesize=table.data_bits,
        parity=table.parity[0].upper(),
        stopbits=table.stop_bits,
        rtscts=table.flow == "rts-cts",
        xonxoff=table.flow == "xon-xoff",
        timeout=READ_SLICE_S,
        inter_byte_timeout=0,  # POSIX: an empty read then means a hang-up, and never "nothing yet"
        exclusive=True,
    )
    link.dtr, link.rts = table.dtr, table.rts
    link.open()
    return link


class _BlockingSerial:
    streams = True

    def __init__(self, link: serial.Serial) -> None:
        self._link = link

    def read(self) -> bytes:
        data = self._link.read(1)
        while data and len(data) < MAX_BUFFER and (waiting := self._link.in_waiting):  # a burst stays whole
            data += self._link.read(waiting)
        return data

    def write(self, data: bytes) -> None:
        self._link.write(data)

    def close(self) -> None:
        self._link.close()


async def open_port(table: Serial, trace: Trace | None) -> Port:
    try:
        link = await open_in_thread(lambda: _connect(table), lambda link: link.close())
    except Exception as error:  # termios.error is no OSError, and a bad URL gives all sorts
        number = getattr(error, "errno", None) or 0
        advice = _ADVICE.get(number, "Check the cable, and the name against `limen ports`.")
        raise DeviceError(f"Can't open {table.port}: {os.strerror(number) if number else error}. {advice}") from None
    port = _port(table.port, trace, link)
    if any(map(_MAY_BE_USB.search, claims(table))):
        port.boot_s = USB_BOOT_S
    return port


def _port(address: str, trace: Trace | None, link: serial.Serial) -> Port:
    if not system.WINDOWS:
        with contextlib.suppress(io.UnsupportedOperation):
            return DescriptorPort(address, trace, link.fileno(), link.close)
    return ThreadedPort(address, trace, _BlockingSerial(link))
