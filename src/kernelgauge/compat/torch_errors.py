"""Tell apart errors that PyTorch gives no type of their own, as of torch 2.11 to 2.13."""

import torch


def is_out_of_memory(error: BaseException) -> bool:
    words = ("can't allocate memory", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED")
    return isinstance(error, (MemoryError, torch.OutOfMemoryError)) or any(each in str(error) for each in words)


def is_device_error(error: BaseException) -> bool:
    """Also as C10_CUDA_CHECK raises it from an extension."""
    return "CUDA error" in str(error)


def needs_data(error: BaseException) -> bool:
    """Whether it was raised because a tensor is on the meta device."""
    return isinstance(error, NotImplementedError) or "meta tensor" in str(error).lower()
