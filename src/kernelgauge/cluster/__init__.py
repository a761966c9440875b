"""Audits and checks on a Ray cluster. None of its Python is public, and importing a module of it needs Ray."""

import importlib.util
import os

from kernelgauge.base.errors import UnsupportedError

if not importlib.util.find_spec("ray"):
    raise UnsupportedError("--ray needs an extra, here and on every node: pip install 'kernelgauge[ray]'")

# Ray reads this on import. Otherwise a thread that outlives the connection would start a cluster of its own.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
