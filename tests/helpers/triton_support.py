"""Run kernels that a test defines itself, as a solution's are run."""

import pytest

from kernelgauge.devices.facts import FORWARD_ORDER, Conditions
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally

triton = pytest.importorskip("triton")
tl = triton.language


@pytest.fixture(scope="module", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield


def route_launches(device):
    return LoadedSolution("import triton\nModelNew = object", device)


def observe(device, work, *tensors):
    """`work` gets copies on the device. Returns the last of them, and what was seen."""

    def model():
        copies = [device.guarded_copy(each.to(device.torch_device)) for each in tensors]
        work(*copies)
        return copies[-1]

    return route_launches(device).watch(model, Tally(Conditions(True, FORWARD_ORDER)), scoped=True)


def launch(device, work, *tensors):
    result, seen = observe(device, work, *tensors)
    assert (seen.error, seen.stray_writes) == (None, False)
    return result.cpu()
