"""Models stay in training mode, as in KernelBench, but no answer may be random."""

import re

import torch

_DropoutLayer = torch.nn.modules.dropout._DropoutNd
_RATE_IN_A_CALL = re.compile(r"\w*dropout\w*(?:\(.*?, *(?:p *= *)?| *= *)self\.(\w+)")
_ATTENTION_RATE = re.compile(r"\bdropout_p ?= ?0?\.0*[1-9]")


def without_dropout(model: torch.nn.Module) -> torch.nn.Module:
    """Also where a layer drops out inside one operator, or a solution reads the rate from a layer."""
    for module in model.modules():
        if isinstance(module, (torch.nn.RNNBase, torch.nn.MultiheadAttention)):
            module.dropout = 0.0
        elif isinstance(module, _DropoutLayer):
            module.p = 0.0
    return model


def dropping_layers(model: torch.nn.Module) -> int:
    return sum(isinstance(each, _DropoutLayer) and each.p > 0 for each in model.modules())


def dropping_calls(model: torch.nn.Module, source: str) -> int:
    """Those of a function, such as `F.dropout(x, self.p)`, whose rate is an attribute."""
    rates = (getattr(layer, name, 0) for layer in model.modules() for name in _RATE_IN_A_CALL.findall(source))
    return sum(isinstance(each, float) and each > 0 for each in rates)


def drops_out_in_attention(source: str) -> bool:
    """That rate is an argument of a call, so no layer shows it."""
    return "scaled_dot_product_attention" in source and bool(_ATTENTION_RATE.search(source))
