"""What all of a user's limen processes know of an instrument: whether one is driving it, and when one last did."""

import contextlib
import hashlib
import math
import os
import time

from limen.controller import access, system
from limen.controller.errors import NotDeliveredError


class Occupancy:
    """A file for each port, locked while it is driven. It is empty then, so that a crash shows."""

    def __init__(self) -> None:
        self._held: list[int] = []

    def take(self, ports: frozenset[str]) -> float:
        """Returns the seconds since any of them was last driven."""
        folder, idle_s = access.state_folder() / "instruments", math.inf
        for port in ports:
            with contextlib.suppress(OSError):  # a read-only home must not stop a run
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                path = folder / hashlib.sha256(port.encode()).hexdigest()[:32]
                known = path.exists()
                fd = system.open_locked(path, os.O_RDWR | os.O_CREAT)
                if fd is None:
                    self.leave()
                    raise NotDeliveredError(f"Another limen process is driving {port}. Stop its run first.")
                self._held.append(fd)
                if known:
                    left = os.fstat(fd)
                    idle_s = min(idle_s, max(time.time() - left.st_mtime, 0) if left.st_size else 0)
                os.ftruncate(fd, 0)
        return idle_s

    def leave(self) -> None:
        while self._held:
            fd = self._held.pop()
            with contextlib.suppress(OSError):
                os.ftruncate(fd, 1)
            os.close(fd)
