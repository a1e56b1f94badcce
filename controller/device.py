"""What a plug-in driver is given, what it returns, and the methods that it must have."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct


class Order(Struct, frozen=True, kw_only=True):
    """One attempt at a stimulus."""

    run: str
    step: int
    x: float  # within the limits, and unchanged by the wire's number format
    track: str = ""
    values: Mapping[str, float | int | str] = {}  # the track's own
    token: str = ""  # eight hex digits that tell this run from any other, even one of the same name
    boot: str | None = None  # repeat-safe instruments: their boot id when the intent was journalled


class Reading(Struct, frozen=True, kw_only=True):
    """What came back from a stimulus that was given."""

    y: float  # the runner checks it against the target; an impossible one leaves the step in doubt
    x: float | None = None  # if the instrument applied another level
    exposure: float | None = None
    extra: dict[str, float | int | str] = {}  # raw readings, for the journal
    rejected: str | None = None  # the spec's condition that voids this trial


class Device(Protocol):
    """A plug-in. It is built and called on one thread of its own, with a deadline, and it may block or raise.

    After a failure or a cancellation limen calls `make_safe` and `close` before it opens again.
    """

    @property
    def claims(self) -> frozenset[str]:
        """Canonical names of the ports it needs. No two runs may share one."""

    @property
    def boot(self) -> str | None:
        """A repeat-safe instrument's boot id, known once open."""

    @property
    def prepares(self) -> bool:
        """Whether `prepare` talks to the instrument. If not, a step needs only one sync."""

    @property
    def keeps_final_level(self) -> bool:
        """Whether `make_safe` has a use for `final`."""

    async def open(self, *, set_up: bool = True) -> None:
        """Connects, waits for the instrument and sets it up, which can't fire. `make_safe` needs no set-up."""

    async def prepare(self, order: Order) -> None:
        """Does what comes before the firing exchange."""

    async def fire(self, order: Order) -> Reading:
        """Gives the stimulus once. NotDeliveredError says that it surely did not; any other error leaves doubt."""

    async def make_safe(self, *, final: Mapping[str, Order] | None = None) -> None:
        """Sends the safe state. When a run ends with answers, `final` holds each track's threshold as a level."""

    async def close(self) -> None:
        """It may be called twice, or unopened."""
