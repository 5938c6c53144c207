"""Facts about role processes. Their counters start again with the process, as usual."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from common.runtime.telemetry.meters import Meters
from nightcrew.views.metrics.families import counter, gauge, histogram


class ProcessCollector(Collector):
    def __init__(self, by_role: Callable[[], Mapping[str, Meters]]) -> None:
        self._by_role = by_role

    def collect(self) -> Iterator[Metric]:
        processes = self._by_role()
        by = ["role", "queue"]
        queues = [
            ((role, queue), meter)
            for role, meters in processes.items()
            for queue, meter in meters.queues.items()
        ]
        yield gauge(
            "slots",
            "Jobs that the process can hold at once. 0 once it is leaving.",
            by,
            ((key, meter.slots) for key, meter in queues),
        )
        yield gauge(
            "slots_busy", "Jobs that it holds.", by, ((key, meter.busy) for key, meter in queues)
        )
        yield counter(
            "redeliveries",
            "Jobs that came to it after some process had claimed them before.",
            by,
            ((key, meter.redeliveries) for key, meter in queues),
        )

        by = ["role", "model"]
        # Each of a model's roles is played in one kind of process, so no key comes twice.
        models = {
            (role, name): meter
            for meters in processes.values()
            for role, named in meters.models.items()
            for name, meter in named.items()
        }
        yield histogram(
            "model_call_duration_seconds",
            "Time per answered model call.",
            by,
            ((key, meter.answered) for key, meter in models.items()),
        )
        yield counter(
            "model_errors",
            "Model calls that gave no reply.",
            [*by, "kind"],
            (((*key, kind), n) for key, m in models.items() for kind, n in m.errors.items()),
        )
        yield counter(
            "model_cache_hits",
            "Answered calls that read from the provider's prompt cache.",
            by,
            ((key, meter.cache_hits) for key, meter in models.items()),
        )
