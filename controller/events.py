"""The facts that a journal records. These names and fields are the journal's format."""

from typing import Any

from msgspec import Struct

from limen.controller.results import Guarantee
from limen.controller.status import Status, Value

FORMAT = 1


class Event(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Started(Event, frozen=True):
    format: int
    run: str
    spec: dict[str, Any]  # every default, constant and seed filled in
    spec_digest: str  # of the spec as it was given
    rule_versions: dict[str, int]  # by track
    guarantees: dict[str, Guarantee]
    versions: dict[str, str]


class Intent(Event, frozen=True):
    """On disk before the stimulus is sent or shown."""

    step: int
    x: float
    advised: float | None = None  # by the rule, before limits and rounding; a catch trial has none
    track: str = ""
    boot: str | None = None


class Observed(Event, frozen=True):
    step: int
    x: float  # as applied
    y: float
    exposure: float | None = None
    extra: dict[str, Value] = {}
    by: str = ""  # who resolved a doubt this way
    note: str = ""


class NotDelivered(Event, frozen=True):
    step: int
    note: str = ""
    by: str = ""


class Lost(Event, frozen=True):
    """The stimulus may have been given, and its response will never be known."""

    step: int
    note: str = ""
    by: str = ""


class Voided(Event, frozen=True):
    """The pending step, or a past trial, is kept out of the fit."""

    step: int
    note: str
    by: str = ""
    extra: dict[str, Value] = {}


class Doubted(Event, frozen=True):
    step: int
    note: str


class Amended(Event, frozen=True):
    step: int
    x: float
    y: float
    note: str
    by: str


class Overridden(Event, frozen=True):
    """The track's next level is x, whatever the rule advises."""

    x: float
    note: str
    by: str
    track: str = ""


class Noted(Event, frozen=True):
    note: str
    by: str = ""
    step: int | None = None


class Paused(Event, frozen=True):
    reason: str


class Halting(Event, frozen=True):
    """A pause or a stop was acknowledged before it could take effect. No restart may undo it."""


class Interrupted(Event, frozen=True):
    """The process ended while it was driving. After a crash, the next one writes this."""

    crash: bool


class NotMadeSafe(Event, frozen=True):
    """The safe state could not be sent to the instrument of a run that was not driving."""

    note: str


class Resumed(Event, frozen=True):
    port: str | None = None  # the serial port's new name


class Repaired(Event, frozen=True):
    """An unterminated last line was moved to the file `kept_in`, beside the journal."""

    length: int
    kept_in: str


class Ended(Event, frozen=True):
    """A track needs no more trials."""

    reason: str
    track: str = ""


class Finished(Event, frozen=True):
    """The seal. Only a correction may follow it, and then another seal."""

    status: Status  # without `journal` and `head`
    estimator: int


EVENT_TYPES: dict[str, type[Event]] = {
    "started": Started,
    "intent": Intent,
    "observed": Observed,
    "not_delivered": NotDelivered,
    "lost": Lost,
    "voided": Voided,
    "doubted": Doubted,
    "amended": Amended,
    "overridden": Overridden,
    "noted": Noted,
    "paused": Paused,
    "halting": Halting,
    "interrupted": Interrupted,
    "not_made_safe": NotMadeSafe,
    "resumed": Resumed,
    "repaired": Repaired,
    "ended": Ended,
    "finished": Finished,
}
