"""Every difference between Linux, macOS and Windows. Only the Linux branches are tested."""

import os
import signal
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

WINDOWS = sys.platform == "win32"

if sys.platform == "win32":
    import msvcrt

    BINARY = os.O_BINARY
    _ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
    _LOCKED_BYTE = 2**31 - 2  # Windows locks block readers too, so lock a byte past any journal's end

    def _lock(fd: int) -> None:
        os.lseek(fd, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)

    def sync_file(fd: int) -> None:
        os.fsync(fd)

    def sync_folder(folder: Path) -> None:
        """Windows can't open a folder, and NTFS journals the names itself."""

else:
    import fcntl

    BINARY = 0
    _ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP)

    def _lock(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def sync_file(fd: int) -> None:
        if sys.platform == "darwin":
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)  # fsync leaves the drive's cache unflushed there
        else:
            os.fdatasync(fd)

    def sync_folder(folder: Path) -> None:
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


def open_locked(path: Path, flags: int) -> int | None:
    """A descriptor that holds the file's lock until it is closed or the process dies. None if another holds it."""
    fd = os.open(path, flags | BINARY, 0o640)
    try:
        _lock(fd)
    except (BlockingIOError, PermissionError):
        os.close(fd)
        return None
    return fd


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """Runs on a selector loop, which Windows doesn't choose by itself and ZeroMQ needs."""
    import asyncio

    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(main)


def on_termination(callback: Callable[[], None], loop: "AbstractEventLoop | None" = None) -> None:
    """Calls back, on the loop or else in the main thread, on Ctrl-C, a termination signal or a closed terminal."""
    for number in _ENDINGS:
        if number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN:
            continue  # nohup keeps its meaning
        if loop and not WINDOWS:
            loop.add_signal_handler(number, callback)
        else:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback) if loop else callback())
