"""What `pytest --emulate-gpu` does to each test."""

from collections.abc import Generator

import pytest

from kernelgauge.base.errors import TooSlowError
from kernelgauge.devices.facts import Conditions
from kernelgauge.languages.triton.calls import Tally
from kernelgauge.testing.stage import Stage, emulator

# Unwritten memory holds NaN, so that a kernel which relies on it fails here every time, and not now and then.
CONDITIONS = Conditions(poison=True)
_DEFAULT_STEPS = 50_000  # a minute or so


def too_large(steps: int) -> str:
    return f"too large to emulate: it takes over {steps:,} of Triton's programs and loop trips. See --emulate-steps"


class Emulated:
    def __init__(self, most_steps: int | None) -> None:
        self._most_steps = most_steps or _DEFAULT_STEPS
        self._stage = Stage(emulator())

    def pytest_report_header(self) -> str:
        return "kernelgauge: CUDA is emulated on the CPU, with bounds checks"

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        """A test that the emulator can't run is skipped: that says nothing of its kernels."""
        __tracebackhide__ = True
        try:
            with self._stage.watching(Tally(CONDITIONS, most_steps=self._most_steps)) as watched:
                return (yield)
        finally:
            if watched.gap:
                is_slow = isinstance(watched.gap, TooSlowError)
                pytest.skip(too_large(self._most_steps) if is_slow else f"not emulated: {watched.gap}")
            if watched.complaint:
                raise AssertionError(f"On the emulator, {watched.complaint}.")

    pytest_runtest_setup = pytest_runtest_call  # a fixture may launch kernels too
