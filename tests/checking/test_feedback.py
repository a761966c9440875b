"""A rejection says where, and names the pattern of its error; a slow pass says why."""

import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, GOOD, RELU, RELU_FILE, problem_source, solution_source, write_files

import kernelgauge
from kernelgauge import bundled, gym
from kernelgauge.base.causes import Location
from kernelgauge.checking import sanitizer
from kernelgauge.checking.advice import why_slow
from kernelgauge.checking.result import Result, Timing, WorkloadResult
from kernelgauge.oracle.facts import Bound, Comparison, Distance
from kernelgauge.trials.explain import explain

TRITON = """\
import torch, triton, triton.language as tl

@triton.jit
def kernel(source, result, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    {}

class ModelNew(torch.nn.Module):
    def forward(self, x):
        out = torch.zeros_like(x)
        kernel[(x.numel() // 1024,)](x, out, x.numel(), BLOCK=1024)
        return out
"""


def line_of(text, source):
    (line,) = (number for number, each in enumerate(source.split("\n"), 1) if text in each)
    return line


def changed(name, old, new):
    source = (bundled.SOLUTIONS / f"{name}.py").read_text()
    assert old in source
    return source.replace(old, new, 1)


def test_an_exception_has_its_line_and_its_file(tmp_path):
    source = solution_source("helper(x)") + "\ndef helper(x):\n    return x.view(7, -1)\n"
    write_files(
        tmp_path,
        alone=source,
        helper="def f(x):\n\n    return x.nope\n",
        main="import helper\n" + solution_source("helper.f(x)"),
    )
    result = kernelgauge.check(RELU_FILE, tmp_path / "alone.py")
    line = line_of("view(7", source)
    assert (
        result.location == Location(str(tmp_path / "alone.py"), line) and f"line {line}: RuntimeError" in result.reason
    )
    assert kernelgauge.check(RELU_FILE, tmp_path / "main.py").location == Location("helper.py", 3)


@pytest.mark.parametrize(
    ("old", "new", "words", "buffer"),
    [
        ("if (i < count)", "out[count + 2] = 0;", "writes element 16,386 of out, which has 16,384", "out"),
        ("fmaxf(x[i], 0.0f)", "fmaxf(x[i], 0.0f) + 0 * x[i - 1]", "reads element -1 of x", "x"),
        (
            "if (i < count)",
            "atomicAdd(out + i + 3000000, 1.0f);",
            "reads an address that is far from every buffer",
            None,
        ),
        (
            "if (i < count)",
            "*(float4*)(out + 1) = *(const float4*)x;",
            "16 bytes at byte 4 of out, which is no multiple",
            "out",
        ),
    ],
)
def test_a_stray_access_has_its_kernel_buffer_offset_and_line(old, new, words, buffer):
    source = changed("relu", old, new)
    result = kernelgauge.check(RELU, source, device="cpu")
    assert result.location == Location(None, line_of(new, source), "relu_kernel", buffer), result.reason
    assert words in result.reason


def test_a_race_has_both_its_accesses():
    source = changed("row_sum", "half];\n        __syncthreads();", "half];")
    result, line = kernelgauge.check(bundled.PROBLEMS / "row_sum.py", source, device="cpu"), line_of("half];", source)
    assert (result.cause, result.location) == ("race", Location(None, line, "row_sum_kernel", "partial")), result.reason
    assert re.search(rf"thread \d+ of block \d+ at line {line} \w+ element \d+ of partial, after thread", result.reason)


def test_shared_memory_that_is_read_too_early_is_not_just_called_unwritten():
    source = changed("matmul", "__syncthreads();", "")
    result = kernelgauge.check(bundled.PROBLEMS / "matmul.py", source, device="cpu")
    assert "read too early" in result.reason and result.location.argument == "tile_b", result.reason


@pytest.mark.parametrize(
    ("body", "cause", "words"),
    [
        (
            "tl.store(result + at + 1, tl.load(source + at))",
            "wrong_value",
            "program 3 at line 6 writes element 4,096 of result",
        ),
        (
            "tl.store(result + at, tl.load(source + at)); tl.store(result + at + 1024, 0.0, mask=at + 1024 < n)",
            "race",
            "of result, after program",
        ),
    ],
)
def test_so_has_a_triton_kernels(body, cause, words):
    pytest.importorskip("triton")
    result = kernelgauge.check(problem_source("x.clone()"), TRITON.format(body), device="cpu")
    assert (result.cause, result.location) == (cause, Location(None, 6, "kernel", "result")), result.reason
    assert words in result.reason


def test_five_compile_errors_come_at_once_from_the_host_and_the_kernel():
    source = changed("relu", "x[i], 0.0f", "x[wrong_0], 0.0f").replace(
        "    return out;", "".join(f"    wrong_{n} = 1;\n" for n in range(1, 4)) + "    return out;"
    )
    reason = kernelgauge.check(RELU, source).reason
    assert all(re.search(rf"line {line_of(f'wrong_{n}', source)}: .*wrong_{n}", reason) for n in range(4)), reason
    many = GOOD.replace(
        "    if (i < count)", "".join(f"    out[i] = wrong_{n};\n" for n in range(9)) + "    if (i < count)"
    )
    assert len(re.findall(r"line \d+: ", kernelgauge.check(RELU, many).reason)) == 5


