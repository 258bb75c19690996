"""`track`: compares each spectrum with the earlier ones of the same object."""

from broker.stream.track.archive import Archive
from broker.stream.track.loop import Track

__all__ = ["Archive", "Track"]
