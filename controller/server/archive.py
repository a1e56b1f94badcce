"""What can be said of a run from its file alone. Finished runs are served from here, and kept nowhere else."""

import functools
from collections import deque
from pathlib import Path

from msgspec.structs import replace

from limen.controller.errors import InputError
from limen.controller.events import Finished
from limen.controller.history import fold, notice_crash
from limen.controller.journal import Reader, Record, last_record
from limen.controller.machine.summary import summariser
from limen.controller.status import Status


def _sealed(path: Path, record: Record | None) -> Status | None:
    if record is None or not isinstance(record.data, Finished):
        return None
    return replace(record.data.status, journal=str(path), head=record.hash)


def glance(path: Path) -> Status | None:
    """The status in the journal's seal, if it ends on one. Constant time, since the chain is not checked."""
    try:
        return _sealed(path, last_record(path))
    except InputError:
        return None


def verified(path: Path) -> Status | None:
    """The same, once the whole chain has been checked."""
    stat = path.stat()
    return _verified(path, stat.st_size, stat.st_ctime_ns)


@functools.lru_cache(maxsize=64)
def _verified(path: Path, *_version: int) -> Status | None:
    last = deque(Reader(path), maxlen=1)
    return _sealed(path, last[0] if last else None)


def onlooker(path: Path) -> Status:
    """The status of any journal, even one that another process is writing. Nothing is written or sent."""
    reader = Reader(path)
    state = fold(reader)
    if state.seal and state.sealed:
        return replace(state.seal.status, journal=str(path), head=reader.head.decode())
    notice_crash(state, path)
    return summariser(state, str(path), reader.head.decode())()


def unavailable(path: Path, cause: Exception) -> Status:
    """How a list shows a run that can't be opened."""
    reason = f"unavailable: {cause}"
    return Status(
        run=path.stem, state="paused", reason=reason, trials=0, pending=None, estimate=None, journal=str(path), head=""
    )
