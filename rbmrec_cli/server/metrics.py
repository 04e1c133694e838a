"""What /metrics reports."""

import os

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.requests = Counter(
            "rbmrec_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "rbmrec_request_seconds",
            "The time to answer.",
            ["route"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.lists = Counter(
            "rbmrec_lists", "Lists, by what they rest on.", ["basis"], registry=registry
        )
        self.loads = Counter(
            "rbmrec_model_loads", "Tries at a new model.", ["outcome"], registry=registry
        )

    def text(self) -> bytes:
        """In Prometheus' format, summed over the workers if there are several."""
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        MultiProcessCollector(workers := CollectorRegistry())
        return generate_latest(workers)
