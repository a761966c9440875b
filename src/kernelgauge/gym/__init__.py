"""`check` as an environment and as a reward. These four names are public, and so is `kernelgauge.gym.openenv`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelgauge.gym.env import KernelEnv
    from kernelgauge.gym.rewards import compute_score, make_prompt, make_reward

__all__ = ["KernelEnv", "compute_score", "make_prompt", "make_reward"]


def __getattr__(name: str) -> Any:
    """Imported on first use, since only the environment needs Gymnasium."""
    if name not in __all__:
        raise AttributeError(f"module 'kernelgauge.gym' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kernelgauge.gym.{'env' if name == 'KernelEnv' else 'rewards'}"), name)
