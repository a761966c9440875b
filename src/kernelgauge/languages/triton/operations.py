"""The operations of Triton's interpreter, with bounds, and mended where they differ from a GPU's."""

import functools
import re
from typing import Any

import numpy
import torch
import triton.language as tl
from triton.runtime.interpreter import InterpreterBuilder, InterpreterOptions, TensorHandle, _get_np_dtype

from kernelgauge.languages.triton.memory import Array, Memory

_TF32_BITS = numpy.uint32(0xFFFFE000)  # tensor cores ignore the rest
_LIBDEVICE = {
    **{
        name: getattr(torch, name)
        for names in (
            "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt pow erf erfc erfinv lgamma hypot sin cos tan asin acos",
            "atan atan2 sinh cosh tanh asinh acosh atanh floor ceil trunc fmod fmax fmin copysign isnan isinf abs",
        )
        for name in names.split()
    },
    "fabs": torch.abs,
    "rint": torch.round,
    "nearbyint": torch.round,
    "powi": torch.pow,
    "fdivide": torch.div,
    "normcdf": torch.special.ndtr,
    "erfcx": torch.special.erfcx,
    "finite": torch.isfinite,
}
# The interpreter holds these as integers, so it can move and widen them, and gets any arithmetic silently wrong.
_BF16 = re.compile(r"\b((?:arith|math|tt)\.\w+).*(?<!ptr<)bf16")
_MOVES = {"load", "store", "extf", "truncf", "select", "bitcast", "constant", "splat", "broadcast", "expand_dims"}
_MOVES |= {"reshape", "trans", "func", "make_tensor_ptr", "advance"}
_LACKING = {
    "tt.elementwise_inline_asm": "it uses inline assembly",
    "tt.int_to_ptr": "it makes pointers from integers, which have no bounds to check",
    "f8E": "it uses 8-bit floats",
}


@functools.lru_cache(maxsize=64)
def what_is_lacking(triton_ir: str) -> str | None:
    code = re.sub(r"(?m)^#loc.*|loc\(.*|[%@][\w$.]+", "", triton_ir)  # without the solution's own names
    for operation in _BF16.findall(code):
        if operation.partition(".")[2] not in _MOVES:
            return f"it computes in bfloat16 ({operation}), which the interpreter gets wrong"
    return next((reason for mark, reason in _LACKING.items() if mark in code), None)


class Operations(InterpreterBuilder):  # type: ignore[misc]
    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self._memory = memory
        self.options = InterpreterOptions(sanitize_overflow=False)

    def create_masked_load(self, ptrs: Any, mask: Any, other: Any, *rest: Any, **named: Any) -> Any:
        allowed, strays = self._allowed(ptrs, mask)
        loaded = super().create_masked_load(ptrs, allowed, other, *rest, **named)
        if strays is not None:
            self._memory.tally.stray_reads = True
            loaded.data = numpy.where(strays, self._memory.band(loaded.data.dtype), loaded.data)
        return loaded

    def create_masked_store(self, ptrs: Any, value: Any, mask: Any, *rest: Any) -> None:
        super().create_masked_store(ptrs, _stored(ptrs, value), self._writable(ptrs, mask), *rest)

    def create_atomic_rmw(self, operation: Any, ptr: Any, val: Any, mask: Any, *rest: Any) -> Any:
        arguments = _dense(ptr), _dense(_stored(ptr, val)), _dense(self._writable(ptr, mask))
        return super().create_atomic_rmw(operation, *arguments, *rest)

    def create_atomic_cas(self, ptr: Any, cmp: Any, val: Any, *rest: Any) -> Any:
        if not self._writable(ptr, TensorHandle(numpy.ones(ptr.data.shape, bool), tl.int1)).data.all():
            return cmp
        return super().create_atomic_cas(_dense(ptr), _dense(_stored(ptr, cmp)), _dense(_stored(ptr, val)), *rest)

    def _allowed(self, ptrs: Any, mask: Any) -> tuple[Any, Array | None]:
        flags = mask if isinstance(mask, numpy.ndarray) else mask.data  # a block pointer's comes bare
        lanes = numpy.broadcast_to(flags.astype(bool, copy=False), ptrs.data.shape)
        strays = self._memory.strays(ptrs.data, lanes, _get_np_dtype(ptrs.get_element_ty()).itemsize)
        if self._memory.dry_run:
            lanes = numpy.zeros_like(lanes)
        return TensorHandle(lanes if strays is None else lanes & ~strays, tl.int1), strays

    def _writable(self, ptrs: Any, mask: Any) -> Any:
        allowed, strays = self._allowed(ptrs, mask)
        self._memory.tally.stray_writes |= strays is not None
        return allowed

    def create_dot(self, a: Any, b: Any, d: Any, input_precision: Any, *rest: Any) -> Any:
        if input_precision.name == "TF32" and a.data.dtype == numpy.float32:
            a, b = (TensorHandle((x.data.view(numpy.uint32) & _TF32_BITS).view(numpy.float32), x.dtype) for x in (a, b))
        return super().create_dot(a, b, d, input_precision, *rest)

    def create_maxnumf(self, lhs: Any, rhs: Any) -> Any:
        return self.binary_op(lhs, rhs, numpy.fmax)

    def create_minnumf(self, lhs: Any, rhs: Any) -> Any:
        return self.binary_op(lhs, rhs, numpy.fmin)

    def create_clampf(self, arg: Any, low: Any, high: Any, propagate_nan: Any) -> Any:
        if propagate_nan == tl.PropagateNan.ALL:
            return super().create_clampf(arg, low, high, propagate_nan)
        return self.create_minnumf(self.create_maxnumf(arg, low), high)

    def create_fma(self, x: Any, y: Any, z: Any) -> Any:
        return TensorHandle((x.data.astype(numpy.float64) * y.data + z.data).astype(z.data.dtype), z.dtype.scalar)

    def create_erf(self, arg: Any) -> Any:
        return self.create_extern_elementwise("", "", "erf", [arg], arg.dtype, True)

    def create_extern_elementwise(
        self, _: str, __: str, symbol: str, arguments: list[Any], kind: Any, *___: Any
    ) -> Any:
        name = symbol.removeprefix("__nv_").removeprefix("fast_")
        function = _LIBDEVICE.get(name) or _LIBDEVICE.get(name[:-1])  # the last letter gives the type
        if not function:
            raise self._memory.tally.lacks(f"it calls libdevice's {name}")
        exact = function(*(torch.from_numpy(each.data.astype(numpy.float64)) for each in arguments))
        return TensorHandle(exact.numpy().astype(_get_np_dtype(kind.scalar)), kind.scalar)

    def cast_impl(self, src: Any, dst_type: Any) -> Any:
        if dst_type.scalar == tl.bfloat16:  # its own conversion truncates
            rounded = torch.from_numpy(src.data.astype(numpy.float32)).bfloat16()
            return TensorHandle(rounded.view(torch.uint16).numpy(), tl.bfloat16)
        if src.dtype.scalar == tl.bfloat16:
            src = TensorHandle((src.data.astype(numpy.uint32) << 16).view(numpy.float32), tl.float32)
        return super().cast_impl(src, dst_type)


def _stored(ptrs: Any, value: Any) -> Any:
    """The interpreter writes as many bytes as the value has, whatever the pointer's type."""
    return TensorHandle(value.data.astype(_get_np_dtype(ptrs.get_element_ty()), copy=False), ptrs.get_element_ty())


def _dense(handle: Any) -> Any:
    return TensorHandle(numpy.ascontiguousarray(handle.data), handle.dtype)
