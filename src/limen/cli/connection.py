"""Reaches a run: through the daemon by its name, or in this process by its journal's path."""

import contextlib
import getpass
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from limen.controller.client.blocking import Client, Session
from limen.controller.errors import InputError

if TYPE_CHECKING:
    from limen.controller.server.embedded import Embedded

RunArgument = Annotated[str, typer.Argument(help="A run's name, or the path of a journal that no daemon holds.")]
PortOption = Annotated[str | None, typer.Option(help="The serial port's new name, if replugging changed it.")]
InstrumentsOption = Annotated[
    Path | None, typer.Option(help="A file of named instruments, whose limits specs can only narrow.")
]


def is_journal(name: str) -> bool:
    if name.endswith(".jsonl") and not Path(name).is_file():
        raise InputError(f"There is no journal {name}. Check the path.")
    return name.endswith(".jsonl")


def operator() -> str:
    return getpass.getuser()


def in_process(folder: Path, instruments: Path | None = None) -> contextlib.AbstractContextManager["Embedded"]:
    from limen.controller.server.embedded import embedded
    from limen.controller.server.instruments import Instruments
    from limen.simulators import make_device

    return embedded(folder.resolve(), make_device, Instruments(instruments))


@contextlib.contextmanager
def reach(run: str, endpoint: str | None) -> Iterator[tuple[Session, str]]:
    """Yields a session and the run's name in it."""
    if is_journal(run):
        with in_process(Path(run).parent) as session:
            yield session, Path(run).stem
    else:
        with Client(endpoint) as client:
            yield client, run
