"""The one address of a local run, for the run's own metrics and those of its processes."""

from contextlib import AbstractAsyncContextManager
from functools import partial

from common.runtime.telemetry.metrics_cache import MetricsCache
from nightcrew.host import endpoints, screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_roles import meter_files
from nightcrew.host.signals import until_signal
from nightcrew.views.metrics import exposition
from nightcrew.views.metrics.processes import ProcessCollector
from nightcrew.views.metrics.runs import FleetCollector, RunCollector
from nightcrew.views.metrics.scrape_tracker import ScrapeTracker


class LocalMetrics:
    def __init__(self, folder: RunFolder, many: MetricsCache | None = None) -> None:
        """The `many` runs of a campaign each have a label, as on a fleet."""
        self._folder, self._scrapers, self.run = folder, ScrapeTracker(), RunCollector()
        self._runs = FleetCollector(many) if many else self.run

    def serving(self, port: int) -> AbstractAsyncContextManager[None]:
        meter_files.clear(self._folder)
        page = exposition.route(
            self._runs, ProcessCollector(partial(meter_files.read, self._folder))
        )
        routes, fix = {"/metrics": page, "/": page}, "Choose another --metrics-port."
        return endpoints.serving("127.0.0.1", port, routes, fix, self._scrapers.note)

    async def await_last_scrape(self) -> None:
        if (seconds := self._scrapers.patience()) > 3:
            screen.say(f"Waiting up to {seconds:.0f} s for a last scrape. Ctrl-C skips it.")
        if seconds:
            await until_signal(self._scrapers.next_scrape())
