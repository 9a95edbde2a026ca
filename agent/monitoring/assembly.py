"""Connects the metrics, the endpoints and systemd to a scanner's components."""

from agent.access.decision_service import DecisionService
from agent.door.controller import DoorController
from agent.monitoring.endpoints import MonitoringEndpoints
from agent.monitoring.metrics import ScannerMetrics
from agent.monitoring.systemd import SystemdNotifier
from agent.mqtt.publisher import MqttPublisher
from agent.status import StatusReporter


def create_monitoring(
    status: StatusReporter, decisions: DecisionService, door: DoorController, publisher: MqttPublisher | None
) -> MonitoringEndpoints:
    metrics, notifier = ScannerMetrics(lambda: status.state, publisher), SystemdNotifier()
    decisions.subscribe(lambda event: metrics.record_decision(event.decision))
    door.subscribe_to_events(metrics.record_door_event)
    # Only the capture loop feeds the watchdog. A faulty camera or broker does not starve it, because the
    # loop retries by itself, and a restart would interrupt the exit button.
    status.subscribe_to_progress(lambda: notifier.report_progress(status.state.fault or status.state.state))
    return MonitoringEndpoints(lambda: status.state, metrics)
