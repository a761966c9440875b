"""`pytest --emulate-gpu`, and what keeps a mutant of a project's kernel from harming a GPU."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import load_kernel
from triton_support import private_cache, route_launches, tl, triton  # noqa: F401

from kernelgauge.audit.project.worker.screening import Screen, Unsafe
from kernelgauge.build.artifacts import Extension
from kernelgauge.compat.triton_runtime import REAL_LAUNCH
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import TritonTerms

TESTS = """
import pytest, torch, triton, triton.language as tl
import kernelgauge

assert torch.cuda.is_available()

@triton.jit
def double(x, y, read, written):
    lanes = tl.arange(0, 16)
    tl.store(y + lanes, 2 * tl.load(x + lanes, lanes < read), lanes < written)

def doubled(x, read=None, written=None, programs=1):
    x = x.contiguous()
    y = torch.empty(x.shape, device="cuda")
    double[(programs,)](x, y, read or x.numel(), written or x.numel())
    return y

@pytest.fixture
def x():
    return torch.randn(10, device="cuda", generator=torch.Generator("cuda").manual_seed(0))

def test_right(x):
    assert x.is_cuda and torch.equal(doubled(x), 2 * x)

def test_wrong(x):
    assert torch.equal(doubled(x, written=9), 2 * x)

def test_reads_past(x):
    assert torch.equal(doubled(x, read=11), 2 * x)

def test_writes_past(x):
    assert torch.equal(doubled(x, written=11), 2 * x)

def test_too_large(x):
    doubled(x, programs=10**6)

def test_assert_matches(x):
    kernelgauge.assert_matches(doubled, lambda x: 2 * x, x)
    assert x.is_cuda
"""


def test_an_unchanged_gpu_test_runs_with_bounds_checks(tmp_path):
    (tmp_path / "test_gpu.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "kernelgauge.pytest_plugin"]
    said = subprocess.run([*command, "--emulate-gpu", "-v", "-rs"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert dict(re.findall(r"::test_(\w+) ([A-Z]+)", said)) == {
        "right": "PASSED",
        "wrong": "FAILED",
        "reads_past": "FAILED",
        "writes_past": "FAILED",
        "too_large": "SKIPPED",
        "assert_matches": "PASSED",
    }, said
    for stray in ("reads", "writes"):
        assert f"a kernel {stray} outside its buffers, at test_gpu.py:10, in double" in said


def test_the_installed_plugin_imports_nothing_without_its_flag(tmp_path):
    """By its entry point, as pyproject.toml has it, and by `-p` too."""
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    (info := tmp_path / "ours-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: ours\nVersion: 1\n")
    entry = re.search(r"entry-points.pytest11\]\n(.*)", project)[1].replace('"', "")
    (info / "entry_points.txt").write_text(f"[pytest11]\n{entry}\n")
    (tmp_path / "test_it.py").write_text(
        "import sys\ndef test_it(pytestconfig):\n    assert pytestconfig.option.emulate_gpu is False\n"
        "    assert not {'torch', 'triton', 'numpy', 'msgspec'} & set(sys.modules)\n"
    )
    for options in ([], ["-p", "kernelgauge.pytest_plugin"]):
        done = subprocess.run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@triton.jit
def gather(x, table, out, stride, trips):
    row = tl.load(table + tl.program_id(0))
    for _ in range(trips):
        tl.store(out + tl.program_id(0), tl.load(x + row * stride))


@pytest.mark.parametrize(
    ("last_row", "stride", "trips", "refusal"),
    [(3, 4, 1, None), (3, 6, 1, None), (3, 2**20, 1, "illegal"), (2**22, 4, 1, "illegal"), (3, 4, 2**30, "finish")],
)
def test_the_screen_refuses_a_far_stray_or_a_hang_before_the_launch(
    emulator, monkeypatch, last_row, stride, trips, refusal
):
    monkeypatch.setattr("kernelgauge.audit.project.worker.screening._MOST_TRIPS", 20)
    route_launches(emulator)
    x, out, table = torch.arange(16.0), torch.zeros(2), torch.tensor([1, last_row])
    launch = Screen(emulator).launch_triton, type(gather).run, gather, (2,), (x, table, out, stride, trips), {}
    if refusal:
        with pytest.raises(Unsafe, match=refusal):
            launch[0](*launch[1:])
    else:
        launch[0](*launch[1:])
    assert out[0] == (0 if refusal else stride)


def test_the_screen_refuses_an_extension_that_strays_far(emulator):
    module = load_kernel(emulator, "out[tid] = x[tid];")
    source = "__global__ void k(float* x) { x[1 << 28] = 1; }\n"
    source += "torch::Tensor run(torch::Tensor x) { k<<<1, 1>>>(x.data_ptr<float>()); return x; }"
    faulty = Extension("torch::Tensor run(torch::Tensor x);", source, ("run",))
    with pytest.raises(Unsafe, match="illegal"):
        Screen(emulator).call_extension(module.run, faulty, module.kg_image, (torch.ones(64),), {})


def test_only_a_loop_that_may_not_end_gets_a_deadline_and_it_compiles(emulator):
    @triton.jit
    def loops(x, trips, KIND: tl.constexpr):
        if KIND == "unrolled":
            for i in tl.static_range(2):
                tl.store(x + i, 1.0)
        else:
            for i in range(trips):
                while tl.load(x + i) < 0.0:
                    tl.store(x, 1.0)

    LoadedSolution("import triton\nModelNew = object", emulator, terms=TritonTerms(deadlines=True))
    try:
        compiled = [REAL_LAUNCH(loops, torch.ones(4), 4, each, grid=(1,), warmup=True) for each in ("unrolled", "two")]
    finally:
        route_launches(emulator)
    assert ["@p trap" in each.asm["ptx"] for each in compiled] == [False, True]
    assert compiled[1].asm["ttir"].count("@p trap") == 2
