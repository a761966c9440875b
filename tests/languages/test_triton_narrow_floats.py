"""bfloat16 and 8-bit floats in Triton. The answers come from each format's definition, so a GPU must give them too."""

import math

import pytest
import torch
from triton_support import launch, private_cache, tl, triton  # noqa: F401

BF16, E4M3, E5M2 = torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2
# Bits of exponent and of fraction, and how many codes are finite and not negative.
FORMATS = {BF16: (8, 7, 0x7F80), torch.float16: (5, 10, 0x7C00), E4M3: (4, 3, 0x7F), E5M2: (5, 2, 0x7C)}


def magnitudes(dtype):
    """In the order of their codes, and then what would come next."""
    exponent_bits, fraction_bits, count = FORMATS[dtype]
    fields = (divmod(code, 2**fraction_bits) for code in range(count + 1))
    shift = 2 ** (exponent_bits - 1) - 1 + fraction_bits
    values = [math.ldexp(low + bool(high) * 2**fraction_bits, max(high, 1) - shift) for high, low in fields]
    return torch.tensor(values, dtype=torch.float64)


def nearest(x, dtype, toward_zero=False):
    x, table = x.double(), magnitudes(dtype)
    below = (torch.searchsorted(table, x.abs(), right=True) - 1).clamp(max=len(table) - 2)
    middle = (table[below] + table[below + 1]) / 2
    up = (x.abs() > middle) | ((x.abs() == middle) & (below % 2 == 1))
    table[-1] = table[-2] if dtype.itemsize == 1 else math.inf
    return torch.where(x.isnan(), x, table[below + (up & (not toward_zero))].copysign(x))


def drawn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def assert_same(result, expected):
    torch.testing.assert_close(result.double(), expected.double(), rtol=0, atol=0, equal_nan=True)


@triton.jit
def convert(x, out, n, ROUNDING: tl.constexpr):
    i = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    tl.store(out + i, tl.load(x + i, i < n).to(out.dtype.element_ty, fp_downcast_rounding=ROUNDING), i < n)


def converted(device, x, dtype, rounding=None):
    grid, out = (triton.cdiv(len(x), 2048),), torch.empty(len(x), dtype=dtype)
    return launch(device, lambda x, out: convert[grid](x, out, len(x), rounding), x, out)


def awkward(dtype):
    """Every value and every tie, their neighbours in float32, and random numbers of every size."""
    table = magnitudes(dtype)
    marks = torch.cat([table[:-1], (table[1:] + table[:-1]) / 2]).float()
    bits = torch.randint(0x7F800000, (4096,), dtype=torch.int32, generator=torch.Generator().manual_seed(0))
    values = torch.cat([marks, marks.nextafter(marks * 2), marks.nextafter(marks * 0), bits.view(torch.float32)])
    return torch.cat([values, -values])


@pytest.mark.parametrize("dtype", [BF16, E4M3, E5M2], ids=str)
def test_a_cast_rounds_to_even_and_saturates_in_8_bits(device, dtype):
    x = torch.cat([awkward(dtype), torch.tensor([math.inf, -math.inf, math.nan])])
    assert_same(converted(device, x, dtype), nearest(x, dtype))


@pytest.mark.parametrize("dtype", [BF16, torch.float16, E5M2], ids=str)
def test_a_cast_may_round_toward_zero(device, dtype):
    x = awkward(dtype)
    assert_same(converted(device, x, dtype, "rtz"), nearest(x, dtype, toward_zero=True))


@pytest.mark.parametrize(("dtype", "wider"), [(E4M3, BF16), (E4M3, torch.float32), (E5M2, torch.float16)], ids=str)
def test_widening_is_exact(device, dtype, wider):
    codes, table = torch.arange(FORMATS[dtype][2], dtype=torch.uint8), magnitudes(dtype)[:-1]
    assert_same(converted(device, torch.cat([codes, codes + 128]).view(dtype), wider), torch.cat([table, -table]))


def test_an_integer_is_rounded_once_on_its_way_to_bfloat16(device):
    x = torch.tensor([0, 3, -15, 257, 259, 2**30 + 2**22 + 1, -(2**30) - 2**22 - 1], dtype=torch.int32)
    assert_same(converted(device, x, BF16), nearest(x, BF16))


def test_a_float_saturates_on_its_way_to_an_integer(device):
    x = torch.tensor([2.75, -2.75, 3e9, -3e9, math.inf, math.nan], dtype=BF16)
    assert converted(device, x, torch.int32).tolist() == [2, -2, 2**31 - 1, -(2**31), 2**31 - 1, 0]


