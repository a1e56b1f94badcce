"""The dashboard's pages, drawn from what the daemon says now."""

import functools
import threading
from typing import Any

from limen.controller.client.blocking import Client
from limen.controller.dashboard.mirror import Mirror
from limen.controller.errors import DamagedJournalError, SpecError
from limen.controller.report.listing import Listing
from limen.controller.report.templating import environment
from limen.controller.report.tracks import interval_bars, track_views
from limen.controller.status import Status

MAX_MIRRORS = 16
MAX_FINISHED = 200
RECENT = 8


class _Drawing:
    """A run's page, drawn again only when its status changes."""

    def __init__(self, client: Client, run: str) -> None:
        self.mirror, self.lock = Mirror(client, run), threading.Lock()
        self.status: Status | None = None
        self.page = ""


class Pages:
    def __init__(self, client: Client, root: str, operator: str) -> None:
        self._client = client
        self._templates = environment("limen.controller.dashboard")
        self._templates.globals |= {"root": root, "operator": operator}
        self._drawing = functools.lru_cache(MAX_MIRRORS)(functools.partial(_Drawing, client))

    def runs(self) -> str:
        """Unfinished runs go by name, so that they hold still under the pointer."""
        runs = self._client.list()
        unfinished = sorted((run for run in runs if run.state != "finished"), key=lambda run: run.run)
        finished = [run for run in reversed(runs) if run.state == "finished"]
        return self.render("runs.html", runs=unfinished + finished[:MAX_FINISHED], older=len(finished[MAX_FINISHED:]))

    def run(self, name: str) -> str:
        status = self._client.status(name)
        drawing = self._drawing(name)
        with drawing.lock:
            if drawing.status != status:
                drawing.page = self.render("run.html", status=status, **_contents(drawing.mirror, status))
                drawing.status = status
            return drawing.page

    def render(self, template: str, **context: Any) -> str:
        return self._templates.get_template(template).render(context)


def _contents(mirror: Mirror, status: Status) -> dict[str, Any]:
    try:
        ledger = mirror.caught_up()
        views, bars = track_views(ledger, status), interval_bars(ledger, status)
    except (DamagedJournalError, SpecError) as error:  # such as a rule that only the daemon has; the controls must work
        return {"state": None, "views": [], "bars": {}, "undrawn": str(error)}
    return {
        "state": ledger.state,
        "views": views,
        "bars": bars,
        "rows": Listing(ledger.rows[-RECENT:][::-1]),
        "incidents": Listing(ledger.incidents[-RECENT:][::-1]),
    }
