"""Prometheus metrics. Counters are this worker's own; gauges of the queue are the same on every worker."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

QUEUE_GAUGES = {
    "pending": ("pending_messages", "Messages that are not digested yet"),
    "due": ("due_messages", "Pending messages whose batch is due"),
    "failed": ("failed_messages", "Messages that are set aside"),
    "ready_users": ("ready_users", "Users with due work, taken or not: the calls that the fleet could have in flight"),
    "oldest_seconds": ("oldest_pending_seconds", "Age of the oldest pending message"),
    "lag_seconds": ("lag_seconds", "How long the most overdue batch has been due"),
}


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"afterword_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"afterword_{name}", text, labels, registry=registry)

        self.batches = counter("batches", "Batches by how they ended", "spec", "outcome")
        self.messages = counter("digested_messages", "Messages digested", "spec")
        self.proposals = counter("proposals", "Proposed changes, applied or dropped", "spec", "outcome")
        self.calls = counter("llm_calls", "Calls to a model by how they ended", "model", "outcome")
        self.tokens = counter("llm_tokens", "Tokens used", "model", "direction")
        self.cost = counter("llm_cost_dollars", "Cost of calls, for the models whose price is known", "model")
        buckets = (0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)
        self.seconds = Histogram(
            "afterword_llm_seconds", "Time of a call", ["model"], registry=registry, buckets=buckets
        )
        self.in_flight = gauge("batches_in_flight", "Batches that this worker holds")
        self.paused = gauge("model_paused", "1 while this worker has paused the model", "model")
        self.queue = {key: gauge(name, text) for key, (name, text) in QUEUE_GAUGES.items()}
