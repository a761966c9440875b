"""Products of matrices and vectors. PyTorch turns linear, matmul and einsum into these."""

import torch
from torch import Tensor

from kernelgauge.library.handlers import Kernels, operator, require, require_float32

# Kernels count along one axis, or one plane of an image, in an int, and may overshoot it by a tile.
LONGEST_AXIS = 2**31 - 2**20
QUICK_MULTIPLY_ADDS = 2**24  # so few that any style is fast enough


def gemm_styles(batch: int, m: int, n: int, k: int, along_k: bool) -> list[str]:
    """`along_k`: both operands are contiguous along the sum."""
    outputs, tiles = batch * m * n, batch * -(-m // 128) * -(-n // 128)
    by_warp = ["gemm_warp"] * (along_k and k >= 32)
    if by_warp and min(m, n) <= 2 and (outputs >= 512 or k <= 2**14):
        return by_warp
    if k >= 2048 and tiles < 128:  # too few tiles to fill a GPU
        return ["gemm_splitk"]
    most_padding = 4 if outputs * k <= QUICK_MULTIPLY_ADDS else 32
    if tiles * 128 * 128 > most_padding * outputs:
        return ["gemm_plain", *by_warp]
    return ["gemm_tiled", "gemm_buffered", "gemm_async", "gemm_wmma"]


def _dense_operand(x: Tensor) -> tuple[Tensor, bool]:
    """As a batch of matrices, and whether they are stored transposed."""
    x = x if x.dim() == 3 else x[None]
    return (x, True) if x.stride(2) != 1 and x.mT.is_contiguous() else (x.contiguous(), False)


def matrix_product(kernels: Kernels, a: Tensor, b: Tensor, bias: Tensor | None = None, step: str = "") -> Tensor:
    """Of two matrices or two batches of them. The bias has a value for each column."""
    require(a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2], "its operands' shapes don't match")
    require(max(*a.shape, *b.shape) <= LONGEST_AXIS, "an axis is too long for our kernels")
    (left, transposed_a), (right, transposed_b) = _dense_operand(a), _dense_operand(b)
    (batch, m, k), n = left.shape, right.shape[2]
    if all(each.dtype == torch.float16 for each in (a, b, bias) if each is not None):
        styles = ["half_gemm_wmma"]
    else:
        require_float32(a, b, bias)
        styles = gemm_styles(batch, m, n, k, along_k=(m == 1 or not transposed_a) and (n == 1 or transposed_b))
    out = a.new_empty((*a.shape[:-1], n))
    kernels.launch(
        styles,
        left,
        right,
        a.new_empty(0) if bias is None else bias.contiguous(),
        out,
        step=step,
        BATCHED=a.dim() == 3,
        HAS_BIAS=bias is not None,
        TRANSPOSED_A=transposed_a,
        TRANSPOSED_B=transposed_b,
    )
    return out


def linear_layer(kernels: Kernels, x: Tensor, weight: Tensor, bias: Tensor | None, step: str) -> Tensor:
    return matrix_product(kernels, x.reshape(-1, x.shape[-1]), weight.t(), bias, step).view(*x.shape[:-1], -1)


@operator("mm.default", "bmm.default")
def mm(kernels: Kernels, a: Tensor, b: Tensor) -> Tensor:
    return matrix_product(kernels, a, b)


@operator("mv")
def mv(kernels: Kernels, a: Tensor, vector: Tensor) -> Tensor:
    return matrix_product(kernels, a, vector[:, None])[:, 0]


@operator("dot")
def dot(kernels: Kernels, a: Tensor, b: Tensor) -> Tensor:
    return matrix_product(kernels, a[None], b[:, None])[0, 0]


@operator("addmm.default", "baddbmm.default")
def addmm(kernels: Kernels, addend: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    if alpha == beta == 1 and addend.shape == b.shape[-1:]:
        return matrix_product(kernels, a, b, addend)
    require_float32(addend, a, b)
    out = matrix_product(kernels, a, b)
    if beta or alpha != 1:
        spread = addend.expand(out.shape).contiguous() if beta else a.new_empty(0)
        settings = {"HAS_ALPHA": alpha != 1, "HAS_ADDEND": beta != 0, "HAS_BETA": beta != 1}
        kernels.launch(["blend_plain"], out, spread, float(alpha), float(beta), step="", **settings)
    return out


@operator("addmv")
def addmv(kernels: Kernels, addend: Tensor, a: Tensor, vector: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return addmm(kernels, addend.reshape(-1, 1), a, vector[:, None], beta, alpha)[:, 0]
