import ast
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge import bundled
from kernelgauge.build.device_part import device_part
from kernelgauge.build.host_part import host_part
from kernelgauge.build.instrument import emulate
from kernelgauge.build.unit import Unit
from kernelgauge.devices.solution import Solution
from kernelgauge.mutate.catalogue import CATALOGUE, describe_rules
from kernelgauge.mutate.export import export_solution
from kernelgauge.mutate.mutations import find_mutations, mutated_source

KERNEL = """__global__ void k(const float* x, float* y, int m, int n, float e) {{
    __shared__ float s[4][4]; float a, b; int i, j; {} }}"""
HOST = "void launch(float* x, int m, int n) {{ {} }}"
HALF = "__half2float(__float2half({}))"

# A rule, some code, and every mutant that the rule makes of it.
CHANGES = [
    ("add-to-subtract", "a = a + b; i = i + j;", ["a = a - b; i = i + j;"]),
    ("subtract-to-add", "a = x[i - 1] - b;", ["a = x[i - 1] + b;"]),
    ("multiply-to-add", "a = e - a * b;", ["a = e - (a + b);"]),
    ("multiply-to-divide", "a *= b;", ["a /= b;"]),
    ("divide-to-multiply", "a = b / n;", ["a = b * n;"]),
    ("swap-subtraction", "a = a * e - b;", ["a = b - (a * e);"]),
    ("swap-division", "a = 1.f / b;", ["a = b / 1.f;"]),
    ("drop-term", "a = x[i] + b;", ["a = x[i];"]),
    ("drop-factor", "a = b * e;", ["a = b;"]),
    ("drop-negation", "a = expf(-b);", ["a = expf(b);"]),
    ("accumulate-to-assign", "a += b; i += j;", ["a = b; i += j;"]),
    ("accumulate-to-subtract", "a += b;", ["a -= b;"]),
    ("negate-store", "s[i][j] = a; y[i] = b;", ["s[i][j] = a; y[i] = -(b);"]),
    (
        "swap-thread-axis",
        "i = threadIdx.x; j = threadIdx.y;",
        ["i = threadIdx.y; j = threadIdx.y;", "i = threadIdx.x; j = threadIdx.x;"],
    ),
    (
        "swap-block-axis",
        "i = blockIdx.z / blockIdx.x;",
        ["i = blockIdx.x / blockIdx.x;", "i = blockIdx.z / blockIdx.z;"],
    ),
    ("block-dim-to-grid-dim", "i += blockDim.x;", ["i += gridDim.x;"]),
    ("drop-offset", "a = x[i + j];", ["a = x[i];", "a = x[j];"]),
    ("wrong-stride", "a = x[i * n];", ["a = x[i * m];"]),
    ("divide-to-modulo", "i = j / n;", ["i = j % n;"]),
    ("modulo-to-divide", "i = j % n;", ["i = j / n;"]),
    ("load-next-element", "y[i] = x[i >> 1];", ["y[i] = x[(i >> 1) + 1];"]),
    ("load-next-shared", "a = s[i][j];", ["a = s[i][j + 1];"]),
    ("transpose-subscripts", "s[i][j] = a;", ["s[j][i] = a;"]),
    ("halve-warp-size", "a = __shfl_sync(~0u, a, i % 32);", ["a = __shfl_sync(~0u, a, i % 16);"]),
    ("shuffle-wrong-way", "a = __shfl_down_sync(~0u, a, i);", ["a = __shfl_up_sync(~0u, a, i);"]),
    ("swap-size-arguments", "k<<<1, 1>>>(x, m, n);", ["k<<<1, 1>>>(x, n, m);"]),
    ("swap-launch-axes", "dim3 g(m, n), h(m, n); k<<<g, 1>>>();", ["dim3 g(n, m), h(m, n); k<<<g, 1>>>();"]),
    ("max-to-min", "a = fmaxf(a, b); i = max(i, j);", ["a = fminf(a, b); i = max(i, j);"]),
    ("min-to-max", "a = std::min(a, b);", ["a = std::max(a, b);"]),
    ("identity-to-zero", "float c = -FLT_MAX;", ["float c = 0.0f;"]),
    ("zero-to-one", "float c = 0; int d = 0;", ["float c = 1.0f; int d = 0;"]),
    ("drop-clamp", "a = fmaxf(b, 0.f); a = fmaxf(a, b);", ["a = b; a = fmaxf(a, b);"]),
    ("drop-abs", "a = fabsf(a - b);", ["a = (a - b);"]),
    ("drop-root", "a = sqrtf(b);", ["a = b;"]),
    ("invert-root", "a = rsqrtf(b);", ["a = sqrtf(b);"]),
    ("wrong-base", "a = logf(b);", ["a = log2f(b);"]),
    ("flip-comparison", "if (a > b) i = j;", ["if (a < b) i = j;"]),
    ("break-ties-otherwise", "if (a > b) i = j;", ["if (a >= b) i = j;"]),
    ("one-branch-only", "a = b > 0 ? b : e;", ["a = true ? b : e;", "a = false ? b : e;"]),
    ("count-minus-one", "a = b / n;", ["a = b / (n - 1);"]),
    ("drop-guard", "if (i >= n) return; if (j == 0) a = b;", ["if (false) return; if (j == 0) a = b;"]),
    ("drop-half-of-guard", "if (i < m && j < n) a = b;", ["if (i < m) a = b;", "if (j < n) a = b;"]),
    ("guard-and-to-or", "if (i < m && j < n) a = b;", ["if (i < m || j < n) a = b;"]),
    ("less-to-less-equal", "if (i < n) a = b;", ["if (i <= n) a = b;"]),
    ("less-equal-to-less", "if (i <= n) a = b;", ["if (i < n) a = b;"]),
    ("greater-equal-to-greater", "if (i >= n) return;", ["if (i > n) return;"]),
    ("skip-first-trip", "for (int k = i; k < n; k += m);", ["for (int k = i + m; k < n; k += m);"]),
    ("skip-last-element", "for (int k = 0; k < n; ++k);", ["for (int k = 0; k < n - 1; ++k);"]),
    ("skip-last-halving", "for (int k = n; k > 0; k >>= 1);", ["for (int k = n; k > 1; k >>= 1);"]),
    ("floor-tile-count", "i = (n + m - 1) / m;", ["i = n / m;"]),
    (
        "floor-grid-size",
        "int b = (n + 31) / 32, c = (n + 31) / 32; k<<<b, 32>>>();",
        ["int b = n / 32, c = (n + 31) / 32; k<<<b, 32>>>();"],
    ),
    ("skip-last-block", "dim3 g(m); k<<<g, 1>>>();", ["dim3 g(m); k<<<dim3(g.x - 1, g.y, g.z), 1>>>();"]),
    ("remove-barrier", "if (i) __syncthreads(); a = b;", ["if (i) ; a = b;"]),
    ("barrier-to-syncwarp", "__syncthreads();", ["__syncwarp();"]),
    ("barrier-too-early", "a = b; __syncthreads();", ["__syncthreads(); a = b;"]),
    ("barrier-too-late", "__syncthreads(); a = b;", ["a = b; __syncthreads();"]),
    ("barrier-after-loop", "while (i) { a = b; __syncthreads(); }", ["while (i) { a = b; } __syncthreads();"]),
    ("remove-syncwarp", "__syncwarp(); a = b;", ["a = b;"]),
    ("atomic-to-plain", "atomicAdd(&y[i], a);", ["y[i] += a;"]),
    ("drop-volatile", "volatile float* v = y;", ["float* v = y;"]),
    ("half-store", "y[i] = a;", [f"y[i] = {HALF.format('a')};"]),
    ("half-load", "a = x[i]; f(&x[i]);", [f"a = {HALF.format('x[i]')}; f(&x[i]);"]),
    ("half-accumulator", "a += b;", [f"a = {HALF.format('a + (b)')};"]),
    ("double-to-float", "double c = a;", ["float c = a;"]),
    ("drop-max-subtraction", "a = expf(x[i] - b) / expf(x[j] - b);", ["a = expf(x[i]) / expf(x[j]);"]),
    ("drop-epsilon", "a = rsqrtf(b + e) + e;", ["a = rsqrtf(b) + e;"]),
    ("nudge-constant", "a = 0.5f;", ["a = 0.5005f;"]),
    ("shorten-constant", "a = 0.70710678f;", ["a = 0.707f;"]),
    ("fast-intrinsic", "a = expf(b);", ["a = __expf(b);"]),
]
RELU = (bundled.SOLUTIONS / "relu.py").read_text()


