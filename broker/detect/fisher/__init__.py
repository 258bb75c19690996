"""The mixture and the Fisher-vector scores of Rotman et al. (2019)."""
