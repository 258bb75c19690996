"""An alert broker that finds novel astronomical spectra in a Kafka stream."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from broker.detect.emerging import EmergingDetector
    from broker.detect.estimator import FisherDetector
    from broker.errors import BrokerError
    from broker.model.registry import load_model
    from broker.spectra.readers import read_spectra
    from broker.spectra.spectrum import Spectrum
    from broker.stream.filters import Filter
    from broker.stream.publisher import Publisher
    from broker.stream.subscriber import ScoreSubscriber, Subscriber

__all__ = [
    "BrokerError",
    "EmergingDetector",
    "Filter",
    "FisherDetector",
    "Publisher",
    "ScoreSubscriber",
    "Spectrum",
    "Subscriber",
    "load_model",
    "read_spectra",
]

# Imported on first use, so that publishing and subscribing load neither numba nor scikit-learn.
_HOMES = {
    "BrokerError": "errors",
    "EmergingDetector": "detect.emerging",
    "Filter": "stream.filters",
    "FisherDetector": "detect.estimator",
    "Publisher": "stream.publisher",
    "ScoreSubscriber": "stream.subscriber",
    "Spectrum": "spectra.spectrum",
    "Subscriber": "stream.subscriber",
    "load_model": "model.registry",
    "read_spectra": "spectra.readers",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'broker' has no attribute {name!r}")
    return getattr(import_module(f"broker.{_HOMES[name]}"), name)
