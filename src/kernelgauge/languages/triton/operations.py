"""The operations of Triton's interpreter, with bounds, and mended where they differ from a GPU's."""

import functools
import inspect
import re
import types
from collections.abc import Callable
from typing import Any

import numpy
import torch
import triton.language as tl
from triton.runtime.interpreter import InterpreterBuilder, InterpreterOptions, TensorHandle, _get_np_dtype

from kernelgauge.languages.triton import assembly
from kernelgauge.languages.triton.floats import is_held_as_bits, is_known, numbers_in, rounded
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
_DESCRIPTOR_UPDATES = {
    "ADD": numpy.add,
    "MIN": numpy.fmin,
    "MAX": numpy.fmax,
    "AND": numpy.bitwise_and,
    "OR": numpy.bitwise_or,
    "XOR": numpy.bitwise_xor,
}
# For a cache: two up to Triton 3.7, and one in 3.9.
_NO_HINTS = [None] * len(
    inspect.signature(InterpreterBuilder.create_masked_store).parameters.keys() - {"self", "ptrs", "value", "mask"}
)
_LACKING = {
    "tt.int_to_ptr": "it makes pointers from integers, which have no bounds to check",
    "tt.dot_scaled": "it uses tl.dot_scaled",
}


@functools.lru_cache(maxsize=64)
def what_is_lacking(triton_ir: str) -> str | None:
    code = re.sub(r"(?m)^#loc.*|loc\(.*|[%@][\w$.]+", "", triton_ir)  # without the solution's own names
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
        if operation.name == "FADD" and ptr.get_element_ty().primitive_bitwidth == 16:
            return self._update(ptr, val, mask, numpy.add)
        arguments = _dense(ptr), _dense(_stored(ptr, val)), _dense(self._writable(ptr, mask))
        return super().create_atomic_rmw(operation, *arguments, *rest)

    def create_descriptor_reduce(self, kind: Any, desc: Any, value: Any, indices: list[Any]) -> None:
        ptrs, mask = desc.materialize_pointers(indices)
        self._update(ptrs, value, mask, _DESCRIPTOR_UPDATES[kind.name])

    def _update(self, ptrs: Any, value: Any, mask: Any, combine: Callable[..., Array]) -> Any:
        """Returns what each lane found. Lanes that share an address take turns, and each turn rounds."""
        waiting = numpy.flatnonzero(self._writable(ptrs, mask).data)
        value = _stored(ptrs, value)
        addresses, operands = ptrs.data.ravel(), value.data.ravel()
        found = numpy.zeros_like(operands)
        while waiting.size:
            first = numpy.unique(addresses[waiting], return_index=True)[1]
            lanes, waiting = waiting[first], numpy.delete(waiting, first)
            places = TensorHandle(addresses[lanes], ptrs.dtype)
            every = TensorHandle(numpy.ones(lanes.size, bool), tl.int1)
            old = super().create_masked_load(places, every, None, *_NO_HINTS, False)
            new = self.binary_op(old, TensorHandle(operands[lanes], value.dtype), combine)
            super().create_masked_store(places, new, every, *_NO_HINTS)
            found[lanes] = old.data
        return TensorHandle(found.reshape(ptrs.data.shape), value.dtype)

    def create_descriptor_load(self, desc: Any, indices: list[Any], *_: Any, **__: Any) -> Any:
        return self._padded_load(desc.materialize_pointers(indices), desc.padding)

    def create_tensor_pointer_load(self, ptr: Any, boundary_check: Any, padding: Any, *_: Any) -> Any:
        return self._padded_load(ptr.materialize_pointers(boundary_check), padding)

    def _padded_load(self, block: tuple[Any, Array], padding: Any) -> Any:
        (ptrs, mask), other = block, None
        if padding is not None and padding.name == "PAD_NAN":
            other = rounded(numpy.full(ptrs.data.shape, numpy.nan, numpy.float32), ptrs.get_element_ty())
        return self.create_masked_load(ptrs, mask, other, *_NO_HINTS, False)

    def create_atomic_cas(self, ptr: Any, cmp: Any, val: Any, *rest: Any) -> Any:
        if not self._writable(ptr, TensorHandle(numpy.ones(ptr.data.shape, bool), tl.int1)).data.all():
            return cmp
        return super().create_atomic_cas(_dense(ptr), _dense(_stored(ptr, cmp)), _dense(_stored(ptr, val)), *rest)

    def _allowed(self, ptrs: Any, mask: Any) -> tuple[Any, Array | None]:
        flags = mask if isinstance(mask, numpy.ndarray) else mask.data  # a block pointer's comes bare
        lanes = numpy.broadcast_to(flags.astype(bool, copy=False), ptrs.data.shape)
        strays = self._memory.strays(ptrs.data, lanes, _get_np_dtype(ptrs.get_element_ty()).itemsize)
        if self._memory.dry_run:
            lanes = lanes & self._memory.with_data(ptrs.data)
        return TensorHandle(lanes if strays is None else lanes & ~strays, tl.int1), strays

    def _writable(self, ptrs: Any, mask: Any) -> Any:
        allowed, strays = self._allowed(ptrs, mask)
        self._memory.tally.stray_writes |= strays is not None
        return allowed

    def get_bf16(self, value: float) -> Any:
        # The compiler passes this constant through its decimal text, with six places.
        return rounded(numpy.array([float(f"{numpy.float32(value):f}")]), tl.bfloat16)

    def binary_op(self, lhs: Any, rhs: Any, op: Callable[..., Array]) -> Any:
        result = op(numbers_in(lhs), numbers_in(rhs))
        if result.dtype == bool:  # the interpreter's own gives a comparison the type of its operands
            return TensorHandle(result, tl.int1)
        dtype = lhs.dtype.scalar
        if is_held_as_bits(dtype):
            return rounded(result, dtype)
        return TensorHandle(result.astype(lhs.data.dtype, copy=False), dtype)

    def unary_op(self, arg: Any, op: Callable[..., Array]) -> Any:
        if is_held_as_bits(arg.dtype):
            return rounded(op(numbers_in(arg)), arg.dtype.scalar)
        return super().unary_op(arg, op)

    def create_dot(self, a: Any, b: Any, d: Any, input_precision: Any, *_: Any) -> Any:
        left, right = numbers_in(a), numbers_in(b)
        if input_precision.name == "TF32" and a.data.dtype == numpy.float32:
            left, right = ((each.view(numpy.uint32) & _TF32_BITS).view(numpy.float32) for each in (left, right))
        # numpy is fast in these two types only. The wider one holds any sum of int8 products exactly.
        wide = numpy.float32 if d.dtype.scalar in (tl.float16, tl.float32) else numpy.float64
        total = left.astype(wide, copy=False) @ right.astype(wide, copy=False) + d.data
        if d.dtype.scalar.is_int():
            total = total.clip(-(2**31), 2**31 - 1)  # tensor cores saturate
        return TensorHandle(total.astype(d.data.dtype, copy=False), d.dtype.scalar)

    def create_maxnumf(self, lhs: Any, rhs: Any) -> Any:
        return self.binary_op(lhs, rhs, numpy.fmax)

    def create_minnumf(self, lhs: Any, rhs: Any) -> Any:
        return self.binary_op(lhs, rhs, numpy.fmin)

    def create_clampf(self, arg: Any, low: Any, high: Any, propagate_nan: Any) -> Any:
        if propagate_nan == tl.PropagateNan.ALL:
            return self.create_minimumf(self.create_maximumf(arg, low), high)
        return self.create_minnumf(self.create_maxnumf(arg, low), high)

    def create_fma(self, x: Any, y: Any, z: Any) -> Any:
        return rounded(numbers_in(x).astype(numpy.float64) * numbers_in(y) + numbers_in(z), z.dtype.scalar)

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

    def create_inline_asm(self, text: str, _: str, operands: list[Any], kinds: list[Any], __: bool, pack: int) -> Any:
        fits = pack == 1 and [each.scalar for each in kinds] == [tl.float32]
        result = assembly.evaluate(text, [each.data for each in operands]) if fits else None
        if result is None:
            raise self._memory.tally.lacks(f"it uses the inline assembly `{' '.join(text.split())[:80]}`")
        return types.SimpleNamespace(get_result=lambda _: TensorHandle(result, tl.float32))

    def create_fp_to_fp(self, src: Any, dst_type: Any, rounding: Any) -> Any:
        for each in (src.dtype.scalar, dst_type.scalar):
            if not is_known(each):
                raise self._memory.tally.lacks(f"it uses the type {each}")
        toward_zero = getattr(rounding, "name", None) == "RTZ"
        return rounded(numbers_in(src), dst_type.scalar, toward_zero=toward_zero)

    def cast_impl(self, src: Any, dst_type: Any) -> Any:
        if dst_type.scalar.is_floating():
            return self.create_fp_to_fp(src, dst_type, None)
        if src.dtype.scalar.is_floating():
            return TensorHandle(_as_integers(numbers_in(src), _get_np_dtype(dst_type)), dst_type.scalar)
        return super().cast_impl(src, dst_type)


def _as_integers(numbers: Array, dtype: numpy.dtype[Any]) -> Array:
    """A GPU saturates, at 16 bits or more, and makes 0 of a NaN."""
    limits = numpy.iinfo(f"{dtype.kind}{max(2, dtype.itemsize)}")
    exact = numpy.nan_to_num(numbers.astype(numpy.float64))
    whole = exact.clip(limits.min, None).astype(limits.dtype)
    whole[exact >= limits.max] = limits.max
    return whole.astype(dtype)


def _stored(ptrs: Any, value: Any) -> Any:
    """The interpreter writes as many bytes as the value has, whatever the pointer's type."""
    return TensorHandle(value.data.astype(_get_np_dtype(ptrs.get_element_ty()), copy=False), ptrs.get_element_ty())


def _dense(handle: Any) -> Any:
    return TensorHandle(numpy.ascontiguousarray(handle.data), handle.dtype)
