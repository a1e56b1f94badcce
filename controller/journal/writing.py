"""Appends to a journal, under its lock."""

import contextlib
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from limen.controller import system
from limen.controller.errors import BusyError, StorageError
from limen.controller.events import Event, Repaired
from limen.controller.journal.reading import Reader
from limen.controller.journal.records import encode


class Journal:
    """`add` buffers a record and `flush` makes the buffer durable. After a failed flush it must not be used."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self.head = b""
        self.seq = 0
        self.durable_seq = 0
        self._buffer: list[bytes] = []
        with self._storing():
            fd = system.open_locked(path, os.O_RDWR | os.O_APPEND | (os.O_CREAT | os.O_EXCL if create else 0))
        if fd is None:
            raise BusyError(f"Another limen process has {path} open. Use that process, or end it first.")
        self._fd = fd

    def follow(self, reader: Reader) -> Repaired | None:
        """Goes on from where a spent reader stopped. Sets a torn line aside, and returns the event that says so."""
        self.head, self.seq, self.durable_seq = reader.head, reader.seq, reader.seq
        repair = None
        with self._storing():
            if reader.torn:
                aside = self.path.with_name(self.path.name + ".torn")
                with aside.open("ab") as file:
                    file.write(reader.torn + b"\n")
                    file.flush()
                    system.sync_file(file.fileno())
                os.ftruncate(self._fd, reader.size)
                repair = Repaired(len(reader.torn), aside.name)
            system.sync_file(self._fd)  # a killed process may have written what it never synced
        return repair

    def add(self, event: Event, time: datetime) -> None:
        line, self.head = encode(self.head, self.seq + 1, time, event)
        self.seq += 1
        self._buffer.append(line)

    @property
    def dirty(self) -> bool:
        return self.seq != self.durable_seq

    def flush(self) -> None:
        data = b"".join(self._buffer)
        self._buffer.clear()
        try:
            while data:
                data = data[os.write(self._fd, data) :]
            system.sync_file(self._fd)
            if not self.durable_seq:
                system.sync_folder(self.path.parent)
        except OSError as error:
            raise self._failure(error) from None
        self.durable_seq = self.seq

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> StorageError:
        return StorageError(
            f"Can't write the journal {self.path}: {error.strerror}. Mend the disk or the folder, then restart limen."
        )
