"""What PyTorch's profiler knows of each kernel. Only newer releases tell its registers and occupancy."""

import re
from typing import Any

import torch
from torch._C._autograd import DeviceType

_TELLS = hasattr(torch._C._autograd._KinetoEvent, "metadata_json")


def device_profile() -> Any:
    settings: dict[str, Any] = {"expose_kineto_event_metadata": True} if _TELLS else {}
    config = torch._C._profiler._ExperimentalConfig(**settings)
    return torch.autograd.profiler.profile(
        use_device="cuda", use_kineto=True, use_cpu=False, experimental_config=config
    )


def device_events(profile: Any) -> list[Any]:
    """What ran on the device, once the profile has ended."""
    return [each for each in profile.kineto_results.events() if each.device_type() == DeviceType.CUDA]


def whole_numbers_of(event: Any) -> dict[str, int]:
    """By the names that its traces give them."""
    return {
        name: int(number) for name, number in re.findall(r'"([^"]+)": ?(\d+)', event.metadata_json() if _TELLS else "")
    }
