"""Commands and their replies on one open port: each reply goes to the command that caused it, or to none."""

import asyncio
import math
from collections.abc import Mapping, Sequence

from limen.controller.errors import DeviceError, MiscreditedError, NotDeliveredError
from limen.controller.spec.templates import Value
from limen.drivers.bench import Readings
from limen.drivers.dialect import IDENTIFIERS, Compiled, Dialect
from limen.drivers.framing import Message
from limen.drivers.messages import Pattern
from limen.drivers.overdue import Overdue
from limen.drivers.ports.base import Port

QUIET_S = 0.05  # a line that has been silent for this long is taken to have finished
INSTANT_S = 0.002  # no real serial line answers faster
COPY_S = 0.005  # allowance for the reply that follows a copy


class Channel:
    """NotDeliveredError from here means that the command in hand was surely not carried out."""

    def __init__(self, port: Port, dialect: Dialect, overdue: Overdue, *, wary: bool) -> None:
        self.port, self._dialect, self._overdue = port, dialect, overdue
        self.wary = wary  # the instrument has been heard to speak out of turn
        self._now = asyncio.get_running_loop().time
        self._last: Message | None = None
        self._latency_s = self._quiet_at = 0.0

    async def exchange(self, exchange: Compiled, known: Mapping[str, Value]) -> Readings:
        """Makes an exchange once, with every care."""
        if exchange.command:
            await self.clear()
        asked_at = self._now()
        try:
            message = await self.ask(exchange, known, exchange.timeout_s)
            if not message:
                return {}
            latency_s = self._now() - asked_at
            suspect = exchange.alone and self._may_be_a_copy(message, latency_s)
            if suspect and (second := await self._following(exchange)):
                message, latency_s = second, self._now() - asked_at
            if exchange.alone and (self._overdue or self.port.buffer):
                await self._confirm(exchange, message, latency_s)
            elif self._overdue:
                self._overdue.write_off(message.data, exchange)
        except NotDeliveredError:
            raise
        except BaseException:
            self._overdue.add(exchange, asked_at)
            raise
        if exchange.alone and self.port.streams:
            # A doubled reply takes no longer to arrive than the first did.
            self._last, self._latency_s = message, latency_s
            pause_s = QUIET_S if self.wary else min(latency_s, QUIET_S) + self.port.lag_s
            self._quiet_at = self._now() + pause_s if pause_s > INSTANT_S else 0.0
        return self._readings(message, known)

    async def ask(self, exchange: Compiled, known: Mapping[str, Value], timeout_s: float) -> Message | None:
        """Sends at once, and takes the first reply that fits."""
        sent = None
        if exchange.command:
            try:
                sent = exchange.command.spell(known)
            except ValueError as error:
                raise NotDeliveredError(f"Nothing was sent to {self.port.address}: {error}.") from None
            await self.port.write(self._dialect.commands.wrap(sent), timeout_s)
        deadline = self._now() + timeout_s
        if self._dialect.table.echo and sent is not None:
            await self._skip_echo(exchange, sent, deadline)
        if not exchange.reply:
            return None
        while message := await self._next(exchange.patterns, deadline):
            if self._answers(exchange, message, known):
                return message
        raise self._failure(exchange, f"gave no reply like {exchange.reply.template!r} in {timeout_s:g} s")

    async def _skip_echo(self, exchange: Compiled, sent: bytes, deadline: float) -> None:
        echo = sent if self._dialect.table.line_end else self._dialect.commands.wrap(sent)
        while echo not in self.port.buffer:
            if not await self.port.wait(deadline):
                raise self._failure(exchange, "did not echo the command")
        del self.port.buffer[: self.port.buffer.index(echo) + len(echo)]

    async def _next(self, patterns: Sequence[Pattern], deadline: float) -> Message | None:
        buffer = self.port.buffer
        while not (buffer and (message := self._take(patterns))):
            if not await self.port.wait(deadline):
                return None
        return message

    def _take(self, patterns: Sequence[Pattern]) -> Message | None:
        message = self._dialect.replies.take(self.port.buffer, patterns)
        if not message and self._dialect.table.framed:  # a device that didn't understand may send no checksum
            for error in self._dialect.errors:
                if match := error.regex.match(bytes(self.port.buffer)):
                    del self.port.buffer[: match.end()]
                    return Message(match[0], error, {})
        return message

    def _answers(self, exchange: Compiled, message: Message, known: Mapping[str, Value]) -> bool:
        """False for a message that is no concern of this exchange."""
        for name in IDENTIFIERS.intersection(message.values):
            if name in known and not _same(message.values[name], known[name]):
                return False
        if message.pattern is exchange.reply:
            return True
        if message.pattern in self._dialect.refusals and not self._overdue:
            raise NotDeliveredError(str(self._failure(exchange, "refused")))
        if message.pattern:
            raise self._failure(exchange, "restarted" if message.pattern is self._dialect.banner else "gave an error")
        assert exchange.reply
        prefix = exchange.reply.prefix
        if not self._overdue.pay(message.data) and prefix.endswith(b" ") and message.data.startswith(prefix):
            raise self._failure(exchange, f"gave a reply that doesn't fit {exchange.reply.template!r}")
        return False

    def _may_be_a_copy(self, message: Message, latency_s: float) -> bool:
        """The last reply again, and much sooner or later than that one came."""
        usual_s = self._latency_s
        odd = abs(latency_s - usual_s) > max(INSTANT_S / 2, min(latency_s, usual_s) / 2)
        return odd and self._last is not None and message.data == self._last.data and not self._overdue

    async def _following(self, exchange: Compiled) -> Message | None:
        """A second reply is right either way: it is the true one, or else a copy of the true one."""
        deadline = self._now() + min(2 * self._latency_s + COPY_S, exchange.timeout_s)
        while message := await self._next(exchange.patterns, deadline):
            if self._answers(exchange, message, {}):
                self.wary = True
                return message
        return None

    async def _confirm(self, exchange: Compiled, message: Message, latency_s: float) -> None:
        """Fails if a rival for the reply is already here, or follows one that may be overdue."""
        watch_s = self._overdue.watch_s(message.data, latency_s, exchange.timeout_s)
        deadline = self._now() + watch_s
        while watch_s and await self.port.wait(deadline):
            pass
        self._overdue.write_off(message.data, exchange)
        rest = self.port.buffer.copy()
        while other := self._dialect.replies.take(rest, exchange.patterns):
            if other.pattern is message.pattern and (watch_s or other.data != message.data):
                self.wary = True
                raise self._failure(exchange, "gave two replies to one command")

    def _readings(self, message: Message, known: Mapping[str, Value]) -> Readings:
        readings = {}
        for name, value in message.values.items():
            if name not in known:
                readings[name] = value
            elif not _same(value, known[name]):
                raise DeviceError(
                    f"{self.port.address} read back {{{name}}} as {value}, not {known[name]}. "
                    "Check the instrument's range, and stimulus.resolution."
                )
        return readings

    async def clear(self) -> None:
        """Empties the line, so that the next reply is the answer to the next command."""
        self.port.poll()
        self.port.check()
        if not self.port.buffer and (not self._quiet_at or self._now() >= self._quiet_at):
            return
        try:
            await self._sift(self._quiet_at)
            give_up_at = self._now() + self._dialect.table.timeout_s
            while (partial := bytes(self.port.buffer)).strip() and self._now() < give_up_at:
                await self.port.wait(self._now() + QUIET_S)
                if self.port.buffer == partial:
                    break
                await self._sift(0.0)
        except MiscreditedError:
            raise
        except DeviceError as error:
            raise NotDeliveredError(str(error)) from None
        self.port.buffer.clear()

    async def _sift(self, deadline: float) -> None:
        last, banner = self._last, self._dialect.banner
        patterns = [*filter(None, [banner, last and last.pattern]), *self._overdue.patterns]
        while stray := await self._next(patterns, deadline):
            if banner and stray.pattern is banner:
                raise DeviceError(f"{self.port.address} restarted, and lost its set-up. Check its power.")
            if last and stray.pattern is last.pattern and not self._overdue.pay(stray.data):
                self.wary = True
                if stray.data != last.data:
                    raise MiscreditedError(
                        f"{self.port.address} followed its reply {last.data!r} with {stray.data!r}, unasked, "
                        "so the last trial is void. Check the instrument, and the trials before that one."
                    )

    def discard(self) -> None:
        """Empties the buffer with no wait and no complaint."""
        self.port.poll()
        while message := self._take(self._overdue.patterns):
            self._overdue.pay(message.data)
        self.port.buffer.clear()

    async def await_overdue(self) -> None:
        self._overdue.forget_old()
        while (wait_s := self._overdue.wait_s) > 0:
            if message := await self._next(self._overdue.patterns, self._now() + wait_s):
                self._overdue.pay(message.data)
                self._quiet_at = self._now() + QUIET_S * self.port.streams

    async def await_boot(self, boot_s: float) -> None:
        """Waits for the banner, or for the whole time if there is none."""
        banner, deadline = self._dialect.banner, self._now() + boot_s
        while message := await self._next([*filter(None, [banner]), *self._overdue.patterns], deadline):
            if banner and message.pattern is banner:
                return
            self._overdue.pay(message.data)

    def _failure(self, exchange: Compiled, what: str) -> DeviceError:
        asked = "" if exchange.source.send is None else f" after {exchange.source.send!r}"
        heard = repr(self.port.heard)[1:] if self.port.heard else "nothing"
        return DeviceError(
            f"{self.port.address} {what}{asked}. It sent {heard}. "
            "Check the instrument; `limen probe SPEC` shows the bytes going each way."
        )


def _same(read: Value, known: Value) -> bool:
    if isinstance(read, str) or isinstance(known, str):
        return read == str(known)
    return math.isclose(read, known, rel_tol=1e-12)
