"""Tensor descriptors, tuples, and other ways to hand work to a Triton kernel."""

import contextlib
import contextvars
import math
from typing import NamedTuple

import pytest
import torch
from triton_support import launch, observe, private_cache, route_launches, tl, triton  # noqa: F401

from kernelgauge.devices.dry_run import DryRun
from kernelgauge.languages.triton.calls import Tally

TensorDescriptor = pytest.importorskip("triton.tools.tensor_descriptor").TensorDescriptor

X = torch.randn(24, 48, generator=torch.Generator().manual_seed(0)).bfloat16()


@triton.jit
def copy_tile(source, target):
    at = [tl.program_id(0) * 16, tl.program_id(1) * source.block_shape[1]]
    target.store(at, source.load(at))


def copy_tiles(x, out, padding="zero"):
    source = TensorDescriptor.from_tensor(x, [16, 32], padding)
    copy_tile[(2, 2)](source, TensorDescriptor.from_tensor(out, [16, 32]))


@pytest.mark.parametrize(("padding", "value"), [("zero", 0), ("nan", math.nan)])
def test_a_descriptor_pads_its_loads_and_clips_its_stores(device, padding, value):
    result = launch(device, lambda x, out: copy_tiles(x, out, padding), X, torch.ones(28, 56, dtype=X.dtype))
    torch.testing.assert_close(result, torch.nn.functional.pad(X, (0, 8, 0, 4), value=value), equal_nan=True)


def test_a_descriptor_can_be_screened_with_no_data():
    _, seen = observe(DryRun(), copy_tiles, X, X)
    assert (seen.error, seen.launches, seen.unsafe) == (None, 1, False)


def test_a_descriptor_that_claims_more_than_its_tensor_has_strays(emulator):
    def work(x, out):
        copy_tile[(2, 2)](TensorDescriptor.from_tensor(x, [16, 32]), TensorDescriptor(out, [32, 48], [48, 1], [16, 32]))

    assert observe(emulator, work, X, X)[1].stray_writes


@triton.jit
def add_tiles(x, out, rows, columns):
    source = tl.make_tensor_descriptor(x, [rows, columns], [columns, 1], [32, 64])
    target = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], [32, 64])
    target.atomic_add([0, 0], tl.load_tensor_descriptor(source, [0, 0]))


def test_a_kernel_makes_descriptors_only_if_it_has_an_allocator(device):
    def work(x, out):
        add_tiles[(2,)](x, out, *x.shape)

    def with_allocator(x, out):
        scratch = torch.empty(4096, dtype=torch.int8, device="cuda")
        triton.set_allocator(lambda size, alignment, stream: scratch)
        work(x, out)
        torch.cuda.synchronize()

    assert contextvars.Context().run(launch, device, with_allocator, X, torch.zeros_like(X)).equal(2 * X)
    assert "no allocator was set" in contextvars.Context().run(observe, device, work, X, X)[1].error


class Line(NamedTuple):
    slope: float
    offset: int


@triton.jit
def affine(pointers, strides, line):
    rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 16)[None, :]
    x, out = pointers
    values = tl.load(x + rows * strides[0] + columns * strides[1]).to(tl.float32)
    tl.store(out + rows * 16 + columns, values * line.slope + line.offset)


def test_tuples_carry_pointers_numbers_and_names(device):
    result = launch(device, lambda x, out: affine[(1,)]((x, out), x.stride(), Line(0.5, 3)), X, torch.empty(8, 16))
    torch.testing.assert_close(result, X[:8, :16].float() * 0.5 + 3)


@triton.jit
def scale(x, out, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i) * factor)


def test_a_compiled_kernel_can_be_launched_directly_and_keeps_its_constants(device):
    def work(x, out):
        compiled = scale.warmup(x, out, 2.0, 64, grid=(1,))
        compiled[(x.numel() // 64, 1, 1)](x, out, 4.0, 32)

    assert launch(device, work, X, torch.zeros_like(X)).equal(4 * X)


def test_a_reinterpreted_tensor_has_its_new_type(device):
    def work(x, out):
        scale[(x.numel() // 64,)](triton.reinterpret(x, tl.bfloat16), out, 2.0, 64)

    assert launch(device, work, X.view(torch.int16), torch.zeros_like(X)).equal(2 * X)


@triton.jit
def approximate(x, out):
    i = tl.arange(0, 128)
    a = tl.load(x + i)
    b = tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=r,r", [a], tl.float32, True, 1)
    c = tl.inline_asm_elementwise("ex2.approx.ftz.f32 $0, $1;", "=f,f", [a], tl.float32, True, 1)
    tl.store(out + i, tl.inline_asm_elementwise("div.full.f32 $0, $1, $2;", "=r,r,r", [b, c], tl.float32, True, 1))


def test_approximate_instructions_in_inline_assembly_give_their_functions(device):
    x = X.flatten()[:128].float()
    result = launch(device, approximate[(1,)], x, torch.empty(128))
    torch.testing.assert_close(result, x.tanh() / x.exp2(), rtol=2e-3, atol=1e-4)


def test_a_graph_replays_a_launch_with_the_memory_and_numbers_of_its_capture(device):
    solution = route_launches(device)
    with device.solution_scope() if device.emulated else contextlib.nullcontext():
        x, factors = torch.ones(64, device="cuda"), [3.0]
        scale[(1,)](x, x, 2.0, 64)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            scale[(1,)](x, x, factors[0], 64)
            out = x + 1
        assert x[0].item() == 2
        old, x.data, factors[0] = x.data, torch.zeros_like(x), 100.0
        with solution.running(tally := Tally()):
            graph.replay()
        assert (old[0].item(), out[0].item()) == (6, 7)
        assert tally.elements == 128 * device.emulated  # the work counts in the call that replays it
