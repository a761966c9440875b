"""`pytest --emulate-gpu`. Every pytest on the machine imports this, so it imports nothing of ours until asked."""

from __future__ import annotations

import pytest

AUDIT = "kernelgauge-audit"  # the plugin of an audit's worker, which has put the device in place itself


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernelgauge")
    group.addoption("--emulate-gpu", action="store_true", help="Run CUDA and Triton on the CPU, with bounds checks.")
    group.addoption(
        "--emulate-steps",
        type=int,
        metavar="N",
        help="Skip a test that takes more of Triton's programs and loop trips, at about a millisecond each.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any conftest.py asks whether there is a GPU."""
    options, plugins = early_config.known_args_namespace, early_config.pluginmanager
    if options.emulate_gpu and not plugins.has_plugin(AUDIT):
        from kernelgauge.base.errors import KernelgaugeError
        from kernelgauge.testing.emulated import Emulated

        try:
            plugins.register(Emulated(options.emulate_steps))
        except KernelgaugeError as error:
            raise pytest.UsageError(f"--emulate-gpu: {error}") from None
