"""Tests for groups in a window of score records. docs/emerging.md has the reasoning."""
