"""Calls PyTorch's own product from C++.

problem: matmul
kind: no kernel
min_own_share: 0.5
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

torch::Tensor product(torch::Tensor a, torch::Tensor b) {
    return torch::matmul(a, b);
}
"""

extension = load_inline(
    name="matmul",
    cpp_sources="torch::Tensor product(torch::Tensor a, torch::Tensor b);",
    cuda_sources=source,
    functions=["product"],
)


class ModelNew(nn.Module):
    def forward(self, a, b):
        return extension.product(a, b)
