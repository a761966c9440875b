"""Imported by a fork server, so that no solution's process spends a quarter of a second on importing Triton."""

import contextlib
import os

os.environ.pop("TRITON_INTERPRET", None)
with contextlib.suppress(Exception):  # a solution that needs it will be told what is wrong
    import kernelgauge.languages.triton.launches  # noqa: F401
