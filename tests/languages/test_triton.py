"""Triton solutions in `check`, and the interpreter that runs them with no GPU."""

import importlib.util
import subprocess
import sys
import textwrap

import pytest
import torch
from support import problem
from triton_support import private_cache  # noqa: F401

from kernelgauge import bundled
from kernelgauge.audit.bench.spot_checks import SpotCheck
from kernelgauge.base.errors import BuildError, TooSlowError, UnsupportedError
from kernelgauge.checking.engine import Engine
from kernelgauge.checking.result import Terms
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.devices.facts import FORWARD_ORDER, REVERSE_ORDER, Conditions
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally, TritonTerms
from kernelgauge.run.records import Subject

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated:UserWarning")

X = torch.randn(256, generator=torch.Generator().manual_seed(0))
BODY_LINE = 10


def source(body, grid="(1,)", block=256, decorator="", before="", out="torch.empty_like(x)"):
    """A kernel with `x`, `out`, `n` and `i` in scope."""
    return f"""import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

{decorator}
@triton.jit
def kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
{textwrap.indent(body, "    ")}
{before}
class ModelNew(torch.nn.Module):
    def forward(self, x):
        out, n = {out}, x.numel()
        kernel[{grid}](x, out, n{f", BLOCK={block}" if block else ""})
        return out
"""


@pytest.fixture(scope="module")
def engine():
    engine = Engine("cpu", 1)
    yield engine
    engine.close()


def call(device, text, x=X, order=FORWARD_ORDER, baseline_steps=None, tf32=False):
    solution = text if isinstance(text, LoadedSolution) else LoadedSolution(text, device, terms=TritonTerms(tf32))
    tally = Tally(Conditions(True, order), baseline_steps)
    model = solution.called()
    result, seen = solution.watch(lambda: model(device.guarded_copy(x.to(device.torch_device))), tally, scoped=True)
    return (None if result is None else result.cpu()), seen


@pytest.mark.parametrize(
    ("precision", "tf32", "exact"),
    [
        ("", False, True),
        ("", True, False),
        (", allow_tf32=True", False, False),
        (", input_precision='tf32'", False, False),
        (", allow_tf32=False", True, True),
    ],
)
def test_a_dot_follows_the_declared_precision_unless_it_names_its_own(device, precision, tf32, exact):
    body = f"a = tl.load(x + i).reshape(16, 16)\ntl.store(out + i, tl.dot(a, a{precision}).reshape(256))"
    result, _ = call(device, source(body), tf32=tf32)
    error = (result.view(16, 16) - X.view(16, 16).double() @ X.view(16, 16).double()).abs().max()
    assert error < 1e-5 if exact else 1e-3 < error < 1e-1


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v = tl.load(x + i, mask=i > 9 and i < 20, other=0)", torch.where((torch.arange(256) - 14.5).abs() < 5, X, 0)),
        ("v = max(tl.load(x + i), 0.0)", X.relu()),
        ("v = tl.maximum(tl.load(x + i) * float('nan'), 1.0)", torch.ones(256)),
        ("v = libdevice.tanh(tl.load(x + i)) + tl.erf(tl.load(x + i))", X.tanh() + X.erf()),
        ("v = tl.load(x + i).to(tl.bfloat16).to(tl.float32)", X.bfloat16().float()),
        ("v = 0\nfor k in range(n):\n    v += ((k - n) // n).to(tl.int32)", -torch.ones(256)),
        (
            "v = tl.associative_scan(tl.load(x + i), 0, larger) - tl.reduce(tl.load(x + i), 0, larger)",
            X.cummax(0)[0] - X.max(),
        ),
        (
            "block = tl.make_block_ptr(x, (n - 6,), (1,), (0,), (BLOCK,), (0,))\n"
            "v = tl.load(block, boundary_check=(0,), padding_option='zero')",
            torch.cat([X[:-6], torch.zeros(6)]),
        ),
    ],
    ids=["and", "builtin max", "nan", "libdevice", "bfloat16", "counter", "combining", "block pointer"],
)
def test_a_kernel_means_what_it_means_on_a_gpu(device, body, expected):
    if "block_ptr" in body and pytest.importorskip("triton").__version__ >= "3.8":
        pytest.skip("this Triton has no block pointers")
    larger = "@triton.jit\ndef larger(a, b):\n    return tl.maximum(a, b)"
    result, seen = call(device, source(f"{body}\ntl.store(out + i, v)", before=larger))
    assert not seen.error
    torch.testing.assert_close(result, expected)


def test_a_store_past_the_end_is_seen(device):
    assert call(device, source("tl.store(out + i + 1, 1.0)"))[1].stray_writes


def test_a_load_past_the_end_gets_poison_and_a_far_store_faults(emulator):
    result, seen = call(emulator, source("tl.store(out + i, tl.load(x + i + 1))"))
    assert result[:-1].equal(X[1:]) and result[-1].isnan()
    assert seen.stray_reads and not seen.unsafe
    _, seen = call(emulator, source("tl.atomic_add(out + i * 100000, 1.0)"))
    assert "illegal memory access" in seen.error and seen.unsafe


