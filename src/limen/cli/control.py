"""The commands that start, follow and steer the daemon's runs."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from limen.cli import specs, views
from limen.cli.connection import PortOption, RunArgument, is_journal, operator, reach
from limen.cli.output import EndpointOption, JsonFlag, print_json, printable
from limen.controller.client.blocking import Client
from limen.controller.errors import InputError
from limen.controller.status import Value

StepArgument = Annotated[int, typer.Argument(help="The step's number.", show_default=False)]
GivenOption = Annotated[float | None, typer.Option(help="The level really given, if it differed.")]


def start(
    spec: specs.SpecArgument,
    run: Annotated[str | None, typer.Option(help="A name for the run. Default: the date and time.")] = None,
    data: specs.DataOption = None,
    x: specs.ColumnOption = None,
    y: specs.ColumnOption = None,
    n: specs.ColumnOption = None,
    yes: specs.SpellingOption = None,
    no: specs.SpellingOption = None,
    endpoint: EndpointOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Start a run in the daemon."""
    with Client(endpoint) as client:
        views.show_status(client.start(specs.load(spec, data, x=x, y=y, n=n, yes=yes, no=no), run), as_json)


def list_(endpoint: EndpointOption = None, as_json: JsonFlag = False) -> None:
    """List the daemon's runs."""
    with Client(endpoint) as client:
        views.show_runs(client.list(), as_json)


def status(run: RunArgument, endpoint: EndpointOption = None, as_json: JsonFlag = False) -> None:
    """Show a run's state and estimate."""
    if is_journal(run):
        from limen.controller.server.archive import onlooker

        views.show_status(onlooker(Path(run).resolve()), as_json, run)
        return
    with Client(endpoint) as client:
        views.show_status(client.status(run), as_json)


def watch(run: str, endpoint: EndpointOption = None, as_json: JsonFlag = False) -> None:
    """Follow a run until it finishes or needs you."""
    from limen.cli.watching import follow

    with Client(endpoint) as client:
        last = follow(client, run, quiet=as_json)
    views.show_status(last, as_json)
    raise typer.Exit(last.failed)


def pause(run: RunArgument, endpoint: EndpointOption = None, as_json: JsonFlag = False) -> None:
    """Pause once the trial in hand is done, and make the instrument safe."""
    with reach(run, endpoint) as (session, name):
        paused = session.pause(name)
    views.show_status(paused, as_json, run)
    raise typer.Exit(paused.unsafe)


def resume(run: str, port: PortOption = None, endpoint: EndpointOption = None, as_json: JsonFlag = False) -> None:
    """Go on with a paused run."""
    if is_journal(run):
        raise InputError(f"No daemon holds a run that is named by its journal. Go on with: limen run {run}")
    with Client(endpoint) as client:
        views.show_status(client.resume(run, port), as_json)


def stop(
    run: Annotated[str | None, typer.Argument(help="A run's name, or the path of a journal.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Stop every run that has an instrument.")] = False,
    endpoint: EndpointOption = None,
    as_json: JsonFlag = False,
) -> None:
    """End a run for good, even in the middle of a trial, and make the instrument safe."""
    if everything == (run is not None):
        raise InputError("Name one run, or give --all.")
    if run is None:
        with Client(endpoint) as client:
            stopped = client.stop_all()
        views.show_runs(stopped, as_json)
    else:
        with reach(run, endpoint) as (session, name):
            stopped = [session.stop(name)]
        views.show_status(stopped[0], as_json, run)
    raise typer.Exit(any(status.unsafe for status in stopped))


def resolve(
    run: RunArgument,
    step: StepArgument,
    outcome: Annotated[Literal["observed", "not_delivered", "lost"], typer.Argument(help="What became of it.")],
    y: Annotated[float | None, typer.Option(help="The response, if it was observed.")] = None,
    x: GivenOption = None,
    note: Annotated[str, typer.Option(help="How you know.")] = "",
    endpoint: EndpointOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what became of a step in doubt."""
    with reach(run, endpoint) as (session, name):
        views.show_status(session.resolve(name, step, outcome, y, note, operator(), x), as_json, run)


def ask(run: RunArgument, endpoint: EndpointOption = None, as_json: JsonFlag = False) -> None:
    """Show a manual run's next level."""
    with reach(run, endpoint) as (session, name):
        pending = session.ask(name)
    print_json(pending) if as_json else print(printable(views.describe_pending(pending)))


def tell(
    run: RunArgument,
    step: StepArgument,
    y: Annotated[float, typer.Argument(help="The response.", show_default=False)],
    x: GivenOption = None,
    extra: Annotated[list[str] | None, typer.Option(help="A further column; repeatable.", metavar="NAME=VALUE")] = None,
    exposure: Annotated[float | None, typer.Option(help="The counting time, if it differed.")] = None,
    endpoint: EndpointOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Record the response to a manual run's step."""
    with reach(run, endpoint) as (session, name):
        receipt = session.tell(name, step, y, x, extra_columns(extra or []), exposure)
    following = f"Next: {views.describe_pending(receipt.pending)}." if receipt.pending else "No step follows."
    print_json(receipt) if as_json else print(printable(f"Recorded trial {receipt.trials}. {following}"))


def extra_columns(pairs: list[str]) -> dict[str, Value]:
    """A value is a number only if it prints back as typed, so that a code such as 007 stays as it is."""
    import msgspec

    columns: dict[str, Value] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise InputError(f"'{pair}' is not NAME=VALUE. Write it like specimen=A12.")
        try:
            number = msgspec.json.decode(text, type=int | float)
        except msgspec.DecodeError:
            number = None
        columns[name] = number if number is not None and str(number) == text else text
    return columns
