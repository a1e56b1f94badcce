"""The long tables of a report, cut down when a run is too long to list."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from limen.controller import events
from limen.controller.journal import Record
from limen.controller.report.tracks import MAX_DETAILED

MAX_LISTED = 2_000
ENDS = 250

T = TypeVar("T")


class Listing(NamedTuple, Generic[T]):
    first: Sequence[T]
    omitted: int = 0
    last: Sequence[T] = ()


def abridged(items: Sequence[T]) -> Listing[T]:
    if len(items) <= MAX_LISTED:
        return Listing(items)
    return Listing(items[:ENDS], len(items) - 2 * ENDS, items[-ENDS:])


def notable(incidents: list[Record]) -> list[Record]:
    """An instrument's routine rejections must not crowd out crashes and what people did."""
    if len(incidents) <= MAX_LISTED:
        return incidents
    routine = (events.Voided, events.NotDelivered, events.Lost)
    return [record for record in incidents if not isinstance(record.data, routine) or record.data.by]


def spec_tables(spec: dict[str, Any]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each table's heading, and its keys that have a value."""
    tables = [("", {key: spec.get(key) for key in ("title", "initial")})]
    tables += [(f"[{name}]", table) for name, table in spec.items() if isinstance(table, dict)]
    if spec["device"]["driver"] != "simulated":  # a real run ignores it
        tables = [table for table in tables if table[0] != "[simulation]"]
    tables += [("[[tracks]]", track) for track in spec.get("tracks", [])[:MAX_DETAILED]]
    for heading, table in tables:
        if lines := {key: _json(value) for key, value in table.items() if value not in (None, "", [], {})}:
            yield heading, lines


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value).decode(), indent=0)
