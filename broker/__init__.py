"""An alert broker that finds novel astronomical spectra in a Kafka stream."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from broker.detect.fisher.estimator import FisherDetector
    from broker.detect.groups.emerging import EmergingDetector
    from broker.known.matching import Known
    from broker.model.store.registry import load_model
    from broker.records.filters import Filter
    from broker.review.table import table
    from broker.spectra.readers import read_spectra
    from broker.spectra.spectrum import Spectrum
    from broker.stream.clients.publisher import Publisher
    from broker.stream.clients.subscriber import ScoreSubscriber, Subscriber
    from broker.support.errors import BrokerError

__all__ = [
    "BrokerError",
    "EmergingDetector",
    "Filter",
    "FisherDetector",
    "Known",
    "Publisher",
    "ScoreSubscriber",
    "Spectrum",
    "Subscriber",
    "load_model",
    "read_spectra",
    "table",
]

# Imported on first use, so that publishing and subscribing load neither numba nor scikit-learn.
_HOMES = {
    "BrokerError": "support.errors",
    "EmergingDetector": "detect.groups.emerging",
    "Filter": "records.filters",
    "FisherDetector": "detect.fisher.estimator",
    "Known": "known.matching",
    "Publisher": "stream.clients.publisher",
    "ScoreSubscriber": "stream.clients.subscriber",
    "Spectrum": "spectra.spectrum",
    "Subscriber": "stream.clients.subscriber",
    "load_model": "model.store.registry",
    "read_spectra": "spectra.readers",
    "table": "review.table",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'broker' has no attribute {name!r}")
    return getattr(import_module(f"broker.{_HOMES[name]}"), name)
