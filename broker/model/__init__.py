"""Training, the frozen model and its registry."""
