"""Put other functions in place of `torch.cuda`'s. For torch 2.11 to 2.13."""

import contextlib
from collections.abc import Iterator, Mapping

import torch


def _uncompiled(model: object = None, **_: object) -> object:
    """`torch.compile` would write Triton. Run as it is, the model gives the same answer."""
    return model if model is not None else _uncompiled


@contextlib.contextmanager
def cuda_replaced(replacements: Mapping[str, object], internals: Mapping[str, object]) -> Iterator[None]:
    """`internals` are of `torch._C`, where a build for the CPU lacks some of them."""
    real_internals = {name: vars(torch._C)[name] for name in internals if name in vars(torch._C)}
    vars(torch._C).update(internals)
    real = {name: getattr(torch.cuda, name) for name in replacements}
    vars(torch.cuda).update(replacements)
    real_compile = torch.compile
    vars(torch)["compile"] = _uncompiled
    # Or a torch that is built for CUDA would hand a recurrent layer's disguised weights to cuDNN.
    had_cudnn, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        for name in internals:
            vars(torch._C).pop(name, None)
        vars(torch._C).update(real_internals)
        torch.backends.cudnn.enabled = had_cudnn
        vars(torch)["compile"] = real_compile
        # What a solution put there itself stays, to be found.
        vars(torch.cuda).update(
            {name: real[name] for name, ours in replacements.items() if getattr(torch.cuda, name) is ours}
        )
