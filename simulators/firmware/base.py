"""What all simulated instruments share: starting up, remembering a step, and spoiling a reply."""

import secrets
import time
from abc import ABC, abstractmethod

from limen.controller.spec.device import Wired
from limen.simulators.subject import Subject
from limen.simulators.wires import Wire

LATENESS = 1.5  # time-outs
BLINK_S = 0.02  # between the halves of a split reply, and while unplugged


class Firmware(ABC):
    def __init__(self, wire: Wire, subject: Subject, table: Wired) -> None:
        self.wire, self.subject, self._timeout_s = wire, subject, table.timeout_s
        self.reboot()

    @abstractmethod
    def feed(self, data: bytes) -> None: ...

    def opened(self) -> None:  # noqa: B027
        """The other end has opened the port."""

    def tick(self) -> None:  # noqa: B027
        """Time has passed."""

    def reboot(self) -> None:
        self.boot = secrets.token_hex(4)
        self.booted_at = time.monotonic()
        self.last: tuple[object, float] = (None, 0)  # the token and step that a repeat-safe instrument remembers

    def respond(self, data: bytes, ending: bytes = b"") -> None:
        """Sends the reply that carries a trial's response, on which the trial's fault falls."""
        fault, self.subject.fault = self.subject.fault, None
        pause, middle = self.subject.stopping.wait, len(data) // 2
        if fault == "unplug":
            self.wire.unplug()
            pause(BLINK_S)
            self.wire.plug()
        elif fault == "reboot":
            self.reboot()
        elif fault == "garbled":
            self.wire.send(data[:middle] + bytes([data[middle] ^ 0x80]) + data[middle + 1 :] + ending)
        elif fault == "split":
            self.send_in_two(data + ending)
        elif fault != "missing":
            if fault == "late":
                pause(self.subject.faults.late_s or LATENESS * self._timeout_s)
            self.send_copies(data + ending, 2 if fault == "doubled" else 1)

    def send_in_two(self, data: bytes) -> None:
        self.wire.send(data[: len(data) // 2])
        self.subject.stopping.wait(BLINK_S)
        self.wire.send(data[len(data) // 2 :])

    def send_copies(self, data: bytes, copies: int) -> None:
        self.wire.send(data * copies)
