"""Scoring files, as opposed to a stream."""
