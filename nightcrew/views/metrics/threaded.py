"""Serves one run's metrics from a thread, for a program that has no event loop to spare."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server

from common.base.errors import NightcrewError
from common.domain.state.state import State
from nightcrew.views.metrics.runs import RunCollector


@contextmanager
def serving_metrics(port: int, current: Callable[[], State | None]) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(RunCollector(current))
    try:
        server, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise NightcrewError(
            f"Cannot serve metrics on port {port}: {error.strerror}. Choose another --metrics-port."
        ) from error
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
