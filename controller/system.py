"""Every difference between Linux, macOS and Windows. Only the Linux branches are tested."""

import contextlib
import errno
import hashlib
import os
import signal
import socket
import struct
import sys
import tempfile
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

WINDOWS = sys.platform == "win32"
_ENOUGH_FILES = 10_000
_SWITCH_INTERVAL_S = 0.001  # the loop waits this long for a computing thread after each system call

if sys.platform == "win32":
    import msvcrt
    import subprocess

    BINARY = os.O_BINARY
    DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    _ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
    _LOCKED_BYTE = 2**31 - 2  # Windows locks block readers too, so lock a byte past any journal's end

    def _lock(fd: int) -> None:
        os.lseek(fd, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)

    def sync_file(fd: int) -> None:
        os.fsync(fd)

    def sync_folder(folder: Path) -> None:
        """Windows can't open a folder, and NTFS journals the names itself."""

    def allow_many_files() -> None:
        """Windows has no low limit on descriptors."""

    def unsent_bytes(fd: int) -> int:
        return 0  # Windows doesn't say

    def bar_other_openers(fd: int) -> None:
        """On Windows every open of a serial port is exclusive."""

    def admit_other_openers(fd: int) -> None:
        """Closing the port does that."""

    def discard_unsent(fd: int) -> None:
        """Closing the port does that."""

    def on_suspension(callback: Callable[[], None], loop: "AbstractEventLoop | None" = None) -> None:
        """Windows has no Ctrl-Z."""

    def suspend() -> None:
        """Windows has no Ctrl-Z."""

    def kill(pid: int) -> None:
        os.kill(pid, signal.SIGTERM)  # which is TerminateProcess

    def is_orphan(parent: int) -> bool:
        return False  # a child learns of its parent's death from the pipe alone

    def message_pipe() -> tuple[int, int]:
        """The reading and the writing end of a pipe to a child."""
        return os.pipe()

    def send_message(pipe: int, data: bytes, descriptors: Sequence[int] = ()) -> None:
        os.write(pipe, data)

    def receive_message(pipe: int, size: int) -> tuple[bytes, list[int]]:
        return os.read(pipe, size), []

else:
    import fcntl
    import resource
    import termios

    BINARY = 0
    DETACHED: dict[str, Any] = {"start_new_session": True}
    _ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP)

    def _lock(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def sync_file(fd: int) -> None:
        if sys.platform == "darwin":
            try:
                fcntl.fcntl(fd, fcntl.F_FULLFSYNC)  # fsync leaves the drive's cache unflushed there
            except OSError as error:
                if error.errno != errno.ENOTSUP:  # which a network share gives
                    raise
                os.fsync(fd)
        else:
            os.fdatasync(fd)

    def sync_folder(folder: Path) -> None:
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)

    def allow_many_files() -> None:
        """Each run holds several descriptors, and the usual soft limit is as low as 256."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _ENOUGH_FILES if hard == resource.RLIM_INFINITY else min(hard, _ENOUGH_FILES)
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))

    def unsent_bytes(fd: int) -> int:
        """The bytes that a terminal has yet to send, or that a socket's peer has yet to acknowledge."""
        try:
            return int(struct.unpack("i", fcntl.ioctl(fd, termios.TIOCOUTQ, bytes(4)))[0])
        except OSError:
            return 0

    def bar_other_openers(fd: int) -> None:
        """pyserial's lock is only advisory. This stops every program but root's from opening the terminal."""
        with contextlib.suppress(OSError):
            fcntl.ioctl(fd, termios.TIOCEXCL)

    def admit_other_openers(fd: int) -> None:
        """Undoes both locks on a terminal, which a copy of the descriptor would otherwise keep."""
        with contextlib.suppress(OSError):
            fcntl.flock(fd, fcntl.LOCK_UN)
            fcntl.ioctl(fd, termios.TIOCNXCL)

    def discard_unsent(fd: int) -> None:
        """A command that flow control has held back must not leave the terminal later."""
        if unsent_bytes(fd):
            with contextlib.suppress(termios.error):
                termios.tcflush(fd, termios.TCOFLUSH)

    def on_suspension(callback: Callable[[], None], loop: "AbstractEventLoop | None" = None) -> None:
        """Calls back on Ctrl-Z, in place of stopping the process."""
        if loop:
            loop.add_signal_handler(signal.SIGTSTP, callback)
        else:
            signal.signal(signal.SIGTSTP, lambda *_: callback())

    def suspend() -> None:
        """Returns once the shell's `fg` continues this process."""
        os.kill(os.getpid(), signal.SIGSTOP)

    def kill(pid: int) -> None:
        os.kill(pid, signal.SIGKILL)

    def is_orphan(parent: int) -> bool:
        """A fork of the parent may hold its pipe open after it has died."""
        return os.getppid() != parent

    def message_pipe() -> tuple[int, int]:
        """The reading and the writing end of a pipe to a child. Writing never blocks, and can pass descriptors."""
        reading, writing = socket.socketpair()
        writing.setblocking(False)
        return reading.detach(), writing.detach()

    def send_message(pipe: int, data: bytes, descriptors: Sequence[int] = ()) -> None:
        with socket.socket(fileno=os.dup(pipe)) as end:
            socket.send_fds(end, [data], descriptors) if descriptors else end.send(data)

    def receive_message(pipe: int, size: int) -> tuple[bytes, list[int]]:
        with socket.socket(fileno=os.dup(pipe)) as end:
            return socket.recv_fds(end, size, 1)[:2]


def reserve(name: str) -> contextlib.AbstractContextManager[object] | None:
    """Holds a name against every user of the machine, until it is exited or the process dies. None if it is held.

    Only Linux has such names, as abstract sockets. Elsewhere every name is free.
    """
    if sys.platform == "linux":
        holder = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        try:
            holder.bind(f"\0limen-{hashlib.sha256(os.fsencode(name)).hexdigest()}")
        except OSError:
            holder.close()
            return None
        return holder
    return contextlib.nullcontext()


def anonymous_file() -> int:
    """The descriptor of a file that has no name. On Linux it is in memory, so a stalled disk can't hold it up."""
    if sys.platform == "linux":
        return os.memfd_create("limen")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def limit_retransmission(link: socket.socket, seconds: float) -> None:
    """Has the kernel give up on unacknowledged bytes after that long. Only Linux is told."""
    if sys.platform == "linux":
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, min(round(1000 * seconds) + 1, 2**31 - 1))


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

    allow_many_files()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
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
