"""`limen fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from limen.cli.answers import compared
from limen.cli.output import JsonFlag, console, print_json, printable

if TYPE_CHECKING:
    from limen.controller.reanalysis.results import Analysis
    from limen.controller.results import Estimate

SHOWN_LEFT_OUT = 20


def _option(panel: str, text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def fit(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A CSV, TSV or xlsx table, or a journal.")],
    x: Annotated[str | None, _option("Table", "The levels: a name, or a position from 1. Default: x.", "COL")] = None,
    y: Annotated[str | None, _option("Table", "The responses. Default: y.", "COL")] = None,
    n: Annotated[str | None, _option("Table", "Trials in each row, or the exposure of a count.", "COL")] = None,
    group: Annotated[str | None, _option("Table", "Also fit each value of this column alone.", "COL")] = None,
    yes: Annotated[str | None, _option("Table", "How a response is spelt, such as Failure.", "TEXT")] = None,
    no: Annotated[str | None, _option("Table", "How its absence is spelt, such as RunOut.", "TEXT")] = None,
    sheet: Annotated[str | None, _option("Table", "The sheet of a workbook.", "NAME")] = None,
    decimal: Annotated[str | None, _option("Table", "The decimal mark, if it is in doubt.", ".|,")] = None,
    encoding: Annotated[str | None, _option("Table", "Of a text file. Default: UTF-8.", "NAME")] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="List unreadable rows and fit the rest.", rich_help_panel="Table")
    ] = False,
    p: Annotated[list[float] | None, _option("Fit", "The mean response wanted; repeat it for several.", "P")] = None,
    model: Annotated[str | None, _option("Fit", "logit (default), probit, cloglog, poisson or linear.", "NAME")] = None,
    scale: Annotated[str | None, _option("Fit", "linear (default) or log.", "NAME")] = None,
    direction: Annotated[str | None, _option("Fit", "rising or falling. Default: as the data go.", "WAY")] = None,
    guess_rate: Annotated[float | None, _option("Fit", "The curve's floor, such as 0.5.", "RATE")] = None,
    lapse_rate: Annotated[float | None, _option("Fit", "One minus its ceiling.", "RATE")] = None,
    confidence: Annotated[float | None, _option("Fit", "Of the limits. Default: 0.95.", "SHARE")] = None,
    bound: Annotated[str | None, _option("Fit", "both (default), or lower or upper alone.", "SIDE")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit a curve to trials that are already done."""
    from limen.controller import reanalysis

    options = {key: value for key, value in context.params.items() if key not in ("file", "as_json")}
    analysis = reanalysis.fit(file, **options | {"p": p or None})
    if as_json:
        print_json(analysis)
    else:
        _show(analysis)


def _numbers(found: "Estimate") -> list[str]:
    return ["-" if value is None else f"{value:.6g}" for value in (found.value, found.low, found.high)]


def _notes(estimates: list["Estimate"]) -> list[str]:
    """Each once, and marked with its p unless it holds for all."""
    notes = [f"Method: {each.method}." for each in estimates if each.method]
    notes += [f"Spread: {each.describe_spread()}." for each in estimates if each.spread][:1]
    for each in estimates:
        for note in filter(None, [each.message, *each.warnings]):
            shared = all(note in (other.message, *other.warnings) for other in estimates)
            notes.append(note if shared else f"p = {each.p:g}: {note}")
        notes += [f"p = {each.p:g}: for comparison, {compared(each)}."] * bool(each.customary)
        notes += [f"{name}: {answer.describe()} at p = {answer.p:g}" for name, answer in each.answers.items()]
    return list(dict.fromkeys(notes))


def _show(analysis: "Analysis") -> None:
    from rich.table import Column, Table

    options, grouped = analysis.fits[0].options, any(found.group for found in analysis.fits)
    share = f"{100 * options.confidence:g}%"
    headings = ("trials", "p", "threshold", f"{share} low", f"{share} high", "status")
    columns = [Column("group", overflow="fold")] * grouped + [Column(heading, no_wrap=True) for heading in headings]
    table = Table(*columns, box=None, pad_edge=False)
    notes = []
    for found in analysis.fits:
        name = ["(all)" if found.group is None else printable(found.group)] * grouped
        for each in found.estimates:
            table.add_row(*name, str(found.trials), f"{each.p:g}", *_numbers(each), each.status)
        notes += [": ".join([*name, note]) for note in _notes(found.estimates)]
    console().print(table)
    sides = "Limits are two-sided" if options.bound == "both" else f"The {options.bound} limit is one-sided"
    left_out = [f"Left out, {line}" for line in analysis.left_out[:SHOWN_LEFT_OUT]]
    more = ["--json lists the rest."] * (len(analysis.left_out) > SHOWN_LEFT_OUT)
    console().print("", f"{sides}.", *map(printable, notes), *left_out, *more, sep="\n", soft_wrap=True)
