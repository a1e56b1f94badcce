"""Reads a journal into a run's state, and into the rows that exports, reports and fits share."""

import os
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from limen.controller import events, system
from limen.controller.errors import DamagedJournalError, InputError
from limen.controller.journal import Reader, Record
from limen.controller.machine.state import RunState
from limen.controller.status import Value

TOKEN_DIGITS = 8
_ROUTINE = (events.Handed, events.Overheard, events.MadeSafe)

Visitor = Callable[[RunState, Record], None]


def token_of(header_hash: str) -> str:
    """What tells a run from any other, even one of the same name."""
    return header_hash[:TOKEN_DIGITS]


def _begin(header: Record | None) -> RunState:
    if header is None or not isinstance(header.data, events.Started):
        raise DamagedJournalError.at(
            1, "there is no whole header. If it held a run, restore it from a copy; if not, start again."
        )
    try:
        return RunState(header.data, header.time, token_of(header.hash))
    except InputError as error:
        raise DamagedJournalError.at(1, error) from None


def _advance(state: RunState, records: Iterable[Record], visit: Visitor | None) -> RunState:
    for record in records:
        try:
            if visit:
                visit(state, record)
            state.apply(record.data)
        except InputError as error:
            raise DamagedJournalError.at(record.seq, error) from None
    return state


def fold(reader: Iterable[Record], visit: Visitor | None = None) -> RunState:
    """The state after every whole record. `visit` sees each record after the header, before it is applied."""
    records = iter(reader)
    return _advance(_begin(next(records, None)), records, visit)


def notice_crash(state: RunState, path: Path) -> None:
    """If the journal says that it is driving and no process holds it, there was a crash. Nothing is written."""
    if state.phase == "running" and (unheld := system.open_locked(path, os.O_RDONLY)) is not None:
        os.close(unheld)
        state.apply(events.Interrupted(crash=True))


class Row(Struct, gc=False):
    """One step, with its corrections applied."""

    step: int
    track: str
    time: datetime
    advised: float | None  # None in a catch trial
    sent: float
    x: float  # as applied, or else as sent
    y: float | None = None  # a void trial keeps the response that it had
    outcome: Literal["observed", "not_delivered", "lost", "void", "in_doubt", "pending"] = "pending"
    exposure: float | None = None
    extra: dict[str, Value] | None = None
    note: str = ""

    @property
    def fitted(self) -> bool:
        return self.outcome == "observed" and self.advised is not None


class Ledger:
    """A run's records so far. `incidents` holds all but the header and the routine records of each step."""

    def __init__(self, records: Iterable[Record], visit: Visitor | None = None) -> None:
        self.rows: list[Row] = []
        self.incidents: list[Record] = []
        self._visit = visit
        records = iter(records)
        self.state = _begin(next(records, None))
        self.extend(records)

    def extend(self, records: Iterable[Record]) -> None:
        _advance(self.state, records, self._collect)
        if self.state.intent and self.state.in_doubt:
            self.rows[-1].outcome = "in_doubt"

    def notice_crash(self, path: Path) -> None:
        notice_crash(self.state, path)
        self.extend([])

    def _collect(self, state: RunState, record: Record) -> None:
        if self._visit:
            self._visit(state, record)
        event = record.data
        if isinstance(event, events.Intent):
            self.rows.append(Row(event.step, event.track, record.time, event.advised, event.x, event.x))
            return
        if isinstance(event, _ROUTINE) and not getattr(event, "note", ""):
            return
        if not isinstance(event, events.Observed) or state.in_doubt:
            self.incidents.append(record)
        if isinstance(event, events.Finished) and state.holder is not None and not state.seal:
            _update(self.rows[-1], events.Noted("a script had been handed it, so it may have been given"))
        step = getattr(event, "step", None)
        if step is not None and 1 <= step <= len(self.rows):
            _update(self.rows[step - 1], event)


class History(Ledger):
    """A whole journal. Its chain and its order of events are checked, but not its levels: that is the audit."""

    def __init__(self, path: Path) -> None:
        super().__init__(Reader(path))
        self.notice_crash(path)


def _update(row: Row, event: events.Event) -> None:
    note = getattr(event, "note", "")
    match event:
        case events.Observed():
            row.outcome, row.x, row.y, row.exposure = "observed", event.x, event.y, event.exposure
            row.extra = event.extra or None
        case events.Amended():
            note = f"amended from x = {row.x}, y = {row.y}: {note}"
            row.x, row.y = event.x, event.y
        case events.Voided():
            row.outcome, row.extra = "void", event.extra or row.extra
        case events.NotDelivered():
            row.outcome = "not_delivered"
        case events.Lost():
            row.outcome = "lost"
        case events.Doubted():
            row.outcome = "in_doubt"
    if note:
        by = getattr(event, "by", "")
        row.note = "; ".join(filter(None, (row.note, f"{note} ({by})" if by else note)))
