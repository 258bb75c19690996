"""The metrics of `track`."""

from typing import get_args

from broker.stream.runtime.metrics import Metrics
from broker.stream.track.tracker import Outcome


class TrackMetrics(Metrics):
    """What `track` adds."""

    def __init__(self) -> None:
        super().__init__()
        self.epochs = self.counters(
            "tracked_epochs",
            "Epochs read, by what became of them. Those of an archive, and those read again for the index, are loaded.",
            "outcome",
            get_args(Outcome),
        )
        self.alerts = self.alert_counters("changed")
        self.expected_changes = self.counter(
            "expected_changes", "Alerts that ordinary repeats would have raised: the alert rate, added for each pair."
        )
        self.index_bytes = self.gauge("index_bytes", "The size of the index on disk.")
