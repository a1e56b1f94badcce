"""What a search says about its threshold. Plain values, which a client decodes without NumPy."""

import math
from typing import Literal

from msgspec import Struct

EstimateStatus = Literal["ok", "too_few_trials", "out_of_range", "no_slope", "no_overlap", "failed"]


def level(x: float | None, unit: str = "") -> str:
    """A level as the terminal and the pages write it."""
    return "" if x is None else f"{x:.10g} {unit}".rstrip()


def _rounded(x: float, scale: float) -> str:
    """To about a hundredth of `scale`."""
    decimals = 1 - math.floor(math.log10(scale / 3))
    return f"{x:.{max(decimals, 0)}f}" if -6 <= decimals <= 9 else f"{round(x, decimals):.15g}"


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

    def describe(self, unit: str = "") -> str:
        """The answer as a person would write it, with no more digits than the interval earns."""
        if self.value is None:
            return f"no answer ({self.status.replace('_', ' ')})"
        if self.low is None or self.high is None or self.high <= self.low:
            return f"{self.value:.6g} {unit}".rstrip()
        width, by_ratios = self.high - self.low, self.high > 10 * self.low > 0
        value, low, high = (
            _rounded(x, min(width, 3 * x) if by_ratios else width) for x in (self.value, self.low, self.high)
        )
        return f"{value} {unit}".rstrip() + f" (95% interval {low} to {high})"


class Guarantee(Struct, frozen=True):
    """The result that says a rule converges, and what that result assumes of the instrument."""

    theorem: Literal["Theorem 1", "Theorem 2", "Robbins-Monro", "none"]
    reason: str
    assumes: list[str] = []
