import os

import pytest
from hypothesis import settings
from support import audit

from kernelgauge.devices.choice import choose_device, open_device
from kernelgauge.oracle.kernels import Kernels

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def device():
    """A GPU where there is one."""
    return open_device(choose_device("auto"))


@pytest.fixture(scope="session")
def emulator():
    """For hangs and wild accesses, which are kept off a GPU."""
    return open_device("cpu")


@pytest.fixture(scope="session")
def kernels(device):
    return Kernels(device)


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "été 2 #1?"
    audit("row_sum", "relu", out=folder)
    return folder
