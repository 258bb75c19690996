"""Inputs that could not be scored: how they are recorded, listed and sent again."""
