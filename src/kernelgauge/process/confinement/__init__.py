"""Keep a worker from the user's files, sockets and processes. docs/confinement.md says what holds where."""

from kernelgauge.process.confinement.libc import die_with_parent
from kernelgauge.process.confinement.terms import USUAL_ACCESS, Access, Allowance, Confinement

__all__ = ["USUAL_ACCESS", "Access", "Allowance", "Confinement", "die_with_parent"]
