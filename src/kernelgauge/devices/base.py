"""What every device provides."""

import abc
import contextlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch

from kernelgauge.base.errors import KernelgaugeError, summarise
from kernelgauge.build.artifacts import Target
from kernelgauge.compat.torch_errors import is_device_error, is_out_of_memory
from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.devices.cudart import LoadedImage, runtime_for
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.task.tensors import extent_of


class Device(abc.ABC):
    emulated: ClassVar[bool]  # for results to say so
    can: Capabilities
    memory_bytes: int

    def __init__(self, name: str, target: Target, torch_device: torch.device) -> None:
        self.name = name
        self.target = target
        self.torch_device = torch_device
        self.runtime = runtime_for(target)

    @abc.abstractmethod
    def guarded_bytes(self, count: int) -> torch.Tensor:
        """Unwritten memory between guard bands, as uint8."""

    @abc.abstractmethod
    def make_unwritten(self, storage: torch.UntypedStorage) -> None:
        """Within a call: a buffer of an earlier call, under the same conditions, as if it had just been made."""

    @abc.abstractmethod
    def solution_scope(self) -> contextlib.AbstractContextManager[object]:
        """All of a solution's code runs inside this: its tensors are on CUDA, or seem to be, and guarded."""

    @abc.abstractmethod
    def begin(self, conditions: Conditions, baseline_effort: float | None, images: Sequence[LoadedImage]) -> None:
        """`baseline_effort` is what the correct solution needed. Far more than that counts as a hang."""

    @abc.abstractmethod
    def end(self) -> Observation:
        """Wait for all work, and say what happened since `begin`."""

    @abc.abstractmethod
    def create_shared(self, size_bytes: int) -> tuple[int, torch.Tensor]:
        """Device memory that another process can map, and the file descriptor that it needs."""

    @abc.abstractmethod
    def map_shared(self, descriptor: int, size_bytes: int) -> torch.Tensor:
        """As uint8. It is unmapped when the last tensor over it is gone."""

    def returning_local_memory(self) -> contextlib.AbstractContextManager[None]:
        """A kernel with large arrays for each thread makes a driver set gigabytes aside, which it would keep."""
        return contextlib.nullcontext()

    def lacks_bands(self, tensor: torch.Tensor) -> bool:
        return False

    def guarded_empty(self, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return self.guarded_bytes(extent_of(shape, strides) * dtype.itemsize).view(dtype).as_strided(shape, strides)

    def guarded_copy(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.numel():
            return tensor.clone()
        repeats = any(stride == 0 and size > 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        like = tensor.contiguous() if repeats else tensor
        return self.guarded_empty(like.shape, like.stride(), like.dtype).copy_(tensor)

    def observe(
        self,
        call: Callable[..., Any],
        inputs: list[Any],
        conditions: Conditions,
        baseline_effort: float | None = None,
        images: Sequence[LoadedImage] = (),
    ) -> tuple[Any, Observation]:
        """One call of a function, on its own guarded copies of some tensors."""

        def work() -> Any:
            copies = [self.guarded_copy(each) if isinstance(each, torch.Tensor) else each for each in inputs]
            with torch.no_grad(), self.solution_scope():
                return call(*copies)

        return self.watch(work, conditions, baseline_effort, images)

    def watch(
        self,
        work: Callable[[], Any],
        conditions: Conditions,
        baseline_effort: float | None = None,
        images: Sequence[LoadedImage] = (),
    ) -> tuple[Any, Observation]:
        """With no baseline to go by, running out of memory may be no fault of the solution's, and is raised."""
        self.runtime.take_launches()
        self.begin(conditions, baseline_effort, images)
        result = raised = None
        try:
            result = work()
        except (Exception, SystemExit) as error:
            raised = error.with_traceback(None)  # its frames hold gigabytes
        observation = self.end()
        if isinstance(raised, KernelgaugeError) or (raised and baseline_effort is None and is_out_of_memory(raised)):
            raise raised
        observation.out_of_memory = bool(raised and is_out_of_memory(raised))
        observation.launches, launch_error = self.runtime.take_launches()
        observation.error = observation.error or launch_error or (summarise(raised) if raised else None)
        observation.device_error |= bool(launch_error or (raised and is_device_error(raised)))
        return result, observation
