"""Who scrapes a local run, and so how long its last values are worth keeping up."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

# Prometheus scrapes once a minute unless it is told otherwise, and most tell it 15 s.
LONGEST_SECONDS, ASSUMED_INTERVAL = 65.0, 15.0
# Whatever else asks more than once may be a person, who would not expect to be waited for.
LONGEST_FOR_OTHERS = 3.0
_SCRAPERS_HEADER = "x-prometheus-scrape-timeout-seconds"


class ScrapeTracker:
    def __init__(self) -> None:
        self._visits: dict[bool, deque[float]] = {True: deque(maxlen=5), False: deque(maxlen=5)}
        self._came = {True: asyncio.Event(), False: asyncio.Event()}

    def note(self, headers: Mapping[str, str]) -> None:
        scraper = _SCRAPERS_HEADER in headers
        self._visits[scraper].append(time.monotonic())
        self._came[scraper].set()

    def patience(self) -> float:
        """Seconds until the next scrape is overdue. 0 if none is to be expected."""
        return self._patience(True) or self._patience(False)

    async def next_scrape(self) -> None:
        # A person's look at the page is no reason to leave before Prometheus has had its own.
        came = self._came[bool(self._patience(True))]
        came.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(self.patience()):
                await came.wait()

    def _patience(self, scraper: bool) -> float:
        visits = self._visits[scraper]
        if len(visits) < (1 if scraper else 2):
            return 0.0
        interval = max((b - a for a, b in pairwise(visits)), default=ASSUMED_INTERVAL)
        left = visits[-1] + 1.25 * interval + 1 - time.monotonic()
        return max(0.0, min(left, LONGEST_SECONDS if scraper else LONGEST_FOR_OTHERS))