def squeezed(text):
    return re.sub(r"\s+", " ", text)


@pytest.mark.parametrize(("rule", "before", "after"), CHANGES, ids=[change[0] for change in CHANGES])
def test_a_rule_makes_its_change_and_no_other(rule, before, after):
    frame = HOST if "<<<" in before else KERNEL
    source = frame.format(before)
    made = [squeezed(mutated_source(source, each.edits)) for each in find_mutations(source) if each.rule == rule]
    assert sorted(made) == sorted(squeezed(frame.format(each)) for each in after)


def test_every_rule_has_a_test_and_an_id_of_its_own():
    assert sorted(rule["id"] for rule in describe_rules()) == sorted(change[0] for change in CHANGES)
    assert len(CATALOGUE) == 6


@pytest.mark.parametrize(
    "solution",
    [
        RELU,
        RELU.replace('source = """', 'source = r"""// é \\d \' "\n'),
        RELU.replace("256", "@THREADS").replace(
            "cuda_sources=source", 'cuda_sources=[source.replace("@THREADS", "256")]'
        ),
        "from __future__ import annotations\n"
        + RELU.replace("import load_inline", "import load_inline as jit")
        .replace("= load_inline(", "= jit(")
        .replace("=source,", '=source.replace("256", "128"),'),
    ],
    ids=["literal", "raw literal", "computed", "computed and renamed"],
)
def test_an_export_builds_exactly_the_mutant(emulator, solution):
    def source_of(text):
        return Solution(text, emulator).load_inline.loaded[0].extension.cuda

    original = source_of(solution)
    edits = next(each.edits for each in find_mutations(original) if each.rule == "max-to-min")
    exported = export_solution(solution, [original], 0, edits)
    assert source_of(exported) == mutated_source(original, edits) != original
    assert "kernelgauge" not in exported


SOURCES = [ast.parse(path.read_text()).body[3].value.value for path in sorted(bundled.SOLUTIONS.glob("*.py"))]


@given(
    st.sampled_from(SOURCES),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), st.text('{}()<>;#"é\n/*', max_size=3))),
)
def test_damaged_source_is_split_and_mutated_without_a_crash(source, cuts):
    for where, length, filling in cuts:
        start = int(where * len(source))
        source = source[:start] + filling + source[start + length :]
    unit = Unit(source)
    assert host_part(unit).count("\n") == device_part(unit, []).count("\n") == source.count("\n")
    assert all(edit.end <= len(unit.source) for edit in emulate(unit))
    assert all(mutated_source(source, each.edits) != source for each in find_mutations(source))


def test_code_nested_past_the_limit_is_left_alone():
    assert find_mutations(KERNEL.format("a = " + "b + " * 5000 + "b;")) == []
