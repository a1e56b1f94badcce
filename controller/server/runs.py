"""The runs of one folder. It answers every request, whether from a socket or from `limen run`."""

import asyncio
import re
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
import structlog

from limen.controller import rpc
from limen.controller.errors import (
    BusyError,
    DamagedJournalError,
    InputError,
    LimenError,
    RunExistsError,
    UnknownRunError,
)
from limen.controller.history import fold
from limen.controller.journal import SUFFIX, Reader, lines_after
from limen.controller.machine.header import digest, header
from limen.controller.runner import Bench, Recorder, Run
from limen.controller.runner.link import Link
from limen.controller.server import archive
from limen.controller.server.instruments import Instruments
from limen.controller.spec.device import Driven
from limen.controller.status import Status

MAX_OPEN_RUNS = 500

T = TypeVar("T")

log = structlog.get_logger()


class Runs:
    def __init__(self, folder: Path, bench: Bench, instruments: Instruments) -> None:
        self._folder, self._bench, self._instruments = folder, bench, instruments
        self._open: dict[str, Run] = {}
        self._users: Counter[str] = Counter()
        self._opening = asyncio.Lock()
        self._unavailable: dict[str, LimenError] = {}
        self._closing = False

    async def recover(self) -> None:
        """Opens every unfinished run. One that can't be opened keeps no other from being served."""
        for path in sorted(self._folder.glob(f"*{SUFFIX}")):
            if archive.glance(path) is None:
                try:
                    await self._load(path.stem, may_resume=True)
                except LimenError as error:
                    log.error("run unavailable", run=path.stem, cause=str(error))
        damaged = [name for name, error in self._unavailable.items() if isinstance(error, DamagedJournalError)]
        await asyncio.gather(*map(self._make_safe, damaged))

    async def _make_safe(self, name: str) -> None:
        """A run whose journal is damaged may have been driving. Its header says how to reach the instrument."""
        try:
            state = fold(Reader(self._path(name), records=1))
            if state.device:
                link = Link(self._bench.make_device(state.spec), 0.0)
                self._bench.claim(link.device, name)
                link.safe = False
                await link.rest()
        except LimenError as error:
            log.error("not made safe", run=name, cause=str(error))
        finally:
            self._bench.release(name)

    async def call(self, request: rpc.Request[T]) -> T:
        if self._closing:
            raise BusyError("limen is shutting down. Try again once it has restarted.")
        match request:
            case rpc.RunRequest():
                result = await self._about_one(request)
            case rpc.Start():
                result = await self._start(request)
            case rpc.StopAll():
                driven = [run for run in self._open.values() if run.state.device and not run.recorder.failure]
                result = await asyncio.gather(*(self._about_one(rpc.Stop(run.name)) for run in driven))
            case _:
                result = await self._list()
        return cast(T, result)

    async def close(self) -> None:
        self._closing = True
        await self.interrupt()
        await asyncio.gather(*(run.recorder.close() for run in self._open.values()))
        self._bench.disk.close()

    async def interrupt(self) -> None:
        """Returns once no run is driving, and every instrument has been made safe."""
        async with self._opening:
            await asyncio.gather(*(run.interrupt() for run in self._open.values()))

    async def _about_one(self, request: rpc.RunRequest[Any]) -> Any:
        name = request.run
        run = self._open.get(name)
        if isinstance(request, rpc.Events):
            count = min(rpc.MAX_RECORDS, run.recorder.journal.durable_seq - request.after) if run else rpc.MAX_RECORDS
            return list(
                map(msgspec.Raw, await asyncio.to_thread(lines_after, self._existing(name), request.after, count))
            )
        if run is None and isinstance(request, rpc.GetStatus):
            sealed = await asyncio.to_thread(archive.verified, self._existing(name))
            if sealed:
                return sealed
        self._users[name] += 1
        try:
            run = run or await self._load(name, may_resume=False)
            if isinstance(request, rpc.Resume):
                self._instruments.check(run.state.spec_on(request.port))
            return await run.handle(request)
        finally:
            self._users[name] -= 1
            self._let_go(name)

    def _let_go(self, name: str) -> None:
        if self._users[name]:
            return
        del self._users[name]
        if (run := self._open.get(name)) and run.is_over:
            run.recorder.journal.close()
            del self._open[name]

    async def _start(self, request: rpc.Start) -> Status:
        name = rpc.new_run_id() if request.run is None else request.run
        path = self._path(name)
        async with self._opening:
            if name not in self._open and not _has_begun(path):
                await self._create(name, path, request.spec)
        if getattr(next(iter(Reader(path))).data, "spec_digest", None) != digest(request.spec):
            await asyncio.to_thread(self._instruments.admit, request.spec)  # a bad spec is the nearer cause
            raise RunExistsError(f"A run named '{name}' exists, with another spec. Choose another name.")
        return cast(Status, await self._about_one(rpc.GetStatus(name)))

    async def _create(self, name: str, path: Path, given: dict[str, Any]) -> None:
        """A large spec takes a while to check, so that is done on a thread."""
        if len(self._open) >= MAX_OPEN_RUNS:
            raise BusyError(f"{MAX_OPEN_RUNS} runs are unfinished, which is the limit. Stop some.")
        spec = await asyncio.to_thread(self._instruments.admit, given)
        first = await asyncio.to_thread(header, name, spec, digest(given))
        if isinstance(spec.device, Driven):
            self._bench.claim(self._bench.make_device(spec), name)
        try:
            recorder = await asyncio.to_thread(Recorder.create, path, first, self._bench.disk)
        except LimenError:
            self._bench.release(name)
            raise
        log.info("started", run=name, journal=str(path))
        await self._adopt(recorder).begin()

    async def _load(self, name: str, *, may_resume: bool) -> Run:
        path = self._existing(name)
        async with self._opening:
            if name in self._open:
                return self._open[name]
            try:
                recorder = await asyncio.to_thread(Recorder.open, path, self._bench.disk)
            except LimenError as error:
                self._unavailable[name] = error
                raise type(error)(f"The run '{name}' can't be opened: {error}") from None
            run = self._adopt(recorder)
            await run.recover(may_resume=may_resume and self._is_allowed(run))
            return run

    def _is_allowed(self, run: Run) -> bool:
        try:
            self._instruments.check(run.state.spec)
        except InputError:
            return False
        return True

    def _adopt(self, recorder: Recorder) -> Run:
        name = recorder.state.header.run
        self._unavailable.pop(name, None)
        self._open[name] = run = Run(recorder, self._bench, on_idle=lambda: self._let_go(name))
        return run

    async def _list(self) -> list[Status]:
        """Oldest change first."""
        found = []
        for path, sealed in await asyncio.to_thread(self._survey):
            if run := self._open.get(path.stem):
                found.append(await run.recorder.status())
                await asyncio.sleep(0)  # many estimates in a row would hold up a stop
            elif path.stem in self._unavailable and not sealed:
                found.append(archive.unavailable(path, self._unavailable[path.stem]))
            elif status := sealed or archive.glance(path):
                found.append(status)
        return found

    def _survey(self) -> list[tuple[Path, Status | None]]:
        paths = sorted(self._folder.glob(f"*{SUFFIX}"), key=lambda path: path.lstat().st_mtime_ns)
        return [(path, archive.glance(path)) for path in paths]

    def _path(self, name: str) -> Path:
        if not re.match(rpc.RUN_ID_PATTERN, name):
            raise InputError(
                f"'{name:.120}' can't name a run. Use up to 100 letters, digits, '.', '_' and '-', "
                "starting with a letter or a digit."
            )
        return self._folder / f"{name}{SUFFIX}"

    def _existing(self, name: str) -> Path:
        path = self._path(name)
        if not path.is_file():
            raise UnknownRunError(f"There is no run '{name}'. `limen list` shows the runs.")
        return path


def _has_begun(path: Path) -> bool:
    """Whether the file holds a whole header. One that a crash tore is set aside: nobody was told of that run."""
    if not path.exists():
        return False
    if next(iter(Reader(path)), None) is None:
        path.replace(path.with_name(path.name + ".torn"))
    return path.exists()