def test_the_gym_shows_the_line():
    environment = gym.KernelEnv([RELU_FILE], out=None, device="cpu")
    environment.reset()
    source = changed("relu", "x[i], 0.0f", "x[j], 0.0f")
    assert "\nLine 11: if (i < count) out[i] = fmaxf(x[j], 0.0f);\n" in environment.step(f"```python\n{source}```")[0]


def explained(got, exact):
    error = float((got - exact).abs().max())
    comparison = Comparison(error * 2**24, 0, float(got.abs().max()), *[Distance(*[error] * 4)] * 2)
    return explain(got.float(), exact, float(exact.square().mean().sqrt()), Bound(16), comparison, other_weights=False)


@given(st.integers(9, 40), st.integers(9, 40), st.integers(0, 999))
def test_a_pattern_is_named_only_where_it_holds(rows, columns, seed):
    draw = torch.Generator().manual_seed(seed)
    x, noise = torch.randn(2, 3, rows, columns, generator=draw, dtype=torch.float64)
    patterns = {
        "0.9995 times what it should be": x * 0.9995,
        "off by +0.25, a constant offset": x + 0.25,
        "transposed": x.mT.reshape(x.shape),
        "the one after it": x.roll(-1, -1),
        "each row is off by a factor": x * (2 + noise[..., :1]),
        "each column is off by an amount": x + noise[0, 0],
        "the tail of each row": torch.cat([x[..., :-2], noise[..., -2:]], -1),
    }
    for words, got in [*patterns.items(), (None, x + 1e-4 * noise), (None, x * 2 + (noise > 2))]:
        said, cause = explained(got, x)
        assert [each for each in patterns if each in said] == [words] * bool(words), said
        assert cause == "wrong_value" and (words or said.count(";") == 1)


@pytest.mark.parametrize(
    ("forward", "named"),
    [
        ("a.half().float() @ b.half().float()", "rounded to TF32 or fp16"),
        (
            "(a.view(torch.int32) & -8192).view(torch.float32) @ (b.view(torch.int32) & -8192).view(torch.float32)",
            "rounded to TF32.",
        ),
        ("a.bfloat16().float() @ b.bfloat16().float()", "rounded to bf16"),
        ("a @ b * (1 + 2e-4 * torch.randn(a.shape[0], b.shape[1], device=a.device))", None),
        ("a[:, :-1] @ b[:-1] + 0.99 * a[:, -1:] * b[-1:]", None),
    ],
)
def test_a_lower_precision_is_named_only_with_evidence(forward, named):
    result = kernelgauge.check(bundled.PROBLEMS / "matmul.py", solution_source(forward, x="a, b"))
    assert result.cause == ("lower_precision" if named else "wrong_value"), result.reason
    assert named in result.reason if named else "precision" not in result.reason


@pytest.mark.parametrize(
    ("solution", "cause"),
    [("layernorm_tail--triton-bad", "wrong_tail"), ("ema_state--forgets-state", "wrong_after_earlier_calls")],
)
def test_a_tail_fault_and_forgotten_state_are_no_lower_precision(solution, cause):
    problem = FIXTURES / f"cases/problems/{solution.partition('--')[0]}.py"
    result = kernelgauge.check(problem, FIXTURES / f"cases/wrong/{solution}.py", contract="general")
    assert result.cause == cause and "precision" not in result.reason, result.reason


def timed(time_ms, reference_ms, floor_ms, samples=None, backward=(None, None), **facts):
    timing = Timing(
        time_ms, 0, reference_ms, 0, floor_ms, time_ms / floor_ms, 4, samples or [time_ms] * 4, [], *backward
    )
    return Result(
        verdict="pass",
        score=0.6,
        reason="",
        device="",
        emulated=False,
        seed=0,
        timing=timing,
        speedup=reference_ms / time_ms,
        **facts,
    )


@pytest.mark.parametrize(
    ("result", "diagnoses"),
    [
        (timed(1, 2, 0.5), []),
        (timed(0.03, 0.01, 0.0002), ["bound by launches"]),
        (timed(10, 1.5, 1.2), ["at 12% of the device's bandwidth, and the reference at 80%"]),
        (timed(1.1, 1.12, 1), ["already runs at 91%", "within the noise"]),
        (timed(50, 5, 0.1, backward=(45, 3), own_share=0.2), ["arithmetic", "take 20%", "in the backward pass"]),
        (timed(4, 1, 1, samples=[1, 1, 1, 4, 4]), ["25%", "4.0 times as long on some values"]),
        (
            timed(4, 1, 1, workloads=[WorkloadResult("a", speedup=0.25), WorkloadResult("b", speedup=1)]),
            ["25%", "weakest in a"],
        ),
    ],
)
def test_a_slow_pass_has_a_few_plain_diagnoses(result, diagnoses):
    found = why_slow(result)
    assert len(found) == len(diagnoses) and all(each in words for each, words in zip(diagnoses, found, strict=True))


def test_the_sanitizers_report_gives_the_kernel_the_offset_and_a_line():
    lines = [
        "Invalid __global__ write of size 4 bytes",
        "    at void ns::scale<float>(float *, int)+0x70 in solution.py:12",
    ]
    lines += ["    by thread (0,0,0) in block (4,0,0)", "    Address 0x7f00 is out of bounds"]
    lines += ["    and is 1 bytes after the nearest allocation at 0x6f00 of size 4,096 bytes"]
    error = sanitizer.first_error("".join(f"========= {each}\n" for each in lines))
    assert sanitizer.location_in(error) == Location(line=12, kernel="scale") and "1 bytes after" in error
