"""How model versions are stored, read back and promoted."""
