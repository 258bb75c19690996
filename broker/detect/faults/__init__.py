"""Faults of the instrument that show once the object is subtracted."""
