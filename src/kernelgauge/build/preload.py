"""Imported by a fork server, so that none of its workers reads all our sources again."""

import contextlib

from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.build import toolchain

with contextlib.suppress(KernelgaugeError):  # a worker that needs a compiler will say that it is missing
    toolchain.fingerprint()
