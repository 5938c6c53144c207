"""Prometheus metrics. Import this only once a port is given: the client library is slow to load.

To export more, write a `Collector`, and pass it to `exposition.route` beside the others.
"""

from nightcrew.views.metrics.runs import RunCollector
from nightcrew.views.metrics.threaded import serving_metrics

__all__ = ["RunCollector", "serving_metrics"]
