"""The [device] table: one type for each driver."""

from typing import Annotated, Literal

from msgspec import Meta

from limen.controller.spec.tables import Count, Duration, Table


class Precision(Table, frozen=True, kw_only=True):
    """How much of a level survives the wire's number format. None means all of it."""

    decimals: int | None = None
    digits: int | None = None  # significant


class Manual(Table, frozen=True, kw_only=True, tag_field="driver", tag="manual"):
    """A script or a person gives each stimulus."""

    def precision(self) -> Precision:
        return Precision()


class Driven(Table, frozen=True, kw_only=True, tag_field="driver"):
    """The keys that every instrument has."""

    timeout_s: Annotated[float, Meta(gt=0, le=1e9)] = 2.0
    gap_s: Duration = 0.0
    jitter_s: Duration = 0.0
    on_doubt: Literal["pause", "skip"] = "pause"
    max_failures: Count = 3  # steps in a row that give no response, after which the run pauses
    auto_resume: bool = False
    repeat_safe: bool = False

    def precision(self) -> Precision:
        return Precision()

    def track_values(self) -> set[str]:
        """The names that every track must give in its `values`."""
        return set()


class Simulated(Driven, frozen=True, kw_only=True, tag="simulated"):
    """An instrument inside the daemon, with the true curve of [simulation]."""


AnyDevice = Manual | Simulated
