"""The trials in a table. Every row is either read or reported."""

import functools
import os
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from limen.controller.errors import TableError
from limen.controller.reanalysis.cells import Cells, decimal_mark
from limen.controller.reanalysis.columns import Columns, find_columns
from limen.controller.reanalysis.options import Layout, Response
from limen.controller.reanalysis.sheets import read_sheets, sheet_of

MAX_GROUPS = 10_000
SHOWN_FAULTS = 10
EXPORT_HEADER = ["step", "x", "y", "outcome"]

TableSource = str | os.PathLike[str] | Mapping[str, Iterable[Any]]
Row = tuple[float, float, float]  # x, y, size


class Observations(Struct, frozen=True):
    rows: list[Row] = []
    groups: dict[str, list[Row]] = {}
    left_out: list[str] = []


class _RowReader:
    def __init__(self, columns: Columns, layout: Layout, response: Response, log: bool) -> None:
        self._columns, self._response, self._log = columns, response, log
        self._counted = "n" in columns.indices
        numeric = [option for option in ("x", "y", "n") if option in columns.indices]
        rows = columns.sheet.rows[columns.start :]
        texts = {option: {self.cell(cells, option) for _, cells in rows} for option in numeric}
        reader = Cells(layout, layout.decimal or decimal_mark(set().union(*texts.values()), columns.sheet.delimiter))
        self._number, self._outcome = functools.cache(reader.number), functools.cache(reader.outcome)
        if response == "binary" and layout.yes is None and {"0", "-1"} <= set(map(reader.label, texts["y"])):
            raise TableError(
                f"{columns.title('y').capitalize()} holds both 0 and -1, so one may mean 'missing'. "
                "Name the two responses with --yes and --no."
            )

    def cell(self, cells: list[str], option: str) -> str:
        index = self._columns.indices[option]
        return cells[index] if index < len(cells) else ""

    def read(self, cells: list[str]) -> Row:
        """Raises ValueError."""
        width = len(self._columns.header)
        if width and self._columns.sheet.delimiter in (",", " ") and any(cells[width:]):
            raise ValueError("it has more cells than the header")
        x = self._value(cells, "x", self._number)
        size = self._value(cells, "n", self._number) if self._counted else 1.0
        single = self._response == "binary" and not self._counted
        y = self._value(cells, "y", self._outcome if single else self._number)
        if self._log and x <= 0:
            raise ValueError(f"a log scale has no level {x:g}")
        if size <= 0:
            raise ValueError(f"its n, {size:g}, is not above 0")
        if self._response == "binary" and not (0 <= y <= size and y % 1 == size % 1 == 0):
            raise ValueError(f"{y:g} responses in {size:g} trials can't be: both are whole counts")
        if self._response == "count" and y < 0:
            raise ValueError(f"a count can't be {y:g}")
        if "group" in self._columns.indices and not self.cell(cells, "group"):
            raise ValueError(f"{self._columns.title('group')} is empty")
        return x, y * size if self._response == "continuous" else y, size

    def _value(self, cells: list[str], option: str, parse: Callable[[str], float]) -> float:
        try:
            return parse(self.cell(cells, option))
        except ValueError as fault:
            raise ValueError(f"in {self._columns.title(option)}, {fault}") from None


def _columns(source: TableSource, layout: Layout) -> Columns:
    if isinstance(source, str | os.PathLike):
        return find_columns(read_sheets(Path(source), layout), layout)
    try:
        rows = list(map(list, zip(*([name, *values] for name, values in source.items()), strict=True)))
    except (AttributeError, TypeError, ValueError):
        raise TableError("Give a path, a data frame, or a dict of columns that are all the same length.") from None
    return find_columns([sheet_of(rows)], layout)


def _not_a_trial(header: list[str], cells: list[str]) -> str:
    """Why a row of limen's own export stays out of a fit, if it does."""
    if header[:4] != EXPORT_HEADER:
        return ""
    row = dict(zip(header, cells, strict=False))
    if row.get("outcome") != "observed":
        return "its outcome is not 'observed'"
    return "a catch trial" if row.get("catch") == "1" and not row.get("advised") else ""


def _unreadable(faults: list[str], *, others: bool) -> TableError:
    if not others:
        return TableError(f"No row can be read, starting with {faults[0]}.")
    more = [f"and {len(faults) - SHOWN_FAULTS} more"] if len(faults) > SHOWN_FAULTS else []
    listed = "\n  ".join(["Some rows can't be read:", *faults[:SHOWN_FAULTS], *more])
    return TableError(f"{listed}\nMend them, or leave them out with `limen fit --skip-bad-rows`.")


def read_table(source: TableSource, layout: Layout, response: Response, *, log: bool) -> Observations:
    columns = _columns(source, layout)
    if columns.header[:4] == EXPORT_HEADER:
        implied = {"group": "track"} | ({"n": "exposure"} if response == "count" else {})
        for option in [option for option, name in implied.items() if name in columns.header]:
            columns.indices.setdefault(option, columns.header.index(implied[option]))
    reader, found, faults = _RowReader(columns, layout, response, log), Observations(), []
    for number, cells in columns.sheet.rows[columns.start :]:
        if reason := _not_a_trial(columns.header, cells):
            found.left_out.append(f"row {number}: {reason}")
            continue
        try:
            row = reader.read(cells)
        except ValueError as fault:
            faults.append(f"row {number}: {fault}")
            continue
        found.rows.append(row)
        if "group" in columns.indices:
            found.groups.setdefault(unicodedata.normalize("NFC", reader.cell(cells, "group")), []).append(row)
    if faults and not (layout.skip_bad_rows and found.rows):
        raise _unreadable(faults, others=bool(found.rows))
    if not found.rows:
        raise TableError("The table has a header but no trials. Check that it is the right file.")
    if len(found.groups) > MAX_GROUPS:
        raise TableError(f"{columns.title('group').capitalize()} makes over {MAX_GROUPS:,} groups. Check --group.")
    found.left_out.extend(faults)
    return found
