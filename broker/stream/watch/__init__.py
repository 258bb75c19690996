"""`watch`: score records in; emerging alerts and instrument notices out."""

from broker.stream.watch.loop import Watch

__all__ = ["Watch"]
