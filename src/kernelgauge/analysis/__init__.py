"""Protocols and scores: pure functions of a run."""
