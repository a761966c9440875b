"""What Prometheus is told."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from kernelgauge.checking.result import Verdict

_BUCKETS_S = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.verdicts = Counter("kernelgauge_verdicts", "Finished checks.", ["verdict"], registry=registry)
        self.turned_away = Counter("kernelgauge_turned_away", "Requests that found the queue full.", registry=registry)
        self.waiting = Gauge("kernelgauge_jobs_waiting", "Jobs in the queue.", registry=registry)
        self.running = Gauge("kernelgauge_jobs_running", "Jobs being checked.", registry=registry)
        self.seconds = Histogram(
            "kernelgauge_check_seconds", "A check's time, after the queue.", buckets=_BUCKETS_S, registry=registry
        )
        for verdict in get_args(Verdict):
            self.verdicts.labels(verdict)
