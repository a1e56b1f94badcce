"""What a search says about its threshold. Plain values, which a client decodes without NumPy."""

from typing import Literal

from msgspec import Struct

EstimateStatus = Literal["ok", "too_few_trials", "out_of_range", "no_slope", "no_overlap"]


class Estimate(Struct, frozen=True, kw_only=True):
    """A threshold with its 95% interval, or the reason why there is none. Numbers are finite or None."""

    status: EstimateStatus
    value: float | None = None
    low: float | None = None
    high: float | None = None
    method: str = ""
    message: str = ""  # with no answer: why, and what to change
    warnings: list[str] = []  # each is "topic: a sentence"
    customary: dict[str, float] = {}  # what the design's own tradition would report, by name


class Guarantee(Struct, frozen=True):
    """The result that says a rule converges, and what that result assumes of the instrument."""

    theorem: Literal["Theorem 1", "Theorem 2", "Robbins-Monro", "none"]
    reason: str
    assumes: list[str] = []
