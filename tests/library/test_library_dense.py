"""The library's products, convolutions, attention and recurrent layers, each held to the oracle's bound."""

import pytest
import torch
from library_support import USUAL, assert_kernels_are_right, every_third_by_default
from support import problem_source

from kernelgauge.build.builder import build
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.devices.facts import Conditions
from kernelgauge.devices.module import Module
from kernelgauge.library.catalogue import kernel_files
from kernelgauge.library.graft import graft
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task

HARD = (USUAL[0], Recipe("normal", structure="needles"), Recipe("normal", offset=100))


def kernels_in(folder, prefix=""):
    return [name for name, path in kernel_files().items() if path.parent.name == folder and name.startswith(prefix)]


def assert_stays_inside(emulator, extension, *shapes):
    """On buffers that take no memory. The last block runs, where an offset that wrapped at 2^31 would be wild."""
    module = Module(build(extension, emulator.target), emulator.runtime)
    _, seen = DryRun().observe(module.run, [torch.empty(each, device="meta") for each in shapes], Conditions())
    assert (seen.error, seen.unsafe, seen.launches) == (None, False, 1)


def chosen_for(*arguments, **options):
    grafted = graft(Task("problem", problem_source(*arguments, **options)))
    return [site.kernel for site in grafted.sites], grafted.left_to_pytorch


@pytest.mark.parametrize("kernel", every_third_by_default(kernels_in("gemm", "gemm")))
def test_each_gemm_is_right_with_either_operand_transposed(device, emulator, kernels, kernel):
    source = problem_source(
        "F.linear(a[0], b[0].T.contiguous(), bias), a.mT.contiguous().mT @ b",
        "torch.rand(2, m, k), torch.rand(2, k, n), torch.rand(n)",
        sizes="m, n, k = 33, 17, 41",
        x="a, b, bias",
    )
    sizes = [{"m": 131, "n": 133, "k": 9} if kernel != "gemm_warp" else {"m": 1, "n": 1, "k": 1}]
    sizes += [{"m": 2, "n": 3, "k": 1030}] * (kernel in ("gemm_splitk", "gemm_wmma", "gemm_warp"))
    grafted = assert_kernels_are_right(device, kernels, source, [kernel], sizes, HARD)
    for m, n, k in [(2**27, 20, 20), (20, 2**27, 20)]:
        assert_stays_inside(emulator, grafted.extensions[0], (1, m, k), (1, k, n), (n,), (1, m, n))


def test_a_half_precision_product_runs_on_tensor_cores(device, kernels):
    inputs = "torch.rand(m, k).half(), torch.rand(n, k).half(), torch.rand(n).half()"
    source = problem_source("F.linear(a, b, bias)", inputs, sizes="m, n, k = 67, 70, 45", x="a, b, bias")
    assert_kernels_are_right(device, kernels, source, ["half_gemm_wmma"], [{"m": 1, "n": 2, "k": 600}])


def test_vectors_and_scaled_sums_are_products_too(device, kernels):
    forward = "a @ v, v @ v, torch.addmv(a[:, 0], a, v, beta=-3, alpha=0.5), torch.addmm(v[:1], a[:3], a.T, beta=0)"
    source = problem_source(forward, "torch.rand(m, k), torch.rand(k)", sizes="m, k = 300, 37", x="a, v")
    assert_kernels_are_right(device, kernels, source, ["gemm_plain", "blend_plain"])


@pytest.mark.parametrize(
    ("m", "n", "k", "styles"),
    [
        (4096, 4096, 4096, {"gemm_tiled", "gemm_buffered", "gemm_async", "gemm_wmma"}),
        (256, 256, 2**19, {"gemm_splitk"}),
        (2048, 1, 2**20, {"gemm_warp"}),
        (10, 10, 10, {"gemm_plain"}),
    ],
)
def test_a_product_gets_a_style_that_suits_its_shape(m, n, k, styles):
    (kernel,), _ = chosen_for("a @ b", f"torch.rand({m}, {k}), torch.rand({k}, {n})", x="a, b")
    assert kernel in styles


# No two axes share a setting, so that one taken for another shows. The long layer has more than a tile of positions.
AXES = {"kernel_size": (2, 3, 4), "stride": (1, 3, 2), "padding": (0, 2, 1), "dilation": (3, 2, 1)}
EXTENTS = {1: (1100,), 2: (50, 63), 3: (8, 26, 27)}
TRANSPOSED_EXTENTS = {1: (530,), 2: (23, 24), 3: (3, 9, 10)}


