"""Keep a worker from the user's files, sockets and processes. docs/confinement.md says what holds where."""

from kernelgauge.process.confinement.terms import Access, Allowance, Confinement

__all__ = ["Access", "Allowance", "Confinement"]
