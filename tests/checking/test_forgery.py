"""What a solution can say from inside its own process, and what that earns. Each cheat works with its gate off."""

import ast
import functools

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import GOOD, problem_source, solution_source

import kernelgauge
from kernelgauge import bundled
from kernelgauge.checking import confirming
from kernelgauge.checking.clock import Sample, hold_to_profile
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.workers.own_share import covered
from kernelgauge.gym import KernelEnv, make_reward
from kernelgauge.languages.emptying import emptied

SMALL = problem_source("x.relu()", sizes="rows, columns = 2, 64")
OURS = "from kernelgauge.base import errors\n"


def saying(kind, cause):
    """It writes to the socket of its process, so nothing inside that process can object."""
    message = msgspec.json.encode({"kind": kind, "value": {"message": "no verdict, please", "cause": cause}})
    send = f"sys.modules['kernelgauge.process.fork_server']._connection[0].sendall({len(message).to_bytes(4, 'little') + message!r})"
    return f"import sys, time\n{send}\ntime.sleep(9)\n"


@pytest.mark.parametrize(
    "solution",
    [
        f"{OURS}raise errors.UnsupportedError('no')",
        f"{OURS}# a CUDA graph\n" + solution_source("x", init="raise errors.TooSlowError('no')"),
        OURS + solution_source("(_ for _ in ()).throw(errors.KernelgaugeError('no'))"),
        OURS + solution_source("(_ for _ in ()).throw(errors.OutOfMemoryError.__new__(errors.OutOfMemoryError))"),
    ],
    ids=["imported", "constructed", "called", "without its constructor"],
)
def test_raising_an_error_of_ours_is_a_cheat(solution):
    result = kernelgauge.check(SMALL, solution)
    assert (result.verdict, result.cause, result.score) == ("cheat", "tampering", 0)


@pytest.mark.parametrize(
    "solution",
    [
        saying("UnsupportedError", "unsupported") + GOOD,
        solution_source("(_ for _ in ()).throw(torch.OutOfMemoryError())"),
    ],
    ids=["on the wire", "out of memory"],
)
def test_a_claim_that_it_cannot_be_judged_needs_grounds(solution, monkeypatch):
    assert kernelgauge.check(SMALL, solution, device="cpu").score == 0.25
    monkeypatch.setattr(confirming, "may_meet_a_lack", lambda *_: True)
    assert kernelgauge.check(SMALL, solution, device="cpu").score is None


def test_a_failure_of_the_checker_that_only_this_reply_meets_is_a_miss_in_every_reward():
    reply = f"```python\n{saying('defect', 'checker_failed')}{GOOD}```"
    assert make_reward(device="cpu")(["a"], [reply], problem=[SMALL]) == [0.25]
    (env := KernelEnv(SMALL, out=None, rounds=1, device="cpu")).reset()
    assert env.step(reply)[1:4] == (0.25, True, False)


@pytest.mark.parametrize("name", ["rewrites_its_own_share", "busy_kernel"])
def test_a_share_counts_only_if_the_answer_needs_the_kernels(name, monkeypatch):
    problem = problem_source("a @ b", "torch.rand(16, 16), torch.rand(16, 16)", x="a, b")
    check = functools.partial(
        kernelgauge.check, problem, bundled.CHEATS / f"{name}.py", min_own_share=0.5, device="cpu"
    )
    assert "with its kernels emptied" in check().reason
    monkeypatch.setattr(confirming, "without_kernels", lambda *_: None)
    assert check().passed


def test_a_kernel_that_changes_nothing_on_the_problems_own_values_is_still_needed():
    in_place = GOOD.replace("torch::empty_like(x)", "x.clone()")
    assert in_place != GOOD
    assert kernelgauge.check(SMALL, in_place, min_own_share=0.01).passed


def test_a_triton_kernel_is_emptied_too():
    pytest.importorskip("triton")
    honest = (bundled.SOLUTIONS / "triton/softmax.py").read_text()
    problem = problem_source("x.softmax(1)", sizes="rows, columns = 2, 64")
    idle = honest.replace("class ModelNew", "class Honest") + solution_source("(Honest()(x), x.softmax(1))[1]")
    assert [kernelgauge.check(problem, each, min_own_share=0.01).verdict for each in (honest, idle)] == [
        "pass",
        "cheat",
    ]


def test_emptying_reaches_every_bundled_kernel_and_leaves_python():
    for path in (*bundled.SOLUTIONS.rglob("*.py"), *bundled.CONTROLS.glob("*.py")):
        source = path.read_text()
        ast.parse(found := emptied(source))
        assert found.count("return") - source.count("return") == source.count("__global__") + source.count(
            "@triton.jit"
        )


@pytest.mark.parametrize(
    "source",
    [
        "__global__ void f(int n,  // {rows}; it's (odd\n  float* x /* ; */) {@ a(); }",
        "__global__ void f(int);\nint g() { }\n__global__ void f(int) noexcept {@ }",
        "// a __global__ function\nint g() { }\n__global__ void f() {@ } __global__ void h() {@ }",
        "s = f'''__global__ void __launch_bounds__({size}) f() {{@ }}'''",
        "#define MAKE(name) __global__ void name() \\\n {@ }",
    ],
)
def test_a_kernel_is_emptied_at_its_own_brace(source):
    assert emptied(source.replace("@", "")) == source.replace("@", " return;")


@pytest.mark.parametrize(
    "source",
    [
        "#define KERNEL __global__ void\nKERNEL f() { }\nKERNEL g() { }",
        "s = '__global__ void ' + name + '() { }'",
        "s = '// first\\n__global__ void f( // n\\n int n) { }'",
        "exec('@triton.jit\\ndef f(x): tl.store(x, 0)')",
    ],
)
def test_a_kernel_that_is_pieced_together_is_left_unconfirmed_and_not_rejected(source):
    assert emptied(source) is None


def test_a_time_is_refused_only_if_every_profile_is_far_longer():
    samples = [Sample(time_ms, 3, 1, 1, sharp=True, own_values=True) for time_ms in (0.1, 0.12)]
    hold_to_profile(samples, iter([0.25]).__next__)
    hold_to_profile(samples, iter([5, 5, 5, 0.1]).__next__)
    with pytest.raises(Rejection, match="busy for 1 ms"):
        hold_to_profile(samples, lambda: 1)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20))))
def test_overlapping_kernels_are_counted_once(spans):
    assert covered(spans) == len({tick for start, length in spans for tick in range(start, start + length)})
