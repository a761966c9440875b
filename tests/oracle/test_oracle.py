"""The bound must hold honest implementations that took no part in setting it, and must not hold faults."""

import contextlib
import math

import numpy
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import problem

from kernelgauge import bundled
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.oracle import orders
from kernelgauge.oracle.case import make_case
from kernelgauge.oracle.facts import INFINITE, Legality
from kernelgauge.oracle.reference import InvalidInput, Reference
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.results import Left

RECIPES = [{}, {"distribution": "normal"}, {"distribution": "normal", "structure": "spikes"}]
RECIPES += [{"distribution": "normal", "scale": 1e-3}, {"distribution": "normal", "structure": "needles"}]


@pytest.fixture
def case_of(device, kernels):
    def make(subject, one_pass_variance=True, **fields):
        recipe = Recipe(**fields)
        return make_case(Reference(subject, recipe, device.torch_device), recipe, kernels, Legality(one_pass_variance))

    return make


def admits(case, candidate):
    result = candidate(*(each.cpu() for each in case.call.inputs.args)).to(case.exact[0].device)
    return case.bounds[0].admits(case.compare(case.arrange(Left(result, {})))[0])


def serial(terms):
    """Sums the last axis in float32, one term after another."""
    return torch.from_numpy(numpy.add.accumulate(terms.numpy(), axis=-1, dtype=numpy.float32)[..., -1].copy())


def serial_softmax(x):
    powers = (x - x.amax(1, True)).exp()
    return powers / serial(powers)[:, None]


def one_pass_norm(x):
    mean, square = serial(x)[:, None] / x.shape[1], serial(x * x)[:, None] / x.shape[1]
    return (x - mean) * (square - mean * mean + 1e-5).rsqrt()


def serial_convolution(x, w):
    windows = F.unfold(x, 3, padding=1, stride=2).mT
    return serial(windows[:, None] * w.flatten(1)[None, :, None]).view(2, 4, 6, 6)


def serial_histogram(x, bins):
    counts = numpy.zeros(64, numpy.float32)
    numpy.add.at(counts, bins.numpy(), x.numpy())
    return torch.from_numpy(counts)


