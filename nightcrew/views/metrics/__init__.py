"""Prometheus metrics. Import this only once a port is given: the client library is slow to load.

To export more, write a `Collector`, and pass it to `exposition.route` beside the others.
"""
