"""Triton: compiled for a GPU always, and interpreted where there is none."""
