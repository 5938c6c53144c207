"""The journal that the runs of a campaign share."""

import msgspec

from common.bus.connection import Bus
from common.bus.journal import Journal
from common.domain.state.campaign import Shared, SharedRecord

_decoder = msgspec.json.Decoder(SharedRecord)


class SharedJournal:
    def __init__(self, bus: Bus, campaign: str) -> None:
        self._bus, self._journal = bus, Journal(bus, campaign, "shared")
        self._start_over()

    def _start_over(self) -> None:
        self.shared, self._position, self._reconnection = Shared(), 0, self._bus.reconnection

    async def catch_up(self) -> None:
        # The server may have come back without the last records.
        if self._reconnection.is_set():
            self._start_over()
        self._position, records = await self._journal.read(self._position)
        for record in records:
            self.shared.apply(_decoder.decode(record))

    async def append(self, record: SharedRecord) -> None:
        """Raises `Overtaken` if there is a record that has not been read."""
        self._position = await self._journal.append(msgspec.json.encode(record), self._position)
        self.shared.apply(record)
