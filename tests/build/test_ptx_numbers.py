"""PTX's arithmetic, bit operations and conversions, and CUDA's intrinsics for the same, against plain definitions."""

import math
import operator
import random
import re
from fractions import Fraction

import pytest
import torch
from support import call, load

COUNT = 256  # seeded operands for each case
FLOATS = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
}
WHOLE_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
EDGES = [0.0, -0.0, math.inf, -math.inf, math.nan, 448, 464, -465, 57344, 61440, 65504, 65520, 3.4e38, 1e-40, 2**-10]


def width(kind):
    return 2 * width(kind[:-2]) if kind.endswith("x2") else 8 if kind[0] == "e" else int(re.sub(r"\D", "", kind))


def signed(bits, size):
    return (bits + 2 ** (size - 1)) % 2**size - 2 ** (size - 1)


def decode(kind, bits):
    """A pair is (low, high)."""
    if kind.endswith("x2"):
        return decode(kind[:-2], bits), decode(kind[:-2], bits >> width(kind) // 2)
    if kind in FLOATS:
        return torch.tensor(signed(bits, width(kind)), dtype=WHOLE_OF_SIZE[width(kind) // 8]).view(FLOATS[kind]).item()
    return signed(bits, width(kind)) if kind[0] == "s" else bits % 2 ** width(kind)


def draw(kind, source):
    """Bits. A kind such as `u32<40` has a limit, and `f32+` is positive and moderate."""
    if "<" in kind:
        return source.randrange(int(kind.partition("<")[2]))
    if kind.endswith("x2"):
        return draw(kind[:-2], source) | draw(kind[:-2], source) << width(kind) // 2
    if kind[0] in "use":
        return source.choice([0, 1, -1, 2 ** (width(kind) - 1), *[source.getrandbits(64)] * 12]) % 2 ** width(kind)
    short = source.randrange(-4096, 4096) / 2 ** source.randrange(24)  # often halfway between two narrow values
    value = source.choice([source.choice(EDGES), short, short, source.gauss(0, 3), source.gauss(0, 300)])
    kind, value = (kind[:-1], source.uniform(0.1, 3)) if kind.endswith("+") else (kind, value)
    number = torch.tensor(value, dtype=torch.float64).to(FLOATS[kind])
    return number.view(WHOLE_OF_SIZE[width(kind) // 8]).item() % 2 ** width(kind)


def rounded(kind, x, to_whole=round, saturating=False):
    facts = torch.finfo(FLOATS.get(kind, torch.float32))
    if x != 0 and math.isfinite(x):
        eps = {"tf32": 2**-10, "e5m2": 2**-2}.get(kind, facts.eps)
        step = Fraction(eps) * Fraction(max(2.0 ** (math.frexp(x)[1] - 1), facts.tiny))
        outwards = to_whole is round or to_whole(math.copysign(0.5, x)) != 0
        x = math.copysign(to_whole(Fraction(x) / step) * step, x)
        x = x if abs(x) <= facts.max else math.copysign(math.inf if outwards else facts.max, x)
    return math.copysign(facts.max, x) if saturating and math.isinf(x) else x


def away(x):
    return math.floor(abs(x) + Fraction(1, 2)) * (1 if x > 0 else -1)


def fused(a, b, c):
    exact = all(map(math.isfinite, (a, b, c))) and Fraction(a) * Fraction(b) + Fraction(c)
    return exact or a * b + c


def clamped(x, low, high, to_whole=int):
    return 0 if math.isnan(x) else to_whole(min(max(x, low), high))


def pairwise(function):
    return lambda *pairs: tuple(map(function, *pairs))


def extreme(pick):
    return lambda *both: pick((x for x in both if x == x), key=lambda x: (x, math.copysign(1, x)), default=math.nan)


def from_bits(bit, size=32):
    return sum(bit(i) << i for i in range(size))


def permuted(a, b, selectors):
    chosen = [(signed((b << 32 | a) >> 8 * (selectors >> 4 * i & 7), 8), selectors >> 4 * i & 8) for i in range(4)]
    return sum(((byte >> 7 if sign else byte) & 255) << 8 * i for i, (byte, sign) in enumerate(chosen))


def extracted(a, start, length, is_signed):
    sign = a >> min(start + length - 1, 31) & 1 if is_signed and length else 0
    return from_bits(lambda i: a >> start + i & 1 if i < length and start + i < 32 else sign)


def dot_of_bytes(a, b, c):
    return c + sum(signed(a >> shift, 8) * signed(b >> shift, 8) for shift in range(0, 32, 8))


def e4m3(x):
    return rounded("e4m3", x, saturating=True)


def e5m2(x):
    return rounded("e5m2", x, saturating=True)


# The code, the kinds of its result and its operands, and its definition. A float result is then rounded to nearest.
# Code is an opcode, or an asm template, or C++ of `a`, `b` and `c` that starts with `=`.
EXACT = [
    ("add.s32", "s32 s32 s32", operator.add),
    ("sub.u64", "u64 u64 u64", operator.sub),
    ("mul.lo.s32", "s32 s32 s32", operator.mul),
    ("mul.hi.s32", "s32 s32 s32", lambda a, b: a * b >> 32),
    ("mul.hi.u64", "u64 u64 u64", lambda a, b: a * b >> 64),
    ("mul.wide.s32", "s64 s32 s32", operator.mul),
    ("mad.lo.u32", "u32 u32 u32 u32", lambda a, b, c: a * b + c),
    ("mad.hi.u32", "u32 u32 u32 u32", lambda a, b, c: (a * b >> 32) + c),
    ("mad.wide.u32", "u64 u32 u32 u64", lambda a, b, c: a * b + c),
    ("div.u32 %0, %1, 7;", "u32 u32", lambda a: a // 7),
    ("rem.u32 %0, %1, 0x1F;", "u32 u32", lambda a: a % 31),
    ("min.s32", "s32 s32 s32", min),
    ("max.u16", "u16 u16 u16", max),
    ("abs.s32", "s32 s32", abs),
    ("neg.s64", "s64 s64", operator.neg),
    ("and.b32", "u32 u32 u32", operator.and_),
    ("or.b64", "u64 u64 u64", operator.or_),
    ("xor.b16", "u16 u16 u16", operator.xor),
    ("not.b32", "u32 u32", operator.invert),
    ("shl.b32", "u32 u32 u32<40", operator.lshift),
    ("shr.s32", "s32 s32 u32<40", operator.rshift),
    ("shr.u64", "u64 u64 u32<70", operator.rshift),
    ("shf.l.wrap.b32", "u32 u32 u32 u32<70", lambda a, b, n: (b << 32 | a) << n % 32 >> 32),
    ("shf.l.clamp.b32", "u32 u32 u32 u32<70", lambda a, b, n: (b << 32 | a) << min(n, 32) >> 32),
    ("shf.r.wrap.b32", "u32 u32 u32 u32<70", lambda a, b, n: (b << 32 | a) >> n % 32),
    ("shf.r.clamp.b32", "u32 u32 u32 u32<70", lambda a, b, n: (b << 32 | a) >> min(n, 32)),
    ("lop3.b32 %0, %1, %2, %3, (0xF0 & 0xCC) | 0xAA;", "u32 u32 u32 u32", lambda a, b, c: a & b | c),
    ("lop3.b32 %0, %1, %2, %3, 0x1A;", "u32 u32 u32 u32", lambda a, b, c: (a & b | c) ^ a),
    ("prmt.b32", "u32 u32 u32 u32<65536", permuted),
    ("bfe.u32", "u32 u32 u32<40 u32<40", lambda *operands: extracted(*operands, False)),
    ("bfe.s32", "s32 u32 u32<40 u32<40", lambda *operands: extracted(*operands, True)),
    (
        "bfi.b32 %0, %1, %2, %3, 12;",
        "u32 u32 u32 u32<40",
        lambda a, b, at: from_bits(lambda i: (a >> i - at if at <= i < at + 12 else b >> i) & 1),
    ),
    ("popc.b64", "u32 u64", int.bit_count),
    ("clz.b32", "u32 u32", lambda a: 32 - a.bit_length()),
    ("brev.b32", "u32 u32", lambda a: from_bits(lambda i: a >> 31 - i & 1)),
    ("dp4a.s32.s32", "s32 s32 s32 s32", dot_of_bytes),
    ("mov.b32 %0, {%1, %2};", "u32 s16 s16", lambda low, high: high << 16 | low & 0xFFFF),
    ("mov.b64 {_, %0}, %1;", "u32 u64", lambda a: a >> 32),
    ("{ .reg .b8 b<4>; mov.b32 {b0, b1, b2, b3}, %1; cvt.s32.s8 %0, b2; }", "s32 u32", lambda a: signed(a >> 16, 8)),
    ("add.f32", "f32 f32 f32", operator.add),
    ("add.sat.f32", "f32 f32+ f32+", lambda a, b: min(a + b, 1)),
    ("mul.ftz.f32 %0, %1, 0f40000000;", "f32 f32", lambda a: 2 * a if abs(a) > 1e-38 else 0 * a),
    ("mul.f32 %0, %1, -1.5;", "f32 f32", lambda a: -1.5 * a),
    ("fma.rn.f32", "f32 f32 f32 f32", fused),
    ("div.rn.f64", "f64 f64+ f64+", operator.truediv),
    ("min.f32", "f32 f32 f32", extreme(min)),
    ("max.NaN.f32", "f32 f32 f32", lambda a, b: extreme(max)(a, b) if a == a and b == b else math.nan),
    ("copysign.f32 %0, 0fBF800000, %1;", "f32 f32", lambda a: -abs(a)),
    ("add.f16", "f16 f16 f16", operator.add),
    ("sub.f16x2", "f16x2 f16x2 f16x2", pairwise(operator.sub)),
    ("mul.rn.bf16x2", "bf16x2 bf16x2 bf16x2", pairwise(operator.mul)),
    ("fma.rn.f16x2", "f16x2 f16x2 f16x2 f16x2", pairwise(fused)),
    ("fma.rn.bf16x2", "bf16x2 bf16x2 bf16x2 bf16x2", pairwise(fused)),
    ("max.bf16x2", "bf16x2 bf16x2 bf16x2", pairwise(extreme(max))),
    ("neg.f16x2", "f16x2 f16x2", pairwise(operator.neg)),
    ("cvt.rn.f16.f32", "f16 f32", float),
    ("cvt.rn.f16.f64", "f16 f64", float),
    ("cvt.rz.bf16.f32", "bf16 f32", lambda a: rounded("bf16", a, math.trunc)),
    ("cvt.rm.f16.f32", "f16 f32", lambda a: rounded("f16", a, math.floor)),
    ("cvt.rp.f32.f64", "f32 f64", lambda a: rounded("f32", a, math.ceil)),
    ("cvt.f32.bf16", "f32 bf16", float),
    ("cvt.rn.f32.s64", "f32 s64", int),
    ("cvt.rna.tf32.f32", "u32 f32+", lambda a: torch.tensor(rounded("tf32", a, away)).view(torch.int32).item()),
    ("cvt.rn.bf16x2.f32", "bf16x2 f32 f32", lambda a, b: (b, a)),
    ("cvt.rn.relu.f16x2.f32 %0, %1, 0fBF800000;", "f16x2 f32+", lambda a: (0.0, a)),
    ("cvt.rn.satfinite.f16.f32", "f16 f32", lambda a: rounded("f16", a, saturating=True)),
    ("cvt.rn.satfinite.e4m3x2.f32", "e4m3x2 f32 f32", lambda a, b: (e4m3(b), e4m3(a))),
    ("cvt.rn.satfinite.e5m2x2.f16x2", "e5m2x2 f16x2", pairwise(e5m2)),
    ("cvt.rn.f16x2.e4m3x2", "f16x2 e4m3x2", tuple),
    ("cvt.rn.f16x2.e5m2x2", "f16x2 e5m2x2", tuple),
    ("cvt.rni.s32.f32", "s32 f32", lambda a: clamped(a, -(2**31), 2**31 - 1, round)),
    ("cvt.rzi.u16.f32", "u16 f32", lambda a: clamped(a, 0, 65535)),
    ("cvt.rmi.f32.f32", "f32 f32+", math.floor),
    ("cvt.sat.s8.s32", "s32 s32", lambda a: clamped(a, -128, 127)),
    ("cvt.u64.u32", "u64 s32", lambda a: a % 2**32),
    ("{ .reg .pred p; setp.lo.u32 p, %1, %2; selp.u32 %0, 5, 6, p; }", "u32 u32 u32", lambda a, b: 6 - (a < b)),
    ("{ .reg .pred p; setp.ne.f32 p, %1, %2; selp.u32 %0, 1, 0, p; }", "u32 f32 f32", lambda a, b: a < b or a > b),
    ("{ .reg .pred p; setp.geu.f32 p, %1, %2; selp.u32 %0, 1, 0, p; }", "u32 f32 f32", lambda a, b: not a < b),
    (
        "{ .reg .pred p, q; setp.lt.s32 p, %1, 0; setp.gt.and.s32 p|q, %2, 0, !p; not.pred p, p;"
        " mov.u32 %0, 0; @!p add.u32 %0, %0, 1; @q add.u32 %0, %0, 2; }",
        "u32 s32 s32",
        lambda a, b: 0 if a < 0 else 1 if b > 0 else 2,
    ),
    (
        r"{ .reg .u32 i, sum; .reg .pred more; mov.u32 i, 0; mov.u32 sum, 0; // a loop; with a label\n"
        " AGAIN: add.u32 sum, sum, i; { .reg .u32 i; mov.u32 i, 99; } add.u32 i, i, 1; setp.le.u32 more, i, %1;"
        " @more bra AGAIN; mov.u32 %0, sum; }",
        "u32 u32<20",
        lambda n: n * (n + 1) // 2,
    ),
    ("= __byte_perm(a, b, c & 0x7777)", "u32 u32 u32 u32", lambda a, b, c: permuted(a, b, c & 0x7777)),
    ("= __dp4a(a, b, c)", "s32 s32 s32 s32", dot_of_bytes),
    ("= __float2int_rn(a)", "s32 f32", lambda a: clamped(a, -(2**31), 2**31 - 1, round)),
    ("= __float2half_rz(a)", "f16 f32", lambda a: rounded("f16", a, math.trunc)),
    ("= __int2bfloat16_rn(a)", "bf16 s32", int),
    ("= __hfma2(a, b, c)", "bf16x2 bf16x2 bf16x2 bf16x2", pairwise(fused)),
    ("= __lows2half2(a, __lowhigh2highlow(b))", "f16x2 f16x2 f16x2", lambda a, b: (a[0], b[1])),
    ("= __nv_fp8_e4m3(a)", "e4m3 f32", e4m3),
    ("= __nv_fp8_e5m2(a)", "e5m2 bf16", e5m2),
    ("= __nv_fp8x2_e4m3(a)", "e4m3x2 f16x2", pairwise(e4m3)),
    ("= __nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E5M2)", "e5m2 f32", float),
    ("= __nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E4M3)", "e4m3 f32", lambda a: math.nan if abs(a) > 464 else a),
    ("= __nv_cvt_bfloat16raw2_to_fp8x2(a, __NV_SATFINITE, __NV_E4M3)", "e4m3x2 bf16x2", pairwise(e4m3)),
    ("= float(a)", "f32 e4m3", float),
    ("= int(a)", "s32 e4m3", lambda a: clamped(a, -448, 448)),
    ("= __half2(__nv_cvt_fp8x2_to_halfraw2(a.__x, __NV_E5M2))", "f16x2 e5m2x2", tuple),
    ("= float4(__nv_fp8x4_e4m3(make_float4(a, b, c, 1))).z", "f32 f32 f32 f32", lambda a, b, c: e4m3(c)),
]
# With an error that PTX allows.
APPROXIMATE = [
    ("ex2.approx.ftz.f32", "f32 f32+", lambda a: 2**a, 2e-6),
    ("lg2.approx.f32", "f32 f32+", math.log2, 2e-6),
    ("rcp.approx.ftz.f32", "f32 f32+", lambda a: 1 / a, 2e-6),
    ("rsqrt.approx.f32", "f32 f32+", lambda a: a**-0.5, 2e-6),
    ("sqrt.approx.f32", "f32 f32+", math.sqrt, 2e-6),
    ("div.approx.f32", "f32 f32+ f32+", operator.truediv, 2e-6),
    ("sin.approx.f32", "f32 f32+", math.sin, 2e-6),
    ("cos.approx.f32", "f32 f32+", math.cos, 2e-6),
    ("tanh.approx.f32", "f32 f32+", math.tanh, 1e-3),
    ("ex2.approx.f16", "f16 f16+", lambda a: 2**a, 2e-3),
    ("tanh.approx.bf16", "bf16 bf16+", math.tanh, 1e-2),
]
CASES = [case[:2] for case in EXACT + APPROXIMATE]
CPP_TYPES = {"f32": "float", "f64": "double", "f16": "__half", "bf16": "__nv_bfloat16", "u32": "unsigned", "s32": "int"}
CPP_TYPES |= {"f16x2": "__half2", "bf16x2": "__nv_bfloat162", "e4m3": "__nv_fp8_e4m3", "e5m2": "__nv_fp8_e5m2"}
CPP_TYPES |= {"e4m3x2": "__nv_fp8x2_e4m3", "e5m2x2": "__nv_fp8x2_e5m2"}


def plain_kinds(kinds):
    return [re.sub("[<+].*", "", kind) for kind in kinds.split()]


def register_for(kind):
    """Its constraint and its C++ type."""
    whole = "hrl"[width(kind) // 32], f"{'u' * (kind[0] != 's')}int{width(kind)}_t"
    return {"f32": ("f", "float"), "f64": ("d", "double")}.get(kind, whole)


def as_cuda(code, kinds):
    kinds = plain_kinds(kinds)
    if code.startswith("="):
        operands = "".join(f"auto {'abc'[i]} = as<{CPP_TYPES[kind]}>(in[{i}]); " for i, kind in enumerate(kinds[1:]))
        return f"{operands}put(out, {code[1:]});"
    registers = list(map(register_for, kinds))
    template = code if ";" in code else f"{code} {', '.join(f'%{i}' for i in range(len(kinds)))};"
    inputs = ", ".join(f'"{letter}"(as<{name}>(in[{i}]))' for i, (letter, name) in enumerate(registers[1:]))
    return f'{registers[0][1]} d; asm("{template}" : "={registers[0][0]}"(d) : {inputs}); put(out, d);'


@pytest.fixture(scope="module")
def results(device):
    """For each case, its operands and the result that the device gave for them."""
    cases = "\n".join(f"case {number}: {{ {as_cuda(*case)} break; }}" for number, case in enumerate(CASES))
    source = f"""#include <cuda_fp8.h>
        template <class T> __device__ T as(int64_t bits) {{ T value; memcpy(&value, &bits, sizeof(T)); return value; }}
        template <class T> __device__ void put(int64_t* out, T value) {{
            int64_t bits = 0;  // CUDA 13.0 stores the low byte of a half wrongly, if it is copied straight to `out`
            memcpy(&bits, &value, sizeof(T));
            *out = bits;
        }}
        __global__ void kernel(const int64_t* in, int64_t* out) {{
            const int index = blockIdx.x * blockDim.x + threadIdx.x;
            in += 3 * index, out += index;
            switch (blockIdx.x) {{ {cases} }}
        }}
        torch::Tensor run(torch::Tensor x) {{
            auto out = torch::empty({{x.size(0), x.size(1)}}, x.options());
            kernel<<<x.size(0), x.size(1)>>>(x.data_ptr<int64_t>(), out.data_ptr<int64_t>());
            return out;
        }}"""
    seeded = random.Random(0)
    drawn = [
        [[signed(draw(kind, seeded), 64) for kind in [*kinds.split()[1:], "u32<1", "u32<1"][:3]] for _ in range(COUNT)]
        for _, kinds in CASES
    ]
    out, seen = call(device, load(device, source), torch.tensor(drawn))
    assert seen.error is None
    return {
        code: [
            (list(map(decode, plain_kinds(kinds)[1:], operands)), decode(kinds.split()[0], result))
            for operands, result in zip(inputs, outputs, strict=True)
        ]
        for (code, kinds), inputs, outputs in zip(CASES, drawn, out.tolist(), strict=True)
    }


def stored(kind, value):
    if kind.endswith("x2"):
        return tuple(stored(kind[:-2], each) for each in value)
    return float(rounded(kind, value)) if kind in FLOATS else decode(kind, int(value))


@pytest.mark.parametrize(("code", "kinds", "definition"), EXACT, ids=[case[0][:40] for case in EXACT])
def test_an_instruction_gives_what_its_definition_does(results, code, kinds, definition):
    for operands, result in results[code]:
        assert repr(result) == repr(stored(kinds.split()[0], definition(*operands))), operands  # NaN and -0.0 too


@pytest.mark.parametrize(("code", "kinds", "definition", "error"), APPROXIMATE, ids=[case[0] for case in APPROXIMATE])
def test_an_approximate_function_is_as_near_as_ptx_promises(results, code, kinds, definition, error):
    for operands, result in results[code]:
        assert result == pytest.approx(definition(*operands), rel=error, abs=error)
