"""GPIB, USB and LAN instruments, through PyVISA."""

import contextlib
import threading
import warnings

import pyvisa
from pyvisa import rname
from pyvisa.constants import StatusCode
from pyvisa.resources import MessageBasedResource, SerialInstrument, TCPIPSocket

from limen.controller.errors import DeviceError
from limen.controller.spec.device import Visa
from limen.drivers.bench import Trace
from limen.drivers.claims import host_claim, path_claims
from limen.drivers.ports.base import Port, open_in_thread
from limen.drivers.ports.threaded import ThreadedPort

STREAM_SLICE_MS = 50
STREAM_LAG_S = 0.01  # a stream is read a byte at a time
MESSAGE_SLICE_MS = 250  # the longest that the safe state waits behind a read


def claims(table: Visa) -> frozenset[str]:
    try:
        name = rname.parse_resource_name(table.resource)
    except ValueError:
        return frozenset({table.resource.upper()})  # an alias
    if isinstance(name, rname.TCPIPSocket):
        return frozenset({host_claim(name.host_address, name.port)})
    if isinstance(name, rname.TCPIPInstr):
        return frozenset({host_claim(name.host_address, name.lan_device_name.lower())})
    if isinstance(name, rname.ASRLInstr):
        return path_claims(f"COM{name.board}" if name.board.isdigit() else name.board)
    if isinstance(name, rname.USBInstr):
        return frozenset({f"usb:{name.serial_number}".lower()})  # its ids may be decimal or hex
    return frozenset({str(name).upper()})


class _BlockingVisa:
    def __init__(self, table: Visa) -> None:
        with warnings.catch_warnings(action="ignore"):  # about optional packages for other buses
            manager = pyvisa.ResourceManager("" if table.backend == "auto" else f"@{table.backend}")
        self._timeout_ms = min(round(1000 * table.timeout_s) + 1, 2**31)
        resource = manager.open_resource(table.resource, open_timeout=self._timeout_ms)
        if not isinstance(resource, MessageBasedResource):
            resource.close()
            raise ValueError("it takes no messages")
        self._resource = resource
        self._ending = b"" if table.framed else (table.reply_end or "\n").encode("latin-1")
        self.streams = isinstance(resource, SerialInstrument | TCPIPSocket)
        self._turn = contextlib.nullcontext() if self.streams else threading.Lock()
        resource.timeout = STREAM_SLICE_MS
        if isinstance(resource, TCPIPSocket):  # pyvisa-py reports a refused connection only when it is used
            try:
                self.read()
            except BaseException:
                resource.close()
                raise

    def read(self) -> bytes:
        try:
            if self.streams:
                return self._resource.read_bytes(1)  # a longer read loses what it had when it times out
            with self._turn:
                self._resource.timeout = min(MESSAGE_SLICE_MS, self._timeout_ms // 2 + 1)
                return self._resource.read_raw() + self._ending  # the bus may mark the end in place of a character
        except pyvisa.VisaIOError as error:
            if error.error_code == StatusCode.error_timeout:
                return b""
            raise

    def write(self, data: bytes) -> None:
        with self._turn:
            if not self.streams:
                self._resource.timeout = self._timeout_ms
            self._resource.write_raw(data)

    def close(self) -> None:
        self._resource.close()


async def open_port(table: Visa, trace: Trace | None) -> Port:
    try:
        link = await open_in_thread(lambda: _BlockingVisa(table), _BlockingVisa.close)
    except Exception as error:  # backends raise plain Exception
        raise DeviceError(f"Can't open {table.resource}: {error}. Check its name with `pyvisa-shell`.") from None
    port = ThreadedPort(table.resource, trace, link)
    port.lag_s = STREAM_LAG_S
    return port