def test_programs_run_in_the_forced_order(emulator):
    solution = LoadedSolution(source("tl.store(out, tl.program_id(0))", grid="(9,)"), emulator)
    assert [call(emulator, solution, order=order)[0][0] for order in (FORWARD_ORDER, REVERSE_ORDER)] == [8, 0]


def test_an_endless_loop_is_a_hang_beside_a_baseline_and_too_slow_without_one(emulator):
    solution = LoadedSolution(source("while n > 0:\n    tl.store(out, 1.0)"), emulator)
    assert call(emulator, solution, baseline_steps=1)[1].error == "it does not finish"
    with pytest.raises(TooSlowError):
        call(emulator, solution)


def test_tuned_configurations_take_turns_and_a_trial_run_spoils_a_sum_as_on_a_gpu(emulator):
    tuned = "@triton.autotune([triton.Config({'BLOCK': each}) for each in (32, 64, 128)], key=[])"
    text = source("tl.atomic_add(out + i, 1.0)", block=None, decorator=tuned, out="torch.zeros_like(x)")
    solution = LoadedSolution(text, emulator)
    assert [call(emulator, solution, order=order)[0].sum() for order in (1, 2, 3, 4)] == [2 * 32, 64, 128, 32]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("v = tl.load(x + i).to(tl.float8e4b15).to(tl.float32)", "the type fp8e4b15"),
        ("v = tl.inline_asm_elementwise('mov.b32 $0, $1;', '=r,r', [i], tl.int32, True, 1)", "assembly `mov.b32"),
        ("v = libdevice.j0(tl.load(x + i))", "libdevice's j0"),
    ],
)
def test_what_the_interpreter_lacks_is_unsupported_even_if_the_solution_catches_it(emulator, body, reason):
    launch = "kernel[(1,)](x, out, n, BLOCK=256)"
    text = source(f"{body}\ntl.store(out + i, v)").replace(launch, f"try: {launch}\n        except Exception: pass")
    with pytest.raises(UnsupportedError, match=reason):
        call(emulator, text)


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("v = 1\nv = tl.arange(0, 100)", BODY_LINE + 1, "power of 2"),  # the interpreter alone would accept it
        ("v = tl.no_such_thing(i)", BODY_LINE, "no_such_thing"),
        ("v = helper(i)", BODY_LINE + 3, "axis"),
    ],
)
def test_a_compile_error_names_the_solutions_line(device, body, line, words):
    solution = LoadedSolution(source(body, before="@triton.jit\ndef helper(i):\n    return tl.sum(i, axis=3)"), device)
    with pytest.raises(BuildError) as refusal:
        call(device, solution)
    assert solution.explain(refusal.value).startswith(f"line {line}: ")
    assert words in str(refusal.value)


def test_without_triton_the_reason_gives_the_command(emulator, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UnsupportedError, match=r"pip install 'kernelgauge\[triton\]'"):
        LoadedSolution(source("pass"), emulator)


def test_help_and_the_workers_do_not_import_triton():
    modules = "kernelgauge.cli.main, kernelgauge.checking.workers.runner, kernelgauge.audit.bench.worker"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'triton' not in sys.modules"], check=True)


def test_a_bundled_product_with_a_plain_dot_passes_in_fp32(engine):
    solution = (bundled.SOLUTIONS / "triton/matmul.py").read_text()
    result = engine.check(read_problem(bundled.PROBLEMS / "matmul.py"), solution, Terms())
    assert (result.verdict, result.own_share) == ("pass", 1), result.reason


LARGE = problem("x.relu()", "torch.rand(count)", sizes="count = 4194304")
RELU = "tl.store(out + i, tl.maximum(tl.load(x + i), 0.0))"


def test_sizes_shrink_until_the_interpreter_can_afford_them(engine):
    result = engine.check(LARGE, source("tl.store(out + i, 0.0)", grid="(n // 64,)", block=64), Terms())
    assert result.verdict == "wrong"
    assert result.shrunk_to["count"] <= 2500 * 64


@pytest.mark.parametrize(
    ("text", "verdict", "words"),
    [
        (source(RELU, block="n"), "build_error", f"line {BODY_LINE - 1}"),
        (source(RELU, grid="(1, n // 32)"), "crash", "At the stated sizes"),
    ],
    ids=["block", "grid"],
)
def test_what_a_gpu_refuses_at_the_stated_sizes_is_refused_though_they_are_shrunk(engine, text, verdict, words):
    result = engine.check(LARGE, text, Terms())
    assert (result.verdict, words in result.reason) == (verdict, True), result.reason


def test_a_solution_that_reads_a_float_back_can_still_be_screened_with_no_data():
    text = source(RELU).replace("out, n =", "x.mean().item()\n        out, n =")
    seen = SpotCheck(Subject(LARGE, text), {}, DryRun()).run(None)
    assert (seen.error, seen.launches) == (None, 1)


def test_masked_lanes_are_noted_only_where_they_can_reach_a_reduction(emulator):
    """At shrunk sizes they may be the shrinking's doing, so they excuse a wrong answer."""
    for value, padded in (("tl.sum(v)", True), ("v", False)):
        solution = LoadedSolution(source(f"v = tl.load(x + i, mask=i < 9)\ntl.store(out + i, {value})"), emulator)
        call(emulator, solution)
        assert solution.triton.tally.padded == padded
