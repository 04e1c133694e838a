"""What /metrics reports."""

import os
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """Each is a function from its labels to its series, cached since `labels` is slow."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        counter = partial(Counter, registry=registry)
        histogram = partial(Histogram, registry=registry, buckets=_SECONDS)
        requests = counter("rbmrec_requests", "Requests answered.", ["route", "status"])
        seconds = histogram("rbmrec_request_seconds", "The time to answer.", ["route"])
        lists = counter("rbmrec_lists", "Lists, by what they rest on.", ["basis"])
        loads = counter("rbmrec_model_loads", "Tries at a new model.", ["outcome"])
        self.requests, self.seconds = cache(requests.labels), cache(seconds.labels)
        self.lists, self.loads = cache(lists.labels), cache(loads.labels)

    def text(self) -> bytes:
        """In Prometheus' format, summed over the workers if there are several."""
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        MultiProcessCollector(workers := CollectorRegistry())
        return generate_latest(workers)
