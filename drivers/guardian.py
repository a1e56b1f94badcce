"""The guardian: a process that does nothing until its parent dies or freezes, and then sends the safe state.

    python -m limen.drivers.guardian REGISTER PARENT_PID

The parent's end, and the messages on standard input, are in `limen.controller.ownership.guardian`.
"""

import asyncio
import contextlib
import os
import queue
import sys
import threading
import time
from pathlib import Path

from limen.controller import system
from limen.controller.ownership.guardian import FORGET, MESSAGE_BYTES, WATCH
from limen.controller.ownership.recovery import recover
from limen.controller.ownership.register import Dossier, Register
from limen.controller.threads import in_thread
from limen.drivers.factory import make_driver

TICK_S = 0.25
FROZEN_TICKS = 24  # ticks are counted, not seconds, so that a PC which was suspended is not taken for a frozen parent
DYING_S = 0.5  # how long the parent's locks may outlast it
RETRY_S, PERSISTENCE_S = 1.0, 60.0  # for an instrument that is unplugged. After that, it is the next process's job

Message = tuple[bytes, list[int]]


def _watch(parent: int) -> dict[str, list[int]]:
    """Returns once the parent can fire no more, with the token and the ports of each lease that it had open."""
    messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threading.Thread(target=_read, args=[os.dup(sys.stdin.fileno()), messages], daemon=True).start()
    leases: dict[str, list[int]] = {}
    missed = 0
    while missed < FROZEN_TICKS:
        try:
            data, ports = messages.get(timeout=TICK_S)
        except queue.Empty:
            if system.is_orphan(parent):
                return leases
            missed += bool(leases)
            continue
        if not data:
            return leases
        missed, kind, token = 0, data[:1], data[1:].decode()
        if kind == WATCH:
            leases.setdefault(token, []).extend(ports)
        elif kind == FORGET:
            _close(leases.pop(token, []))
    with contextlib.suppress(OSError):
        system.kill(parent)
    return leases


def _read(pipe: int, messages: queue.SimpleQueue[Message]) -> None:
    with contextlib.suppress(OSError):
        while (message := system.receive_message(pipe, MESSAGE_BYTES))[0]:
            messages.put(message)
    messages.put((b"", []))


def _close(ports: list[int]) -> None:
    while ports:  # the last close of a terminal may block
        threading.Thread(target=os.close, args=[ports.pop()], daemon=True).start()


async def _make_safe(dossier: Dossier, ports: list[int], parent: int, ending: threading.Event) -> None:
    for port in ports:
        system.discard_unsent(port)
        system.admit_other_openers(port)
    give_up_at = time.monotonic() + PERSISTENCE_S
    off = await recover(dossier, make_driver, DYING_S)
    if not off and (entry := await in_thread(dossier.load)).pid == parent and entry.driving:
        off = await recover(dossier, make_driver, 0, force=True)
    _close(ports)
    while not off and time.monotonic() < give_up_at and not await in_thread(ending.wait, RETRY_S):
        off = await recover(dossier, make_driver, 0)


def main() -> None:
    register, parent = Register(Path(sys.argv[1])), int(sys.argv[2])
    ending = threading.Event()
    system.on_termination(ending.set)  # systemd signals what a dead service left, and the safe state must still go
    with contextlib.suppress(OSError):  # the parent may have died already
        os.write(sys.stdout.fileno(), b"ready\n")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    leases = _watch(parent)

    async def make_all_safe() -> None:
        jobs = [_make_safe(register.dossier(token), ports, parent, ending) for token, ports in leases.items()]
        await asyncio.gather(*jobs, return_exceptions=True)

    if leases:
        system.run_loop(make_all_safe())
    os._exit(0)  # a plug-in's threads must not keep it alive


if __name__ == "__main__":
    main()
