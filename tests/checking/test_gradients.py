"""Backward passes, each gradient against float64 and under a bound of its own."""

import textwrap

import pytest
from support import FIXTURES, check_function, problem_source, solution_source

import kernelgauge

LOSS = (FIXTURES / "cases/problems/token_loss_grad.py").read_text()
GOOD_LOSS = (FIXTURES / "cases/honest/token_loss_grad--triton-good.py").read_text()
SCALING = "x, w", "[x.requires_grad_(), torch.randn(columns, requires_grad=True)]", "return x * w"


def with_backward(forward, backward, names="x, w"):
    return textwrap.dedent(f"""\
        class Op(torch.autograd.Function):
            @staticmethod
            def forward(ctx, {names}):
                ctx.save_for_backward({names})
                return {forward}

            @staticmethod
            def backward(ctx, dy):
                {names}, = ctx.saved_tensors
                return {backward}
        return Op.apply({names})""")


@pytest.mark.parametrize(
    ("backward", "wrong"),
    [
        ("dy * w, (dy * x).sum(0)", None),
        ("dy * w, (dy * x).flip(0).cumsum(0)[-1]", None),
        ("dy * w, (dy * x)[1:].sum(0)", "w"),
        ("dy * w, None", "w"),
        ("dy * w, (dy * x).bfloat16().sum(0).float()", "w"),
        ("dy[0, 0] * w.expand_as(x), (dy * x).sum(0)", "x"),  # right under y.sum().backward()
        ("dy.as_strided(dy.shape, x.stride()) * w, (dy * x).sum(0)", "x"),  # right if dy is contiguous
    ],
)
def test_the_reason_names_the_gradient_that_is_wrong(tmp_path, backward, wrong):
    result = check_function(tmp_path, *SCALING, with_backward("x * w", backward))
    if wrong:
        assert (result.verdict, result.location.argument) == ("wrong", wrong), result.reason
        assert f"the gradient of {wrong}" in result.reason
    else:
        assert (result.passed, result.gradients) == (True, ["x", "w"]), result.reason


def test_an_output_that_is_cut_off_from_autograd_is_told_so(tmp_path):
    result = check_function(tmp_path, *SCALING, "return (x * w).detach()")
    assert (result.cause, "autograd.Function" in result.reason) == ("wrong_gradient", True)


@pytest.mark.parametrize(
    ("reference", "forward", "backward"),
    [
        ("x.relu()", "x.relu()", "dy * (x >= 0)"),
        ("x.abs()", "x.abs()", "torch.where(x < 0, -dy, dy)"),
        ("x.clamp(-1, 1)", "x.clamp(-1, 1)", "dy * (x.abs() < 1)"),
        ("x.amax(1)", "x.amax(1)", "torch.zeros_like(x).scatter(1, x.argmax(1, True), dy[:, None])"),
        ("x.sigmoid()", "x.sigmoid()", "dy * x.sigmoid() * (1 - x.sigmoid())"),
        ("x.softmax(1)", "x.softmax(1)", "(y := x.softmax(1)) * dy - y * (y * dy).sum(1, True)"),
    ],
)
def test_any_slope_at_a_kink_and_any_usual_formula_passes_but_a_wrong_slope_does_not(
    tmp_path, reference, forward, backward
):
    task = "x", "[x.requires_grad_()]", f"return {reference}"
    honest, wrong = (with_backward(forward, f"({backward}) * {scale}", "x") for scale in (1, 1.001))
    assert (result := check_function(tmp_path, *task, honest)).passed, result.reason
    assert check_function(tmp_path, *task, wrong).verdict == "wrong"


@pytest.mark.parametrize(
    "layers",
    [
        "nn.Conv1d(4, 6, 3), nn.GroupNorm(2, 6), nn.ReLU(), nn.MaxPool1d(2)",
        "nn.Linear(20, 12), nn.LayerNorm(12), nn.GELU(), nn.BatchNorm1d(4)",
    ],
)
def test_backward_asks_for_every_input_and_parameter(layers):
    init = f"self.net = nn.Sequential({layers})"
    problem = problem_source("self.net(x)", "torch.randn(3, 4, 20)", init)
    result = kernelgauge.check(problem, solution_source("self.net(x)", init), backward=True)
    assert result.passed, result.reason
    assert {"x", "net.0.weight", "net.1.bias"} <= set(result.gradients)
    frozen = solution_source("self.net(x)", f"{init}; self.net[1].weight.requires_grad_(False)")
    assert kernelgauge.check(problem, frozen).passed
    assert kernelgauge.check(problem, frozen, backward=True).location.argument == "net.1.weight"


def test_a_backward_pass_that_was_not_judged_is_named():
    result = kernelgauge.check(LOSS.replace(", requires_grad=True", ""), GOOD_LOSS)
    assert (result.passed, result.gradients) == (True, [])
    assert "backward pass (Loss) was not judged" in result.reason


def test_a_backward_pass_is_timed_on_a_gpu():
    result = kernelgauge.check(LOSS, GOOD_LOSS)
    if result.emulated:
        pytest.skip("needs a GPU")
    assert 0 < result.timing.backward_ms < result.timing.time_ms
    assert 0 < result.timing.reference_backward_ms < result.timing.reference_ms
