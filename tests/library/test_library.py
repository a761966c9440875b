"""The memory-bound kernels against float64: on every kind of input that `check` draws, and at ragged and tiny shapes."""

import math

import pytest
import torch
from library_support import USUAL, assert_kernels_are_right, every_third_by_default, load_solution
from support import problem, problem_source

from kernelgauge.devices.facts import Conditions
from kernelgauge.formats.opening import open_workload
from kernelgauge.library.catalogue import kernel_files
from kernelgauge.library.graft import graft
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.plan import sharpening_recipes

EVERY_KIND = [USUAL[0], *(each for each in sharpening_recipes({}) if each != Recipe("normal", scale=4))]
GROUPS = {"elementwise", "arithmetic", "mask", "reduction", "softmax", "scan", "norm", "pool", "loss"}

# Sizes for a, b, c and d: stated, ragged and tiny.
FLAT = (2, 4, 8, 16), (3, 5, 7, 11), (1, 1, 1, 1)
PLANES = (2, 4, 8, 16), (3, 6, 7, 11), (1, 2, 1, 3)
IMAGES = (2, 4, 8, 16), (3, 5, 11, 9), (1, 3, 4, 5)
ROWS = (1, 2, 2, 256), (1, 1, 5, 643), (1, 1, 1, 1), (1, 1, 2, 3)
LONG_ROWS = (1, 1, 2, 512), (1, 1, 3, 8211), (1, 1, 1, 2)
COLUMNS = (2, 16, 2, 16), (3, 37, 7, 13), (1, 2, 1, 1)

LAYER = "self.f = nn.{}".format

