"""`limen report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from limen.cli import safety
from limen.cli.answers import BoundOption, ConfidenceOption, POption
from limen.cli.output import JsonFlag, print_json, printable, progress
from limen.cli.records import HeadOption, JournalArgument, SignerOption


def report(
    journal: JournalArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write. Default: the journal's name, here.")
    ] = None,
    head: HeadOption = None,
    signer: SignerOption = None,
    p: POption = None,
    bound: BoundOption = "both",
    confidence: ConfidenceOption = 0.95,
    as_json: JsonFlag = False,
) -> None:
    """Audit a journal, and write it up as one HTML file that prints well."""
    from limen.controller.report import write_report
    from limen.controller.spec import question_of

    output = output or Path(f"{journal.stem}.html")
    with progress("Auditing", journal.stat().st_size) as advance:
        verdict = write_report(journal, output, head, advance, signer, question_of(p, bound, confidence))
    safety.warn(safety.on_record(journal))
    if as_json:
        print_json({"report": str(output), "audit": verdict})
    elif verdict.ok:
        print(printable(f"Wrote {output}. {verdict.message}"))
    else:
        print(printable(f"{verdict.message}\nWrote {output}, which says so and gives no answer."), file=sys.stderr)
    raise typer.Exit(not verdict.ok)
