"""Handlers, a file for each group of operators. A solution holds the text of those that it needs, in one scope."""
