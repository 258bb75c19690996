"""Matching records by position against the user's own catalogues."""

from broker.known.matching import Known

__all__ = ["Known"]
