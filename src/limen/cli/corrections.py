"""The commands that correct a run. The original entry stays in the journal."""

from typing import Annotated

import typer

from limen.cli.connection import ByOption, RunArgument, operator, reach
from limen.cli.control import StepArgument
from limen.cli.output import EndpointOption, JsonFlag
from limen.cli.views import conclude

Why = Annotated[str, typer.Option(help="The reason, for the record.", show_default=False)]


def void(
    run: RunArgument,
    step: StepArgument,
    why: Why,
    by: ByOption = None,
    endpoint: EndpointOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Keep a trial out of the fit."""
    with reach(run, endpoint) as (session, name):
        conclude(session.void(name, step, why, by or operator()), as_json, run)


def amend(
    run: RunArgument,
    step: StepArgument,
    why: Why,
    y: Annotated[float | None, typer.Option(help="The right response.")] = None,
    x: Annotated[float | None, typer.Option(help="The level really given.")] = None,
    by: ByOption = None,
    endpoint: EndpointOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Correct a past trial's response or level."""
    with reach(run, endpoint) as (session, name):
        conclude(session.amend(name, step, why, by or operator(), y, x), as_json, run)


def override(
    run: RunArgument,
    x: Annotated[float, typer.Argument(help="The level.", show_default=False)],
    why: Why,
    track: Annotated[str | None, typer.Option(help="Default: the track that goes next.")] = None,
    by: ByOption = None,
    endpoint: EndpointOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Choose the next level yourself, within the limits."""
    with reach(run, endpoint) as (session, name):
        conclude(session.override(name, x, why, by or operator(), track), as_json, run)


def note(
    run: RunArgument,
    text: str,
    step: Annotated[int | None, typer.Option(help="The step that it concerns.")] = None,
    by: ByOption = None,
    endpoint: EndpointOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a note in a run's journal."""
    with reach(run, endpoint) as (session, name):
        conclude(session.note(name, text, by or operator(), step), as_json, run)