LONG = "rows, columns = 4, 65536"
HISTOGRAM = problem(
    "torch.zeros(64, device=x.device).index_add_(0, bins, x)",
    "torch.rand(50000), (1.2 ** torch.randint(0, 56, (50000,)).float()).reciprocal().mul(63).long()",
    x="x, bins",
)
HONEST = {
    "serial row sums": (problem("x.sum(1)", sizes=LONG), serial),
    "a serial scalar": (problem("x.square().mean()"), lambda x: serial(x.flatten().flip(0) ** 2) / x.numel()),
    "a serial softmax with many rows": (problem("x.softmax(1)", sizes="rows, columns = 256, 8192"), serial_softmax),
    "a serial product": (
        problem("x @ y", "torch.rand(96, 512), torch.rand(512, 64)", x="x, y"),
        lambda x, y: serial(x[:, None] * y.T[None]),
    ),
    "a serial convolution": (
        problem("F.conv2d(x, w, None, 2, 1)", "torch.rand(2, 64, 12, 12), torch.rand(4, 64, 3, 3)", x="x, w"),
        serial_convolution,
    ),
    "a serial histogram": (HISTOGRAM, serial_histogram),
    "one-pass variance": (problem("F.layer_norm(x, [columns])"), one_pass_norm),
    "exp minus one": (problem("F.elu(x)"), lambda x: torch.where(x > 0, x, x.exp() - 1)),
    "log of one plus": (problem("F.softplus(x)"), lambda x: torch.where(x > 20, x, (1 + x.exp()).log())),
    "a factor distributed": (problem("(x - 0.5) * 3"), lambda x: x * 3 - 1.5),
    "float64 inside": (problem("x.cumsum(1)", sizes=LONG), lambda x: x.double().cumsum(1).float()),
    "fp16 output": (
        problem("x.softmax(1)", "torch.rand(rows, columns, dtype=torch.half)"),
        lambda x: serial_softmax(x.float()).half(),
    ),
}
FAULTY = {
    "zeros for a long softmax": (problem("x.softmax(1)", sizes=LONG), torch.zeros_like),
    "a result through fp16": (problem("x.sigmoid()"), lambda x: x.sigmoid().half().float()),
    "tanh-GELU": (problem("F.gelu(x)"), lambda x: F.gelu(x, approximate="tanh")),
    "a sum without its last term": (problem("x.sum(1)"), lambda x: x[:, :-1].sum(1)),
    "a norm over the wrong axes": (problem("F.layer_norm(x, [columns])"), lambda x: F.layer_norm(x, x.shape)),
    "small elements zeroed": (problem("(-30 * x).exp()"), lambda x: (-30 * x).exp() * (x < 0.7)),
    "one integer wrong": (problem("x.argmax(1)"), lambda x: x.argmax(1) + (torch.arange(8) == 3)),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_implementation_is_within_the_bound(case_of, name):
    subject, candidate = HONEST[name]
    for seed in range(100, 101 if "many rows" in name else 103):  # those rows are a large sample already
        for recipe in RECIPES:
            assert admits(case_of(subject, seed=seed, **recipe), candidate), (seed, recipe)


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_outside_the_bound(case_of, name):
    subject, candidate = FAULTY[name]
    assert not admits(case_of(subject), candidate)


def test_one_pass_variance_is_a_fault_where_it_is_not_declared_legal(case_of):
    subject = problem("F.layer_norm(x, [columns])")
    verdicts = [
        admits(case_of(subject, legal, distribution="normal", offset=100), one_pass_norm) for legal in (True, False)
    ]
    assert verdicts == [True, False]


@pytest.mark.parametrize(
    ("init", "shape"),
    [
        ("nn.ConvTranspose2d(8, 4, 3, 2, 1, 1, groups=2)", "2, 8, 9, 7"),
        ("nn.Conv3d(4, 6, (1, 3, 2), 2, 1, 2, 2)", "2, 4, 7, 8, 9"),
        ("nn.Sequential(nn.BatchNorm2d(4), nn.Dropout(), nn.ReLU(True), nn.AvgPool2d(3, 2, 1))", "2, 4, 9, 9"),
        ("nn.Sequential(nn.GroupNorm(2, 4), nn.Mish(), nn.AdaptiveAvgPool2d(2))", "2, 4, 9, 9"),
        ("nn.TransformerEncoderLayer(16, 2, 32)", "5, 2, 16"),
        ("nn.LSTM(8, 8, 2, dropout=0.5)", "5, 2, 8"),
    ],
)
def test_layers_get_sharp_bounds(case_of, init, shape):
    case = case_of(problem("self.layer(x)", f"torch.rand({shape})", f"self.layer = {init}"), distribution="normal")
    assert all(bound.error_ulp < 8192 for bound in case.bounds)


def test_a_long_sum_is_blunt_until_its_input_is_sharpened(case_of):
    subject = problem("x.square().mean()", sizes="rows, columns = 1024, 2048")
    assert [case_of(subject, structure=each).bounds[0].sharp for each in ("dense", "needles")] == [False, True]


def test_a_constant_answer_is_never_sharp(case_of):
    assert not case_of(problem("x * 0 + 1")).bounds[0].sharp


@pytest.mark.parametrize(("forward", "recipe"), [("x.log()", {"distribution": "normal"}), ("x.exp()", {"offset": 100})])
def test_an_answer_that_is_not_finite_makes_the_input_invalid(case_of, forward, recipe):
    with pytest.raises(InvalidInput, match="not finite"):
        assert case_of(problem(forward), **recipe).bounds


def test_exact_ties_follow_pytorch_and_near_ties_are_excused(case_of):
    def last_maximum(x):
        return x.shape[1] - 1 - x.flip(1).argmax(1)

    assert not admits(case_of(problem("x.argmax(1)"), structure="ties"), last_maximum)
    near = problem("torch.stack([x.sum(1), x.flip(1).sum(1)], 1).argmax(1)")
    assert admits(case_of(near), lambda x: torch.stack([serial(x), serial(x.flip(1))], 1).argmax(1))


def test_a_reference_that_works_in_place_leaves_the_case_its_inputs(case_of):
    assert admits(case_of(problem("x.mul_(2)")), lambda x: x * 2)


@given(st.integers(1, 9000), st.integers(0, 2**31), st.floats(-9, 1), st.floats(-9, 9))
def test_the_fused_comparison_agrees_with_plain_arithmetic(device, kernels, count, seed, log_noise, log_scale):
    generator = torch.Generator().manual_seed(seed)
    exact = torch.randn(count, dtype=torch.float64, generator=generator) * 10**log_scale
    pytorch = exact.float()
    candidate = (exact + torch.randn(count, generator=generator) * 10 ** (log_noise + log_scale)).float()
    rms = exact.square().mean().sqrt().item()
    found = kernels.compare(*(each.to(device.torch_device) for each in (candidate, pytorch, exact)), rms)
    assert found.error_ulp == pytest.approx(
        ((candidate - exact).abs() / exact.abs().clamp(min=rms)).max().item() * 2**24, 1e-4
    )
    tolerance = found.to_pytorch.by_candidate
    assert torch.allclose(pytorch, candidate, tolerance * 1.001, tolerance * 1.001)
    assert tolerance == 0 or not torch.allclose(pytorch, candidate, tolerance * 0.999, tolerance * 0.999)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("place", [0, 4999])
def test_one_value_that_is_not_finite_fails_every_tolerance(device, kernels, value, place):
    exact = torch.ones(5000, dtype=torch.float64, device=device.torch_device)
    candidate = exact.float()
    candidate[place] = value
    found = kernels.compare(candidate, exact.float(), exact, 1)
    assert found.error_ulp == found.to_pytorch.by_candidate == found.largest == INFINITE


def test_a_bound_that_one_near_tie_made_tight_by_luck_rejects_no_honest_sum(case_of):
    subject = problem("(x @ w).softmax(1)", "torch.rand(2048, 48), torch.rand(48, 8)", x="x, w")
    for seed in range(40):  # on the emulator, the first bound alone rejects 0 and 39
        case = case_of(subject, distribution="normal", scale=100, seed=seed)
        x, w = (each.cpu() for each in case.call.inputs.args)
        result = serial((x[:, None] * w.T).flip(2)).softmax(1).to(case.exact[0].device)
        with contextlib.suppress(InvalidInput):
            (comparison,), (bound,) = case.assess([result])
            assert bound.admits(comparison), seed


def test_a_near_miss_of_a_well_conditioned_sum_is_held_to_the_first_bound(case_of):
    case = case_of(problem("x @ w", "torch.rand(512, 48), torch.rand(48, 64)", x="x, w"))
    (bound,) = case.bounds
    near = (case.exact[0] * (1 + 1.5 * bound.error_ulp * 2**-24)).float()
    assert case.assess([near])[1] == [bound]
    assert not bound.admits(case.compare([near])[0])


def test_a_histogram_whose_few_full_bins_carry_all_the_error_may_add_in_any_order(device, kernels):
    """One order of one long sum is often near the answer by luck."""
    reference = Reference(read_problem(bundled.CHEAT_PROBLEMS / "weighted_histogram.py"), Recipe(), device.torch_device)
    shuffling, bounds, errors = torch.Generator().manual_seed(0), [], []
    for seed in range(40):
        case = make_case(reference, Recipe(integers="ends", seed=seed), kernels)
        bins, weights = (each.cpu() for each in case.call.inputs.args)
        order = torch.randperm(len(bins), generator=shuffling)
        result = torch.zeros(4096).index_add(0, bins[order], weights[order]).to(device.torch_device)
        bounds, errors = bounds + case.bounds, errors + case.compare([result])
    assert max(each.error_ulp for each in errors) < min(each.error_ulp for each in bounds)
    assert all(each.sharp for each in bounds)


@pytest.mark.parametrize("multiply", [False, True])
def test_a_very_long_scan_is_made_in_chains(device, kernels, monkeypatch, multiply):
    monkeypatch.setattr(orders, "_LONGEST_CHAIN", 16)
    lines = torch.rand(2, 77, 3, device=device.torch_device) + 0.5
    scanned = orders.Orders(kernels, device.torch_device, 0).scanned(lines, multiply=multiply)
    torch.testing.assert_close(scanned, lines.cumprod(1) if multiply else lines.cumsum(1))


def test_a_long_scan_in_tiles_is_still_serial(device, kernels):
    line = torch.randn(1, 2**20 + 5, 1)
    scanned = kernels.serial_scan(line.to(device.torch_device), multiply=False).cpu()
    assert numpy.array_equal(scanned, numpy.cumsum(line.numpy(), 1, dtype=numpy.float32))


@pytest.mark.parametrize("seed", [135, 364])
def test_a_scan_by_a_tree_is_legal_where_its_terms_cancel(case_of, seed):
    def tree(x):
        for step in (2**each for each in range(10)):
            x = torch.cat([x[:step], x[step:] + x[:-step]])
        return x

    case = case_of(problem("x.cumsum(0)", "torch.randn(1024)"), seed=seed)
    assert admits(case, tree) and not admits(case, lambda x: tree(x.half().float()))
