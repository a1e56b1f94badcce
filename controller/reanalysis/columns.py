"""Finds a table's header and the columns asked for, below any title."""

from msgspec import Struct

from limen.controller.errors import TableError
from limen.controller.reanalysis.cells import folded, is_number
from limen.controller.reanalysis.options import Column, Layout
from limen.controller.reanalysis.sheets import Sheet
from limen.controller.spec import suggest

MAX_TITLE_ROWS = 1000
MISSING = ("-", "?", "na", "n/a", "nan", "null", "none", "#n/a")


class Columns(Struct, frozen=True):
    sheet: Sheet
    start: int  # the index of the first row of trials
    header: list[str]  # empty if there is none
    indices: dict[str, int]  # by option: x, y, n, group

    def title(self, option: str) -> str:
        index = self.indices[option]
        return f"column {self.header[index]!r}" if any(self.header[index : index + 1]) else f"column {index + 1}"


def find_columns(sheets: list[Sheet], layout: Layout) -> Columns:
    """In the one sheet that has them."""
    found, errors = [], []
    for sheet in sorted((sheet for sheet in sheets if sheet.rows), key=lambda sheet: -len(sheet.rows)):
        try:
            found.append(_located(sheet, layout))
        except TableError as error:
            errors.append(error)
    if len(found) > 1:
        names = ", ".join(repr(columns.sheet.name) for columns in found)
        raise TableError(f"Several sheets could hold the trials: {names}. Choose one with --sheet.")
    if not found:
        raise errors[0] if errors else TableError("The table is empty. Check that it is the right file.")
    return found[0]


def _position(column: Column) -> int | None:
    text = str(column)
    if not (isinstance(column, int) or (text.isdecimal() and len(text) < 10)):
        return None
    if int(column) < 1:
        raise TableError(f"Columns are numbered from 1, so there is no column {column}.")
    return int(column) - 1


def _located(sheet: Sheet, layout: Layout) -> Columns:
    wanted = {key: getattr(layout, key) for key in ("x", "y", "n", "group") if getattr(layout, key) is not None}
    rows = [cells for _, cells in sheet.rows[:MAX_TITLE_ROWS]]
    indices = {option: index for option, column in wanted.items() if (index := _position(column)) is not None}
    names = {option: str(column) for option, column in wanted.items() if option not in indices}
    if names:
        keys = set(map(folded, names.values()))
        top = max(range(len(rows)), key=lambda row: (len(keys & set(map(folded, rows[row]))), -row))
        if not keys & set(map(folded, rows[top])):
            top = max(range(len(rows)), key=lambda row: (len(rows[row]) - rows[row].count(""), -row))
        indices |= {option: _index(rows[top], name, option) for option, name in names.items()}
    else:
        if (last := max(indices.values())) >= (width := max(map(len, rows))):
            raise TableError(f"There is no column {last + 1}: the table has {width}.")
        top = _header_row(rows, [index for option, index in indices.items() if option != "group"], layout)
    if indices["x"] == indices["y"] or indices.get("n") in (indices["x"], indices["y"]):
        raise TableError("--x, --y and --n must be different columns.")
    header = rows[top] if top >= 0 and len(rows[top]) > max(indices.values()) else []  # or else it is a title
    return Columns(sheet, top + 1, header, indices)


def _header_row(rows: list[list[str]], indices: list[int], layout: Layout) -> int:
    """The row above the first trial, or −1. A damaged first trial must not pass for a header or a title."""
    words = {"yes", "no", "true", "false", *MISSING, *(folded(word) for word in (layout.yes, layout.no) if word)}
    picked = [[folded(row[index]) if index < len(row) else "" for index in indices] for row in rows]
    filled = [any(is_number(cell) or cell in words for cell in cells) for cells in picked]
    whole = next((row for row, cells in enumerate(picked) if all(cells) and is_number(cells[0])), len(rows))
    headers = [row for row in range(whole) if all(picked[row]) and not filled[row]]
    if headers and whole < len(rows):
        return headers[-1]
    return filled.index(True) - 1 if any(filled) else 0


def _index(header: list[str], name: str, option: str) -> int:
    exact = [index for index, cell in enumerate(header) if cell == name]
    matches = exact or [index for index, cell in enumerate(header) if folded(cell) == folded(name)]
    if len(matches) > 1:
        places = " and ".join(str(index + 1) for index in matches)
        raise TableError(f"Columns {places} are both named {name!r}. Give --{option} a position instead.")
    if not matches:
        known = [repr(cell[:60])[1:-1] for cell in header[:40] if cell and not is_number(cell)]
        hint = suggest(name, known) if known else "The table has no header."
        raise TableError(f"No column is named {name!r}. {hint} Give --{option} a name, or a position from 1.")
    return matches[0]
