"""Facts about role processes. Their counters start again with the process, as usual."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from common.runtime.telemetry.meters import Meters
from nightcrew.views.metrics.families import Families


class ProcessCollector(Collector):
    def __init__(self, by_role: Callable[[], Mapping[str, Meters]]) -> None:
        self._by_role = by_role

    def collect(self) -> Iterator[Metric]:
        processes = self._by_role()
        queues = {
            (role, queue): q for role, m in processes.items() for queue, q in m.queues.items()
        }
        each = Families(["role", "queue"], queues)
        yield each.gauge(
            "slots",
            "Jobs that the process can hold at once. 0 once it is leaving.",
            lambda q: q.slots,
        )
        yield each.gauge("slots_busy", "Jobs that it holds.", lambda q: q.busy)
        yield each.counter(
            "redeliveries",
            "Jobs that came to it after some process had claimed them before.",
            lambda q: q.redeliveries,
        )

        # Each of a model's roles is played in one kind of process, so no key comes twice.
        models = {
            (role, name): meter
            for meters in processes.values()
            for role, named in meters.models.items()
            for name, meter in named.items()
        }
        calls = Families(["role", "model"], models)
        yield calls.histogram(
            "model_call_duration_seconds", "Time per answered model call.", lambda m: m.answered
        )
        yield calls.counter(
            "model_errors", "Model calls that gave no reply.", lambda m: m.errors, "kind"
        )
        yield calls.counter(
            "model_cache_hits",
            "Answered calls that read from the provider's prompt cache.",
            lambda m: m.cache_hits,
        )