@pytest.mark.parametrize("kernel", every_third_by_default(kernels_in("convolution")))
def test_each_convolution_is_right_when_strided_padded_dilated_and_grouped(device, emulator, kernels, kernel):
    rank, transposed = int(kernel.rpartition("d_")[0][-1]), "transpose" in kernel
    settings = {name: values[-rank:] for name, values in AXES.items()}
    settings |= {"output_padding": (0, 2, 1)[-rank:]} if transposed else {}
    layer = f"nn.Conv{'Transpose' * transposed}{rank}d"
    extents = (TRANSPOSED_EXTENTS if transposed else EXTENTS)[rank]
    source = problem_source(
        "self.wide(x), self.long(y)",
        f"torch.rand(2, 34, *{(4, 2, 3)[-rank:]}), torch.rand(1, 2, *{extents})",
        f"self.wide = {layer}(34, 134, groups=2, **{settings}); self.long = {layer}(2, 6, groups=2, **{settings})",
        x="x, y",
    )
    grafted = assert_kernels_are_right(device, kernels, source, [kernel], recipes=USUAL[:2])
    many = (2**16 + 9, 2, 1, *[4] * (rank - 1), 2**14 // 4 ** (rank - 1))
    assert_stays_inside(emulator, grafted.extensions[0], many, (2, 1, *settings["kernel_size"]), (2,), many)


@pytest.mark.parametrize(
    ("layer", "kernel"),
    [
        ("Conv2d(3, 40, 3, bias=False)", "conv2d_tiled"),
        ("Conv2d(3, 5, 2)", "conv2d_direct"),
        ("Conv2d(3, 3, (3, 1), groups=3)", "conv2d_plain"),
        ("ConvTranspose2d(3, 5, 3, stride=2, dilation=2, bias=False)", "conv_transpose2d_tiled"),
        ("ConvTranspose2d(3, 3, 2, stride=5, groups=3)", "conv_transpose2d_plain"),
    ],
)
def test_a_convolution_is_right_without_padding_and_where_a_phase_has_no_tap(device, kernels, layer, kernel):
    inputs = "torch.rand(2, 3, 7, 9)"
    assert_kernels_are_right(
        device, kernels, problem_source("self.layer(x)", inputs, f"self.layer = nn.{layer}"), [kernel]
    )


@pytest.mark.parametrize(("width", "kernel"), [(70, "attention_fused"), (130, "attention_softmax_warp")])
def test_attention_is_right_when_causal_scaled_or_masked(device, kernels, width, kernel):
    attend = "F.scaled_dot_product_attention(q, k, v, "
    source = problem_source(
        f"{attend}is_causal=True, scale=0.3, enable_gqa=True), {attend}added), {attend}kept)",
        "torch.rand(1, 2, queries, depth), torch.rand(1, 1, keys, depth), torch.rand(1, 1, keys, width), "
        "torch.rand(2, 1, keys), torch.ones(queries, keys).tril(-1).bool()",  # the first query sees no key
        sizes=f"queries, keys, depth, width = 5, 7, 19, {width}",
        x="q, k, v, added, kept",
    )
    forced = [kernel, "gemm_plain"] if kernel != "attention_fused" else [kernel]
    assert_kernels_are_right(device, kernels, source, forced, [{"queries": 66, "keys": 69, "width": 65}], HARD)


def test_multi_head_attention_is_right_and_so_are_its_weights(device, kernels):
    source = problem_source(
        "self.layer(x, memory, memory, padding)",
        "torch.rand(2, 5, 12), torch.rand(2, 35, 7), torch.rand(2, 35)",
        "self.layer = nn.MultiheadAttention(12, 3, kdim=7, vdim=7, batch_first=True)",
        x="x, memory, padding",
    )
    assert_kernels_are_right(device, kernels, source, ["attention_fused", "attention_weights_warp", "gemm_plain"])


@pytest.mark.parametrize(
    ("layer", "forward"),
    [("MultiheadAttention(8, 2)", "self.layer(x, x, x)[0]"), ("TransformerEncoderLayer(8, 2, 16)", "self.layer(x)")],
)
def test_a_layers_attention_is_fused_and_weights_that_nobody_reads_are_not_computed(layer, forward):
    chosen, _ = chosen_for(forward, "torch.rand(5, 2, 8)", f"self.layer = nn.{layer}")
    assert [each for each in chosen if "attention" in each] == ["attention_fused"]


@pytest.mark.parametrize(
    ("layer", "forward", "kernel"),
    [
        ("LSTM(5, hidden, 2, batch_first=True, bidirectional=True)", "(y := self.layer(x))[0], *y[1]", "lstm_warp"),
        ("LSTMCell(5, hidden)", "self.layer(x[1], self.layer(x[0]))", "lstm_warp"),
        ("GRU(5, hidden, bidirectional=True)", "self.layer(x, h)", "gru_warp"),
        ("RNN(5, hidden, 2)", "self.layer(x, h)", "rnn_warp"),
        ("RNN(5, hidden, 2, nonlinearity='relu', bias=False)", "self.layer(x, h)", "rnn_warp"),
    ],
)
@pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN")
def test_a_recurrent_layer_is_right_and_its_steps_share_a_site(device, kernels, layer, forward, kernel):
    inputs = "torch.rand(4, 3, 5), torch.rand(2, 3, hidden)"
    source = problem_source(forward, inputs, f"self.layer = nn.{layer}", "hidden = 35", "x, h")
    grafted = assert_kernels_are_right(device, kernels, source, [kernel, "gemm_plain"])
    assert len(grafted.sites) <= 8


@pytest.mark.parametrize(
    ("forward", "inputs", "init", "reason"),
    [
        ("x @ x", "torch.rand(4, 4).double()", "pass", "not float64"),
        ("x @ x", "torch.rand(2**31)", "pass", "an axis is too long"),
        ("self.layer(x)", "torch.rand(1, 1, 2**31)", "self.layer = nn.Conv1d(1, 1, 1)", "too large"),
    ],
)
def test_what_our_kernels_cannot_do_stays_with_pytorch_with_its_reason(forward, inputs, init, reason):
    _, left = chosen_for(forward, inputs, init)
    assert any(reason in each for each in left)
