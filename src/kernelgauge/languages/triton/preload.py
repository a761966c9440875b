"""Imported by a fork server, so that no solution's process spends half a second on starting Triton."""

import contextlib
import os

os.environ.pop("TRITON_INTERPRET", None)
with contextlib.suppress(Exception):  # a solution that needs it will be told what is wrong
    import kernelgauge.languages.triton.launches  # noqa: F401
    from kernelgauge.compat.triton_cache import prepare_first_launch

    prepare_first_launch()
