"""Finds a table's header and the columns asked for, below any title."""

from msgspec import Struct

from limen.controller.errors import TableError
from limen.controller.reanalysis.cells import folded, is_number
from limen.controller.reanalysis.options import Column, Layout
from limen.controller.reanalysis.sheets import Sheet
from limen.controller.spec import suggest

MAX_TITLE_ROWS = 1000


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
    wanted = {"x": layout.x, "y": layout.y, "n": layout.n, "group": layout.group}
    found, errors = [], []
    for sheet in sorted((sheet for sheet in sheets if sheet.rows), key=lambda sheet: -len(sheet.rows)):
        try:
            found.append(_located(sheet, {option: column for option, column in wanted.items() if column is not None}))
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


def _located(sheet: Sheet, wanted: dict[str, Column]) -> Columns:
    rows = [cells for _, cells in sheet.rows[:MAX_TITLE_ROWS]]
    indices = {option: index for option, column in wanted.items() if (index := _position(column)) is not None}
    names = {option: str(column) for option, column in wanted.items() if option not in indices}
    if names:
        keys = set(map(folded, names.values()))
        top = max(range(len(rows)), key=lambda row: (len(keys & set(map(folded, rows[row]))), -row))
        if not keys & set(map(folded, rows[top])):
            top = max(_first_trial(rows, list(range(max(map(len, rows))))) - 1, 0)
        indices |= {option: _index(rows[top], name, option) for option, name in names.items()}
    else:
        if (last := max(indices.values())) >= (width := max(map(len, rows))):
            raise TableError(f"There is no column {last + 1}: the table has {width}.")
        top = _first_trial(rows, [index for option, index in indices.items() if option != "group"]) - 1
    if indices["x"] == indices["y"] or indices.get("n") in (indices["x"], indices["y"]):
        raise TableError("--x, --y and --n must be different columns.")
    return Columns(sheet, top + 1, rows[top] if top >= 0 else [], indices)


def _first_trial(rows: list[list[str]], indices: list[int]) -> int:
    """The first row with a number in these columns, passing over any title that lies above a header."""
    numeric = [any(is_number(row[index]) for index in indices if index < len(row)) for row in rows]
    full = [all(index < len(row) and row[index] for index in indices) for row in rows]
    complete = next((row for row in range(len(rows)) if full[row] and _leads_with_number(rows[row], indices)), None)
    if complete is None:
        return numeric.index(True) if any(numeric) else 0
    header = next((row for row in reversed(range(complete)) if full[row] and not numeric[row]), None)
    return numeric.index(True) if header is None else header + 1


def _leads_with_number(row: list[str], indices: list[int]) -> bool:
    return is_number(row[indices[0]])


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
