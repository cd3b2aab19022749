"""What one replica tells Prometheus."""

import prometheus_client as prometheus
from prometheus_client import Counter, Gauge


class Metrics:
    def __init__(self) -> None:
        self._registry = prometheus.CollectorRegistry()
        own = {"namespace": "tpgn_captcha", "registry": self._registry}

        def counter(name: str, meaning: str, label: str, *values: str) -> Counter:
            made = Counter(name, meaning, [label], **own)  # type: ignore[arg-type]
            for value in values:
                made.labels(value)
            return made

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(name, meaning, **own)  # type: ignore[arg-type]

        self.attempts = counter("attempts", "Attempts.", "outcome", "issued", "passed", "failed")
        self.refusals = counter("refusals", "Refused requests.", "error", "rate-limited")
        self.healthy = gauge("healthy", "1 while a visitor can pass, as /healthz says.")
        self.alarm = gauge("alarm", "1 while the whole site's share of failures is high.")
        self.excess = gauge("excess_failures", "The site's recent failures beyond the usual.")
        self.work = gauge("work", "The tries of the proof of work that is now asked for.")
        self.shown = gauge("photos_shown", "The photos that challenges use.")
        self.waiting = gauge("photos_waiting", "The photos that are yet to be described.")

    def page(self) -> tuple[bytes, dict[str, str]]:
        kind = "text/plain; version=0.0.4; charset=utf-8"
        return prometheus.generate_latest(self._registry), {"Content-Type": kind}
