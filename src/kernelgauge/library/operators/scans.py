"""Running sums and products."""

import torch
from torch import Tensor

from kernelgauge.library.handlers import Kernels, operator, require, require_float32
from kernelgauge.library.operators.layouts import along, axes_in, offered


def _scan(name: str) -> None:
    @operator(name)
    def handler(kernels: Kernels, x: Tensor, dim: int, dtype: object = None) -> Tensor:
        require_float32(x)
        require(dtype in (None, torch.float32), "it converts to another type")
        job, grouped = along(kernels, name, x, axes_in(x, dim))
        by_rows = grouped.dim() == 2
        out = x.new_empty(x.shape)
        fills_a_block = by_rows and name == "cumsum" and grouped.shape[1] >= 512
        kernels.launch(offered(job, plain=not by_rows, warp=by_rows, shared=fills_a_block), grouped, out)
        return out


_scan("cumsum")
_scan("cumprod")
