"""The scanner's Prometheus metrics. No label or value identifies a person."""

from collections.abc import Callable, Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from agent.messages.decision import Decision, Outcome
from agent.messages.door import DoorEvent, DoorEventType
from agent.messages.state import State
from agent.mqtt.publisher import MqttPublisher

_LATENCY_BUCKETS_S = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class ScannerMetrics(Collector):
    def __init__(self, get_state: Callable[[], State], publisher: MqttPublisher | None) -> None:
        self._get_state, self._publisher = get_state, publisher
        self.registry = registry = CollectorRegistry()
        self._decisions = Counter(
            "crossvein_decisions", "Decisions.", ["outcome", "reason"], registry=registry
        )
        self._door_events = Counter("crossvein_door_events", "Door events.", ["event"], registry=registry)
        self._latency = Histogram(
            "crossvein_decision_seconds",
            "Time from the frame to the decision.",
            buckets=_LATENCY_BUCKETS_S,
            registry=registry,
        )
        # `increase()` misses the first increment of a series that did not exist at 0.
        for outcome in get_args(Outcome):
            self._decisions.labels(outcome, "")
        for event_type in get_args(DoorEventType):
            self._door_events.labels(event_type)
        ProcessCollector(registry=registry)
        registry.register(self)

    def record_decision(self, decision: Decision) -> None:
        self._decisions.labels(decision.outcome, decision.reason or "").inc()
        if decision.elapsed_ms is not None:
            self._latency.observe(decision.elapsed_ms / 1000)

    def record_door_event(self, event: DoorEvent) -> None:
        self._door_events.labels(event.event).inc()

    def collect(self) -> Iterator[Metric]:
        state = self._get_state()
        yield InfoMetricFamily(
            "crossvein", "The agent.", {"version": str(state.version), "origin": state.origin}
        )
        fault = GaugeMetricFamily("crossvein_fault", "1 for the current fault's code.", labels=["code"])
        if state.fault:
            fault.add_metric([state.fault], 1)
        yield fault
        warning = GaugeMetricFamily(
            "crossvein_warning", "1 for each current warning's code.", labels=["code"]
        )
        for code in state.warnings:
            warning.add_metric([code], 1)
        yield warning
        gauges: list[tuple[str, str, float]] = [
            ("healthy", "1 if there is no fault.", state.fault is None),
            ("enrolled_people", "People in the gallery.", state.enrolled),
            ("captures", "Captures in the gallery.", state.captures),
            ("unusable_captures", "Captures without a template.", state.unusable_captures),
        ]
        if state.site:
            gauges.append(
                ("site_synchronised", "1 if the site's status is in_step.", state.site == "in_step")
            )
        if state.door and state.door.lock:
            gauges.append(("door_unlocked", "1 during a pulse.", state.door.lock == "unlocked"))
        if state.door and state.door.position:
            gauges.append(("door_open", "1 while the door is open.", state.door.position == "open"))
            gauges.append(("door_alarm", "1 while it is held or forced open.", state.door.alarm is not None))
        if publisher := self._publisher:
            gauges.append(("broker_connected", "1 while the broker is connected.", publisher.is_connected))
            yield CounterMetricFamily(
                "crossvein_broker_connections", "Connections.", publisher.connection_count
            )
            undelivered = CounterMetricFamily(
                "crossvein_undelivered_decisions", "Decisions that the broker did not take.", labels=["cause"]
            )
            undelivered.add_metric(["expired"], publisher.expired_decision_count)
            undelivered.add_metric(["denied"], publisher.denied_decision_count)
            yield undelivered
        for name, description, value in gauges:
            yield GaugeMetricFamily(f"crossvein_{name}", description, value)
