"""The daemon's life: lock, recover, serve, and leave every instrument safe."""

import asyncio
import gc
from collections.abc import Callable
from pathlib import Path

import structlog
import zmq

from limen.controller import system
from limen.controller.device import DeviceFactory
from limen.controller.runner import Bench
from limen.controller.server import systemd
from limen.controller.server.control import Switchboard, bound, sole_owner
from limen.controller.server.instruments import Instruments
from limen.controller.server.runs import Runs

log = structlog.get_logger()


async def serve(
    folder: Path, endpoint: str, make_device: DeviceFactory, instruments: Instruments, ready: Callable[[str], None]
) -> None:
    """Until a termination signal. `ready` is given the endpoint that was bound."""
    gc.freeze()  # or each full collection walks all of NumPy and SciPy, and holds up a stop
    ending = asyncio.Event()
    system.on_termination(ending.set, asyncio.get_running_loop())
    with sole_owner(folder / "daemon.lock", f"the folder {folder}"), bound(endpoint) as socket:
        runs = Runs(folder, Bench(make_device), instruments)
        await runs.recover()
        switchboard = Switchboard(socket, runs.call)
        watchdog = asyncio.create_task(systemd.feed_watchdog())
        endpoint = socket.get_string(zmq.LAST_ENDPOINT)
        log.info("ready", endpoint=endpoint, state_dir=str(folder), next="limen start SPEC")
        systemd.notify("READY=1")
        ready(endpoint)
        try:
            await ending.wait()
        finally:
            systemd.notify("STOPPING=1")
            switchboard.stop_listening()
            await runs.close()
            await switchboard.drain()
            watchdog.cancel()
        log.info("stopped")
