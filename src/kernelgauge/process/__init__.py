"""Processes that run other people's code, so that a crash or a hang costs only itself."""
