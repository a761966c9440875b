"""Errors, files and the cache: what every other package may use."""
