"""A local copy of a run, kept up with the records that the daemon sends."""

import msgspec

from limen.controller import rpc
from limen.controller.client.blocking import Client
from limen.controller.errors import DamagedJournalError
from limen.controller.history import Ledger
from limen.controller.journal import Record
from limen.controller.journal.records import UNDECODABLE, decode


class Mirror:
    def __init__(self, client: Client, run: str) -> None:
        self._client, self._run = client, run
        self._held: tuple[Ledger, Record] | None = None  # with its last record

    def caught_up(self) -> Ledger:
        while True:
            # Each batch overlaps the last by a record, in case another journal has taken the name.
            records = self._after(self._held[1].seq - 1 if self._held else 0)
            held, self._held = self._held, None
            if held is None:
                ledger = Ledger(records)
            elif records[:1] == [held[1]]:
                ledger = held[0]
                ledger.extend(records[1:])
            else:
                continue
            self._held = ledger, records[-1]
            if len(records) < rpc.MAX_RECORDS:
                return ledger

    def _after(self, seq: int) -> list[Record]:
        try:
            return [decode(msgspec.json.encode(record)) for record in self._client.events(self._run, seq)]
        except UNDECODABLE as error:
            raise DamagedJournalError(f"this limen can't read its records ({error}). Upgrade it.") from None
