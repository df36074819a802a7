"""The library under scIMC: matrices, numerics, analyses and jobs."""

__version__ = "1.0.0"