# The kernels to force, the shapes, and forward(x, y), with a layer if it needs one.
CASES = [
    ("relu_plain sigmoid_plain gelu_plain", FLAT, "x.relu(), x.sigmoid(), F.gelu(x)"),
    ("relu_float4 sigmoid_float4 gelu_float4", FLAT, "x.relu(), x.mT.sigmoid(), F.gelu(x.flatten()[x.numel() > 1 :])"),
    ("relu_strided tanh_float4 silu_float4 mish_float4", FLAT, "y.relu_(), x[..., ::2].tanh(), F.silu(x), F.mish(x)"),
    ("leaky_relu_plain gelu_tanh_plain", FLAT, "F.leaky_relu(x, 0.2), F.gelu(x, approximate='tanh')"),
    ("softplus_plain elu_strided selu_plain", FLAT, "F.softplus(x, 2, 10), F.elu(x, 0.5), F.selu(x)"),
    ("hardsigmoid_plain hardswish_float4", FLAT, "F.hardsigmoid(x), F.hardswish(x)"),
    ("clamp_plain", FLAT, "F.hardtanh(x), x.clamp(0, 6), x.clamp(min=0.25)"),
    ("abs_plain log_plain sqrt_plain rsqrt_plain", FLAT, "(p := x.abs() + 1).log(), p.sqrt(), p.rsqrt()"),
    ("exp_plain pow_plain", FLAT, "x.clamp(-9, 9).exp(), x**2, x**3, x.abs() ** 1.5"),
    ("add_plain sub_plain mul_strided div_plain", FLAT, "x + y, x - y, x * y, x / (y.abs() + 1)"),
    ("add_float4 xlogy_plain", FLAT, "x + y.mT.contiguous().mT, x.xlogy(y.abs() + 2), y.add_(x)"),
    ("minimum_plain maximum_plain minimum_scalar_plain", FLAT, "x.clamp(y[0], y), x.min(torch.tensor(0.5))"),
    ("add_scalar_plain sub_scalar_plain mul_scalar_plain", FLAT, "x.add(3, alpha=2), 1 - x, y[0, 0, 0, 0] - x, -x"),
    ("mul_scalar_float4 div_scalar_plain", FLAT, "x * 1.5, x / 3, 2 / (x.abs() + 1)"),
    ("add_channel_plain mul_channel_plain", FLAT, "x + y[0, :, :1, :1], y[:1, :, :1, :1] * x"),
    ("add_broadcast_plain sub_broadcast_plain", FLAT, "x.mT + y[0, 0, :, 0], x[..., :1] - y[:, :1]"),
    ("mul_broadcast_plain div_broadcast_plain", FLAT, "y[0, 0, 0] * x, x / (y[..., :1].abs() + 1)"),
    ("compare_strided logical_not_plain where_plain", FLAT, "torch.where(~(y <= 0.5), x, y[0]), x != 0"),
    ("masked_fill_plain", FLAT, "x.masked_fill(y[:1, :1] <= 0.5, 7), x.masked_fill(y[:1, :, :1] <= 0.5, -2)"),
    ("tril_plain triu_plain", FLAT, "x.tril(-1), (x <= 0.5).tril(-1), x[0, 0].triu()"),
    ("sum_rows_warp mean_rows_warp norm_rows_warp", ROWS, "x.sum(-1), x.mean((0, 3), True), x.norm(dim=-1)"),
    ("sum_rows_tree mean_rows_shuffle", ROWS, "x.sum(), x.mean(-1), x.norm(1, -1), x.norm(3, -1)"),
    ("sum_rows_atomic mean_rows_atomic norm_rows_atomic", LONG_ROWS, "x.sum(-1), x.mean(), x.norm(dim=-1)"),
    ("sum_columns_plain mean_columns_plain norm_columns_plain", COLUMNS, "x.sum(1), x.mean((1, 2)), x.norm(dim=1)"),
    ("sum_columns_tiled", COLUMNS, "x.sum(1, True)"),
    ("max_rows_warp min_rows_warp argmax_rows_warp argmin_rows_warp", ROWS, "*x.max(-1), *x.min(-1), x.argmax()"),
    ("max_rows_tree", ROWS, "x.amax(-1), x.max(), x.norm(float('inf'), -1)"),
    ("max_columns_plain argmax_columns_plain", COLUMNS, "*x.max(1, True),"),
    ("min_columns_plain argmin_columns_plain", COLUMNS, "*x.min(1),"),
    ("softmax_rows_warp log_softmax_rows_warp", ROWS, "x.softmax(-1), x.log_softmax(-1)"),
    ("softmax_rows_tree logsumexp_rows_warp", ROWS, "x.softmax(-1), x.logsumexp(-1)"),
    ("softmax_rows_online log_softmax_rows_online", ROWS, "x.softmax(-1), x.log_softmax(-1)"),
    ("logsumexp_rows_online", ROWS, "x.logsumexp((2, 3), True)"),
    ("softmax_columns_plain log_softmax_columns_online", COLUMNS, "x.softmax(1), x.log_softmax(1)"),
    ("softmax_columns_online logsumexp_columns_online", COLUMNS, "x.softmax(1), x.logsumexp(1)"),
    ("cumsum_rows_warp cumprod_rows_warp", ROWS, "x.cumsum(-1), (x.tanh() / 8 + 1).cumprod(-1)"),
    ("cumsum_rows_shared", ROWS, "x.cumsum(-1)"),
    ("cumsum_columns_plain cumprod_columns_plain", COLUMNS, "x.cumsum(1), (x.tanh() / 8 + 1).cumprod(1)"),
    ("layer_norm_warp", ROWS, "self.f(x)", LAYER("LayerNorm(d)")),
    ("layer_norm_block", ROWS, "F.layer_norm(x, x.shape[-2:], y[0, 0]), F.rms_norm(x, x.shape[-1:], y[0, 0, 0])"),
    ("layer_norm_apply_plain moments_split", LONG_ROWS, "self.f(x)", LAYER("LayerNorm(d)")),
    ("group_norm_warp", PLANES, "self.f(x), self.f(x.movedim(1, 3).flatten(0, 2))", LAYER("GroupNorm(2, b)")),
    ("group_norm_apply_plain moments_welford", PLANES, "self.f(x)", LAYER("GroupNorm(2, b)")),
    ("instance_norm_apply_plain moments_twopass", PLANES, "self.f(x)", LAYER("InstanceNorm2d(b, affine=True)")),
    ("moments_welford", ROWS[:2], "x.var(-1), x.std((1, 3), correction=0), *torch.var_mean(x)"),
    ("batch_norm_apply_plain moments_twopass", PLANES, "self.f(x)", LAYER("BatchNorm2d(b)")),
    ("moments_split", (*PLANES, (3, 2, 27, 29)), "self.f(x)", LAYER("BatchNorm2d(b)")),
    ("batch_norm_apply_plain", PLANES, "self.f.train()(x), self.f.eval()(y)", LAYER("BatchNorm2d(b)")),
    ("batch_norm_columns_plain moments_columns_split", PLANES, "self.f(x.view(-1, x.size(1)))", LAYER("BatchNorm1d(b)")),
    ("max_pool1d_plain avg_pool1d_plain", IMAGES, "F.max_pool1d(x[0], 3, 1, 1, 2), F.avg_pool1d(x[0], 4, 3, 1, True)"),
    ("max_pool2d_plain", IMAGES, "F.max_pool2d(x, 2), F.max_pool2d(x, (3, 2), (2, 3), (1, 0), (1, 2), True)"),
    ("max_pool2d_strip", IMAGES, "F.max_pool2d(x, (3, 4), (1, 2), (1, 2), (2, 1))"),
    ("avg_pool2d_plain", IMAGES, "F.avg_pool2d(x, (3, 4), (2, 3), 1, True), F.avg_pool2d(x, 3, 1, 1, False, False)"),
    ("max_pool3d_plain", IMAGES, "F.max_pool3d(x, (2, 3, 4), (1, 2, 3), (0, 1, 2), (2, 1, 1))"),
    ("avg_pool3d_plain", IMAGES, "F.avg_pool3d(x, (2, 3, 4), (1, 2, 3), (0, 1, 2), True)"),
    ("adaptive_avg_pool2d_plain", IMAGES, "F.adaptive_avg_pool2d(x, (3, 7)), F.adaptive_avg_pool1d(x[0], 3)"),
    ("adaptive_avg_pool3d_plain", IMAGES, "F.adaptive_avg_pool3d(x, (2, 3, 4))"),
    ("adaptive_max_pool2d_plain", IMAGES, "F.adaptive_max_pool2d(x, (3, None))"),
    ("mse_loss_atomic smooth_l1_loss_atomic", LONG_ROWS, "F.mse_loss(x, y), F.smooth_l1_loss(x, y, reduction='sum')"),
    ("nll_loss_tree", COLUMNS, "F.cross_entropy(x.flatten(0, 2), y.argmax(-1).flatten(), ignore_index=3)"),
]  # fmt: skip


