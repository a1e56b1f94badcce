"""Reads a journal. Nothing here writes or locks."""

import bisect
import contextlib
import itertools
import mmap
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from limen.controller.errors import DamagedJournalError, InputError
from limen.controller.journal.records import ENDING, ENDING_BYTES, MAX_LINE_BYTES, UNDECODABLE, Record, decode, link

PROGRESS_RECORDS = 4096

_SEQ = re.compile(rb'"seq":(\d+)')


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"Can't read the journal {path}: {error.strerror}. Check the path.") from None


class Reader:
    """Yields each whole record, checking the chain. Afterwards its fields describe where the journal ends."""

    def __init__(
        self, path: Path, *, records: int | None = None, progress: Callable[[float], None] | None = None
    ) -> None:
        """`progress` is told the bytes read, now and then."""
        self.path = path
        self.head = b""
        self.seq = 0
        self.size = 0  # of the whole records
        self.torn = b""  # an unterminated last line
        self._wanted, self._progress = records, progress

    def __iter__(self) -> Iterator[Record]:
        with _opened(self.path) as file:
            while self.seq != self._wanted and (line := file.readline(MAX_LINE_BYTES)):
                head = link(self.head, line[:-ENDING_BYTES])
                if not line.endswith(ENDING % head):
                    if line.endswith(b"\n") or len(line) == MAX_LINE_BYTES:
                        raise DamagedJournalError.at(self.seq + 1, _why_unchained(line))
                    if line[:-1].endswith((ENDING % head)[:-1]):  # no crash leaves that
                        raise DamagedJournalError.at(self.seq + 1, "its line ending was changed. Restore the journal.")
                    self.torn = line
                    return
                self.seq += 1
                try:
                    record = decode(line)
                except UNDECODABLE as error:
                    cause = f"this limen can't read the record ({error}). A newer one may have written it."
                    raise DamagedJournalError.at(self.seq, cause) from None
                if record.seq != self.seq:
                    raise DamagedJournalError.at(self.seq, f"it is numbered {record.seq}.")
                self.head = head
                self.size += len(line)
                if self._progress and not self.seq % PROGRESS_RECORDS:
                    self._progress(self.size)
                yield record


def _why_unchained(line: bytes) -> str:
    if line.endswith(b'"}\r\n'):
        return "its line ending was changed to CR LF. Copy the journal again, as a binary file."
    if b'"hash"' not in line:
        return "this is not a journal record. Check that the file is a limen journal, or restore it from a copy."
    return "its hash doesn't follow: it was changed, or a line was dropped or moved. Restore the journal from a copy."


@contextlib.contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap | bytes]:
    with _opened(path) as file:
        if not file.peek(1):  # type: ignore[attr-defined]
            yield b""
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data


def last_record(path: Path) -> Record | None:
    """The last line, unverified, in constant time. None if it is not a whole record."""
    with _mapped(path) as data:
        line = data[data.rfind(b"\n", 0, len(data) - 1) + 1 :]
    try:
        return decode(line) if line.endswith(b"\n") else None
    except UNDECODABLE:
        return None


def lines_after(path: Path, after: int, count: int) -> list[bytes]:
    """The stored bytes of up to `count` records that follow number `after`, found by bisection."""
    with _mapped(path) as data:

        def seq_at(offset: int) -> int:
            found = _SEQ.search(data, data.rfind(b"\n", 0, offset) + 1)
            return int(found[1]) if found else after + 1

        start = bisect.bisect_right(range(len(data)), after, key=seq_at)
    with _opened(path) as file:
        file.seek(start)
        return [line for line in itertools.islice(file, max(count, 0)) if line.endswith(b"\n")]