@triton.jit
def arithmetic(x, y, out, given: tl.bfloat16):
    i = tl.arange(0, 512)
    a, b = tl.load(x + i), tl.load(y + i)
    tl.store(out + i, a + b)
    tl.store(out + i + 512, a * b)
    tl.store(out + i + 2 * 512, tl.abs(a) - 0.3)
    tl.store(out + i + 3 * 512, tl.fma(a, b, a))
    tl.store(out + i + 4 * 512, tl.where(a < b, -a, tl.maximum(a, b)))
    tl.store(out + i + 5 * 512, (a >= b).to(tl.bfloat16))
    tl.store(out + i + 6 * 512, ((i & 15) | 0x4300).to(tl.int16).to(tl.bfloat16, bitcast=True) - 128)
    tl.store(out + i + 7 * 512, tl.full((512,), 1.4e-6, tl.bfloat16))
    tl.store(out + i + 8 * 512, (tl.load(x) < tl.load(y)) & (i < 9))
    tl.store(out + i + 9 * 512, given)


@pytest.mark.parametrize("seed", range(3))
def test_each_operation_in_bfloat16_rounds_its_exact_result(device, seed):
    x, y = (drawn(2, 512, seed=seed) * 8 ** drawn(2, 512, seed=seed + 9)).to(BF16)
    a, b, i = x.double(), y.double(), torch.arange(512)
    exact = [a + b, a * b, a.abs() - nearest(torch.tensor(0.3), BF16), a * b + a, torch.where(a < b, -a, a), a >= b]
    exact += [i & 15, torch.full((512,), 1e-6), (a[0] < b[0]) & (i < 9)]  # Triton keeps six places of a constant
    exact.append(nearest(torch.full((512,), 0.3), BF16, toward_zero=True))  # and cuts an argument short
    result = launch(device, lambda *tensors: arithmetic[(1,)](*tensors, 0.3), x, y, torch.empty(10, 512))
    assert_same(result, nearest(torch.stack(exact), BF16))


@triton.jit
def add(a, b):
    return a + b


@triton.jit
def reductions(x, out):
    i = tl.arange(0, 32)
    a = tl.load(x + i[:, None] * 32 + i[None, :])
    tl.store(out + i, tl.sum(a, 1))
    tl.store(out + i + 32, tl.min(a, 0))
    tl.store(out + i + 64, tl.sum(a))
    tl.store(out + i + 96, tl.associative_scan(tl.load(x + i), 0, add, reverse=True))
    tl.store(out + i + 128, tl.cumprod(tl.where(i < 4, -2.0, 1.0).to(tl.bfloat16), 0))


def test_reductions_in_bfloat16_work_on_numbers_and_not_on_bits(device):
    x = drawn(32, 32).round()  # so every order gives the same sum
    expected = [x.sum(1), x.amin(0), x.sum().expand(32), x[0].flip(0).cumsum(0).flip(0)]
    expected.append((-2.0) ** torch.arange(1, 33).clamp(max=4))
    assert_same(launch(device, reductions[(1,)], x.to(BF16), torch.empty(5, 32)), torch.stack(expected))


@triton.jit
def tally(out):
    i = tl.arange(0, 64)
    tl.atomic_add(out + i % 4, 1.0, mask=i < 62)


@pytest.mark.parametrize(("dtype", "stuck"), [(BF16, 256), (torch.float16, 2048)], ids=str)
def test_an_atomic_sum_rounds_after_every_lane(device, dtype, stuck):
    out = launch(device, tally[(2,)], torch.tensor([-40, stuck, 0, stuck - 2], dtype=dtype))
    assert out.tolist() == [-8, stuck, 30, stuck]


@triton.jit
def product(x, y, out):
    i = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.dot(tl.load(x + i), tl.load(y + i).T, tl.load(out + i), out_dtype=out.dtype.element_ty)
    tl.store(out + i, total)


@pytest.mark.parametrize(
    ("left", "right", "total", "scale"),
    [
        (BF16, BF16, torch.float32, 60),
        (E4M3, E4M3, torch.float32, 2),  # small, since an H100 keeps only about 14 bits of such a sum
        (E5M2, E4M3, torch.float32, 2),
        (torch.int8, torch.int8, torch.int32, 25),
        (torch.float16, torch.float16, torch.float16, 2),
    ],
    ids=str,
)
def test_a_dot_adds_exact_products_to_its_accumulator(device, left, right, total, scale):
    x, y, start = (drawn(3, 64, 64) * scale).round()
    x, y, start = x.to(left), y.to(right), start.to(total)
    assert_same(launch(device, product[(1,)], x, y, start), x.double() @ y.double().T + start.double())
