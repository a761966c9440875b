import fcntl
import gc
import os
import shutil
import signal
from unittest import mock

import pytest
import torch
import warm
from hypothesis import settings
from support import audit

from kernelgauge.devices.choice import choose_device, open_device
from kernelgauge.oracle.kernels import Kernels

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("KERNELGAUGE_LINGER", "0")  # the checker that rewards share ends with the tests
# As in the workers. On several threads, the first exp() of a process now and then gives other values than the second.
torch.set_num_threads(1)
# A shell starts a background job with Ctrl-C ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# These start first, so that the short files fill in at the end and no worker of xdist is left waiting.
LONGEST = ["check", "library", "audit", "cheats_work", "server", "library_dense", "field_reports", "triton_rules"]


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all that torch and the tests have imported


@pytest.fixture(scope="session", autouse=True)
def warm_starts():
    with warm.starts():
        yield


def environment_put_back():
    """A solution that is loaded here sets variables, and with any such change every later command would start cold."""
    with mock.patch.dict(os.environ):
        yield


after_each_module = pytest.fixture(scope="module", autouse=True)(environment_put_back)
after_each_test = pytest.fixture(autouse=True)(environment_put_back)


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
    """Made once for all of xdist's workers. To change it, take `own_run`."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = shared / "été 2 #1?"
    with (shared / "small_run.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (shared / "small_run.done").exists():
            audit("row_sum", "relu", out=folder)
            (shared / "small_run.done").touch()
    return folder


@pytest.fixture
def own_run(small_run, tmp_path):
    return shutil.copytree(small_run, tmp_path / "run")
