"""`serve`: spectra in; scores, alerts and rejected inputs out."""

from broker.stream.service.loop import Service

__all__ = ["Service"]
