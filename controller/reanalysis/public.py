"""`limen.fit`: thresholds from trials that are already done."""

import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from limen.controller.errors import InputError, TableError
from limen.controller.reanalysis.curve import fit_curve
from limen.controller.reanalysis.journals import defaults, read_journal
from limen.controller.reanalysis.options import Layout, Question
from limen.controller.reanalysis.results import Analysis, CurveFit
from limen.controller.reanalysis.table import TableSource, read_table
from limen.controller.spec import Spec, Target, convert, suggest


def fit(source: TableSource, **options: Any) -> Analysis:
    """Fits a table, a dict of columns or a journal. The options are those of `limen fit`.

    >>> found = fit({"dose": [1, 2, 3], "dead": [2, 9, 19], "of": [20, 20, 20]}, x="dose", y="dead", n="of")
    >>> round(found.estimate.value, 2)
    2.0
    """
    known = {*Layout.__struct_fields__, *Question.__struct_fields__}
    if unknown := options.keys() - known:
        raise InputError(f"Unknown option '{min(unknown)}'. {suggest(min(unknown), known)}")
    given = {key: value for key, value in options.items() if value is not None}
    layout = {key: given.pop(key) for key in Layout.__struct_fields__ if key in given}
    if journal := _journal(source, layout):
        return _fit_journal(journal, given)
    return _fit_table(source, convert(layout, Layout, "", TableError), _question(given))


def _fit_journal(path: Path, options: dict[str, Any]) -> Analysis:
    specs, found = read_journal(path)
    fits = [
        replace(fit_curve(found.groups[name], _question(defaults(spec, options))), group=name or None)
        for name, spec in specs.items()
    ]
    return Analysis(estimate=fits[0].estimates[0], fits=fits, left_out=found.left_out)


def _fit_table(source: TableSource, layout: Layout, question: Question) -> Analysis:
    found = read_table(source, layout, question.response, log=question.scale == "log")
    whole = fit_curve(found.rows, question)
    if len(found.groups) > 1:
        whole = _warned(whole, "pooled: This fit takes all the groups as one curve.")
    if found.left_out:
        whole = _warned(whole, f"left_out: The fit lacks {len(found.left_out)} of the table's rows.")
    groups = [replace(fit_curve(rows, question), group=name) for name, rows in found.groups.items()]
    return Analysis(estimate=whole.estimates[0], fits=[whole, *groups], left_out=found.left_out)


def initial_rows(source: TableSource, spec: Spec, **layout: Any) -> list[list[float]]:
    """The trials of a table or a journal, as `initial` for this spec. The keywords are those of `Layout`."""
    layout = {key: value for key, value in layout.items() if value is not None}
    if journal := _journal(source, layout):
        specs, found = read_journal(journal)
        if len(specs) > 1:
            raise TableError("The journal has several tracks. Export it, and keep the rows of one.")
        return [list(row) for row in found.rows]
    chosen = convert(layout | {"skip_bad_rows": False}, Layout, "", TableError)
    rows = read_table(source, chosen, spec.target.response, log=spec.stimulus.scale == "log").rows
    usual_exposure = spec.target.response == "count" and chosen.n is None and all(row[2] == 1 for row in rows)
    return [list(row[:2] if usual_exposure else row) for row in rows]


def _journal(source: TableSource, layout: dict[str, Any]) -> Path | None:
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() != ".jsonl":
        return None
    if given := [key for key, value in layout.items() if value and value != key]:
        raise InputError(f"A journal says where its own trials are. Leave out --{given[0].replace('_', '-')}.")
    return Path(source)


def _question(options: dict[str, Any]) -> Question:
    question = convert(options, Question, "", InputError)
    rates = {"guess_rate": question.guess_rate, "lapse_rate": question.lapse_rate}
    for p in question.targets:
        convert({"p": p, "response": question.response, **rates}, Target, "", InputError)
    return question


def _warned(found: CurveFit, warning: str) -> CurveFit:
    return replace(found, estimates=[replace(each, warnings=[*each.warnings, warning]) for each in found.estimates])