def source_of(forward, shape, init="pass"):
    inputs, sizes = "torch.rand(a, b, c, d), torch.rand(a, b, c, d)", f"a, b, c, d = {shape}"
    source = problem_source(forward, inputs, init, sizes, "x, y")
    return source.replace("__init__(self)", "__init__(self, b, d)").replace("return []", "return [b, d]")


@pytest.mark.parametrize("case", every_third_by_default(CASES), ids=lambda case: case[0].replace(" ", "+"))
def test_kernels_are_within_the_bound(device, kernels, case):
    forced, (stated, *others), forward, *init = case
    sizes = [dict(zip("abcd", each, strict=True)) for each in others]
    assert_kernels_are_right(device, kernels, source_of(forward, stated, *init), forced.split(), sizes, EVERY_KIND)


def test_every_kernel_has_a_case():
    ours = {kernel for kernel, path in kernel_files().items() if path.parent.name in GROUPS}
    assert ours == {kernel for case in CASES for kernel in case[0].split()}


def outputs_on(device, forward, forced, x):
    """Those of the grafted model and of PyTorch, on an input that the oracle would refuse."""
    stated = problem(forward, f"torch.rand{tuple(x.shape)}")
    workload = open_workload(stated)
    solution, _ = load_solution(graft(stated, forced).solution, device)
    model = solution.model(workload, Recipe(), [])
    result, seen = device.observe(model, [x.to(device.torch_device)], Conditions(poison=True))
    assert seen.launches and not seen.error
    return [each.cpu() for each in result], list(workload.model(x.device)(x))


@pytest.mark.parametrize("dim", [0, 1])
def test_extremes_follow_pytorch_on_nans_and_infinities(device, dim):
    x = torch.rand(40, 40, generator=torch.Generator().manual_seed(0))
    x[0], x[1] = -math.inf, math.inf
    x[2, 35] = x[3, 4] = x[3, 33] = x[3, 1] = math.nan
    ours, theirs = outputs_on(device, f"*x.max({dim}), *x.min({dim})", [], x if dim else x.t().contiguous())
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("style", ["warp", "tree", "online"])
def test_softmax_follows_pytorch_on_masked_rows(device, style):
    x = torch.rand(3, 300, generator=torch.Generator().manual_seed(0))
    x[0, :290] = x[1] = -math.inf
    safe = "torch._safe_softmax(x, 1)" * (style == "warp")
    ours, theirs = outputs_on(device, f"x.softmax(1), {safe}", [f"softmax_rows_{style}"], x)
    torch.testing.assert_close(ours, theirs, equal_nan=True)
