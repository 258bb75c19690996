"""A score test for whatever no ordinary object explains."""
