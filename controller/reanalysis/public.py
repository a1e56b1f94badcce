"""`limen.fit`: thresholds from trials that are already done."""

from typing import Any

from msgspec.structs import replace

from limen.controller.errors import InputError, TableError
from limen.controller.reanalysis.curve import fit_curve
from limen.controller.reanalysis.options import Layout, Question
from limen.controller.reanalysis.results import Analysis, CurveFit
from limen.controller.reanalysis.table import TableSource, read_table
from limen.controller.spec import Target, convert, suggest


def fit(source: TableSource, **options: Any) -> Analysis:
    """Fits a table, a dict of columns or a journal. The options are those of `limen fit`.

    >>> found = fit({"dose": [1, 2, 3], "dead": [2, 9, 19], "of": [20, 20, 20]}, x="dose", y="dead", n="of")
    >>> round(found.estimate.value, 2)
    1.98
    """
    known = {*Layout.__struct_fields__, *Question.__struct_fields__}
    if unknown := options.keys() - known:
        raise InputError(f"Unknown option '{min(unknown)}'. {suggest(min(unknown), known)}")
    given = {key: value for key, value in options.items() if value is not None}
    layout = convert({key: given.pop(key) for key in Layout.__struct_fields__ if key in given}, Layout, "", TableError)
    question = _question(given)
    table = read_table(source, layout, question.response, log=question.scale == "log")
    whole = fit_curve(table.rows, question)
    if len(table.groups) > 1:
        whole = _warned(whole, "pooled: This fit takes all the groups as one curve.")
    fits = [whole, *(replace(fit_curve(rows, question), group=name) for name, rows in table.groups.items())]
    if table.left_out:
        warning = f"left_out: {len(table.left_out)} of the table's rows are not in the fit."
        fits[0] = _warned(whole, warning)
    return Analysis(estimate=fits[0].estimates[0], fits=fits, left_out=table.left_out)


def _question(options: dict[str, Any]) -> Question:
    question = convert(options, Question, "", InputError)
    rates = {"guess_rate": question.guess_rate, "lapse_rate": question.lapse_rate}
    for p in question.targets:
        convert({"p": p, "response": question.response, **rates}, Target, "", InputError)
    return question


def _warned(found: CurveFit, warning: str) -> CurveFit:
    return replace(found, estimates=[replace(each, warnings=[*each.warnings, warning]) for each in found.estimates])
