"""Measure which faults a GPU kernel checker misses."""

__version__ = "0.1.0"
