"""The metrics that `watch` adds to those of every service."""

from collections.abc import Sequence
from typing import get_args

from broker.stream.runtime.metrics import Metrics
from broker.stream.watch.finder import Outcome, PopulationState


class WatchMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__()
        self.records = self.counters(
            "watched_records",
            "Score records read, by what became of them. A restart reads its window again.",
            "outcome",
            get_args(Outcome),
        )
        self.alerts = self.alert_counters("emerging", "instrument")
        self.window = self.gauge("window_spectra", "Science spectra in the window.")
        self.population_window = self.gauge(
            "population_window_spectra", "Those of each population, in the label population.", "population"
        )
        self.population_drift = self.gauge(
            "population_drift_ratio",
            "The share of a population's latest science spectra that would have to change for them to be spread like "
            "its training set, beyond chance. 0 is no drift, and over 0.3 for hours calls for a refit. "
            "The labels are population and quantity.",
            "population",
            "quantity",
        )
        highest = self.gauge("drift_ratio", "The highest drift of any population.", "quantity")
        self.drift = {quantity: highest.labels(quantity) for quantity in ("snr", "redshift", "cluster")}
        self._shown: dict[str, PopulationState] = {}

    def show(self, spectra: int, populations: Sequence[PopulationState]) -> None:
        """Set the gauges. A population that has left the window goes to zero."""
        self.window.set(spectra)
        self._shown = {name: PopulationState(name, 0, {}) for name in self._shown} | {p.name: p for p in populations}
        for name, count, drift in self._shown.values():
            self.population_window.labels(name).set(count)
            for quantity in self.drift:
                self.population_drift.labels(name, quantity).set(drift.get(quantity, 0))
        for quantity, gauge in self.drift.items():
            gauge.set(max((each.drift.get(quantity, 0) for each in populations), default=0))
