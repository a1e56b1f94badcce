"""Replies that were asked for and never came.

A reply that names no step can't be told from the answer to a later command. So limen remembers each one that is
owed, waits for it before it goes on, and mistrusts the next reply that looks like it.
"""

import time
from collections import defaultdict
from typing import NamedTuple

from limen.drivers.dialect import Compiled
from limen.drivers.messages import Pattern

LEAST_WATCH_S = 1.0
LATENCIES_WATCHED = 10
REMEMBERED_S = 3600.0


class _Debt(NamedTuple):
    pattern: Pattern
    asked_at: float
    awaited_until: float


# By address and for the whole process, since a run that is stopped leaves its debts to the next on that port.
_DEBTS: defaultdict[str, list[_Debt]] = defaultdict(list)


class Overdue:
    def __init__(self, address: str) -> None:
        self._debts = _DEBTS[address]

    @property
    def patterns(self) -> list[Pattern]:
        return [debt.pattern for debt in self._debts]

    def __bool__(self) -> bool:
        return bool(self._debts)

    def add(self, exchange: Compiled, asked_at: float) -> None:
        if exchange.anonymous and exchange.reply:
            self._debts.append(_Debt(exchange.reply, asked_at, time.monotonic() + exchange.late_s))

    def awaits(self, exchange: Compiled) -> bool:
        return any(debt.pattern is exchange.reply and debt.awaited_until > time.monotonic() for debt in self._debts)

    def forget_old(self) -> None:
        self._debts[:] = [debt for debt in self._debts if time.monotonic() < debt.awaited_until + REMEMBERED_S]

    @property
    def wait_s(self) -> float:
        """How much longer it is worth waiting before the next command."""
        return max((debt.awaited_until for debt in self._debts), default=0) - time.monotonic()

    def _like(self, data: bytes) -> list[_Debt]:
        return [debt for debt in self._debts if debt.pattern.regex.fullmatch(data)]

    def pay(self, data: bytes) -> bool:
        """Whether `data` is an overdue reply, which is then no longer owed."""
        like = self._like(data)
        if like:
            self._debts.remove(like[0])
        return bool(like)

    def watch_s(self, data: bytes, latency_s: float, timeout_s: float) -> float:
        """How long no second reply may follow `data` before it is believed.

        If `data` is the overdue reply, the true one follows: at once if the instrument was holding both back,
        and otherwise after about as long as the overdue one took.
        """
        like = self._like(data)
        if not like:
            return 0.0
        longest = time.monotonic() - like[0].asked_at + timeout_s
        return min(longest, max(min(timeout_s, LEAST_WATCH_S), LATENCIES_WATCHED * latency_s))

    def write_off(self, data: bytes, exchange: Compiled) -> None:
        """The instrument has answered a later command. Unless that reply was watched, it settles only its own kind."""
        for debt in self._like(data):
            if exchange.alone or debt.pattern.template == exchange.source.expect:
                self._debts.remove(debt)
