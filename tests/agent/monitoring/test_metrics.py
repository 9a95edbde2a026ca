from agent.messages.state import State
from agent.monitoring.metrics import ScannerMetrics


def test_each_warning_has_a_gauge():
    state = State(origin="live", model="camera", matcher="elastic", warnings=["dirty_window"])
    metrics = {metric.name: metric for metric in ScannerMetrics(lambda: state, None).collect()}
    (sample,) = metrics["crossvein_warning"].samples
    assert (sample.labels, sample.value) == ({"code": "dirty_window"}, 1)
