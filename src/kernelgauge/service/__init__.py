"""Warm checkers, here or elsewhere. Every front end asks one of these for its verdicts."""
