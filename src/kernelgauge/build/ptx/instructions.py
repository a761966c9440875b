"""Each PTX instruction that the emulator knows, as a call of native/simt/ptx."""

from collections.abc import Callable

from kernelgauge.build.ptx.operands import Instruction, UnknownPtxError

_HINTS = r"L[12]::\w+|nc|ca|cg|cs|lu|cv|wb|wt|weak"
_SCOPES = "cta|gpu|sys"
_ORDERINGS = "acquire|release|acq_rel|sc"
_COMPARISONS = "(eq|ne|lt|le|gt|ge)u?|lo|ls|hi|hs|num|nan"
_MATRIX_TYPES = {"f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8"}


def translate_instruction(instruction: Instruction) -> str:
    if instruction.name not in _TRANSLATORS:
        raise UnknownPtxError
    code = _TRANSLATORS[instruction.name](instruction)
    if instruction.modifiers:
        raise UnknownPtxError
    return code


def _call(function: str, parameters: list[str], *arguments: str) -> str:
    """`parameters` are numbers, or names in the namespace."""
    qualified = ", ".join(each if each[0].isdigit() else f"kg::ptx::{each}" for each in parameters)
    return f"kg::ptx::{function}{f'<{qualified}>' if parameters else ''}({', '.join(arguments)})"


def _flags(modifiers: list[str]) -> str:
    return " | kg::ptx::".join(["plain", *modifiers])


def _types(instruction: Instruction, count: int = 1) -> list[str]:
    if len(instruction.types) != count:
        raise UnknownPtxError
    return instruction.types


def _vector(values: list[str]) -> str:
    return f"kg::ptx::Vector<{len(values)}>{{{', '.join(values)}}}"


def _spread(instruction: Instruction, vector: str) -> str:
    """Into the first operand."""
    targets = " ".join(f"{each} = kg_vector[{index}];" for index, each in enumerate(instruction.elements(0)))
    return f"const auto kg_vector = {vector}; {targets}"


def _result(instruction: Instruction, function: str, parameters: list[str]) -> str:
    return f"{instruction.value(0)} = {_call(function, parameters, *instruction.values(1))};"


def _arithmetic(instruction: Instruction) -> str:
    name, types = instruction.name, _types(instruction)
    if part := instruction.take("hi|wide"):
        return _result(instruction, f"{name}_{part[0]}", types)
    instruction.take("rn|lo|approx|full")
    flags = instruction.take("ftz|relu" if types[0][0] in "su" else "ftz|relu|sat")
    return _result(instruction, "compute", [*types, f"{name}_{'nan' * len(instruction.take('NaN'))}", _flags(flags)])


def _on_bits(instruction: Instruction) -> str:
    words = [instruction.name, *instruction.take("l|r"), *instruction.take("wrap|clamp")]
    return _result(instruction, "_".join(words), _types(instruction, 2 if instruction.name == "dp4a" else 1))


def _convert(instruction: Instruction) -> str:
    flags = _flags(instruction.take("r[nzmp]i?|rna|ftz|sat|satfinite|relu"))
    return _result(instruction, "cvt", [*_types(instruction, 2), flags])


def _compare(instruction: Instruction) -> str:
    if _types(instruction)[0].endswith("x2"):
        raise UnknownPtxError
    parameters = [*instruction.types, f"is_{instruction.take_one(_COMPARISONS)}", _flags(instruction.take("ftz"))]
    holds = _call("compare", parameters, instruction.value(1), instruction.value(2))
    combine = "".join(f" {each} bool({instruction.value(3)})" for each in instruction.take("and|or|xor"))
    both = _vector([f"kg::ptx::Bits({each}{combine})" for each in ("kg_holds", "!kg_holds")])
    return f"const bool kg_holds = {holds}; {_spread(instruction, both)}"


def _move(instruction: Instruction) -> str:
    if instruction.operand(0).startswith("{"):
        parameters = [*_types(instruction), str(len(instruction.elements(0)))]
        return _spread(instruction, _call("unpack", parameters, instruction.value(1)))
    if instruction.operand(1).startswith("{"):
        return f"{instruction.value(0)} = {_call('pack', _types(instruction), _vector(instruction.elements(1)))};"
    return _result(instruction, "mov", _types(instruction))


def _convert_address(instruction: Instruction) -> str:
    direction = "to" if instruction.take("to") else "from"
    if instruction.take_one("global|shared") == "global":
        return _result(instruction, "mov", _types(instruction))
    return _result(instruction, f"{direction}_shared", [])


def _ordering(instruction: Instruction) -> str:
    """Takes what every access to memory may have."""
    instruction.take(f"{_HINTS}|{_SCOPES}|relaxed|v[248]")
    # As for C++'s `volatile`, a warp's lanes take the step together.
    return "kg_converge(); " * len(instruction.take("volatile")) + "__threadfence(); " * len(
        instruction.take(_ORDERINGS)
    )


def _load(instruction: Instruction) -> str:
    parameters = [*_types(instruction), str(len(instruction.elements(0)))]
    return _ordering(instruction) + _spread(instruction, _call("load", parameters, instruction.address(1)))


def _store(instruction: Instruction) -> str:
    after_the_warps_loads = "kg_converge(); " * ("shared" in instruction.modifiers)
    store = _call("store", _types(instruction), instruction.address(0), _vector(instruction.elements(1)))
    return f"{_ordering(instruction)}{after_the_warps_loads}{store};"


def _atomic(instruction: Instruction) -> str:
    first = int(instruction.name == "atom")  # `red` has no result
    operation = instruction.take_one("add|min|max|and|or|xor|inc|dec|exch|cas")
    instruction.take("noftz")
    values = [_vector(instruction.elements(first + 1)), *([instruction.value(first + 2)] if operation == "cas" else [])]
    update = _call("atomic", [*_types(instruction), f"{operation}_"], instruction.address(first), *values)
    makes_locks = "__threadfence(); " * (operation in ("exch", "cas"))
    return _ordering(instruction) + makes_locks + (_spread(instruction, update) if first else f"{update};")


def _copy(instruction: Instruction) -> str:
    instruction.take_one("async")
    if instruction.take("commit_group"):
        return "kg_commit_copies();"
    if instruction.take("wait_all"):
        return "kg_commit_copies(); kg::ptx::wait_group(0);"
    if instruction.take("wait_group"):
        return f"kg::ptx::wait_group({instruction.value(0)});"
    instruction.take_one("ca|cg")
    has_policy = "L2::cache_hint" in instruction.take(r"L2::\w+")
    size = read = instruction.value(2)
    if len(instruction.operands) - has_policy > 3:
        fourth = instruction.value(3)
        read = f"{fourth} ? 0 : {size}" if instruction.registers.is_predicate(instruction.operand(3)) else fourth
    return f"{_call('copy_async', [], instruction.address(0), instruction.address(1), size, read)};"


def _move_matrices(instruction: Instruction) -> str:
    if _types(instruction) != ["b16"]:
        raise UnknownPtxError
    instruction.take("sync|aligned|m8n8|x[124]")
    transposed = str(len(instruction.take("trans")))
    if instruction.name == "movmatrix":
        return _result(instruction, "movmatrix", [])
    if instruction.name == "stmatrix":
        return f"{_call('stmatrix', [transposed], instruction.address(0), _vector(instruction.elements(1)))};"
    parameters = [transposed, str(len(instruction.elements(0)))]
    return _spread(instruction, _call("ldmatrix", parameters, instruction.address(1)))


def _multiply_matrices(instruction: Instruction) -> str:
    instruction.take("sync|aligned|row|col")  # these shapes have one layout
    instruction.take_one(r"m16n8k\d+")
    if not _MATRIX_TYPES.issuperset(_types(instruction, 4)[1:3]) or instruction.types[0] != instruction.types[3]:
        raise UnknownPtxError
    parameters = [*instruction.types[:3], _flags(instruction.take("satfinite"))]
    return _spread(instruction, _call("mma", parameters, *(_vector(instruction.elements(each)) for each in (1, 2, 3))))


def _across_warp(instruction: Instruction) -> str:
    instruction.take_one("sync")
    if instruction.name == "redux":
        operation = instruction.take_one("add|min|max|and|or|xor")
        return _result(instruction, "redux", [*_types(instruction), f"{operation}_"])
    function = "_".join([instruction.name, *instruction.take("up|down|bfly|idx|all|any|ballot")])
    return _spread(instruction, _call(function, [], *instruction.values(1)))


def _barrier(instruction: Instruction) -> str:
    instruction.take("cta|aligned")
    waits = instruction.take_one("sync|arrive") == "sync"
    if instruction.take("warp"):
        return f"__syncwarp({instruction.value(0)});"
    if len(instruction.operands) == 1:
        return "__syncthreads();"
    return f"kg_named_barrier({instruction.value(0)}, {instruction.value(1)}, {int(waits)});"


def _always(code: str) -> Callable[[Instruction], str]:
    """For an instruction whose modifiers make no difference here. `{}` is its first operand."""

    def translator(instruction: Instruction) -> str:
        instruction.take(".*")
        return code.format(instruction.value(0)) if "{}" in code else code

    return translator


_TRANSLATORS: dict[str, Callable[[Instruction], str]] = {
    name: translator
    for names, translator in {
        "add sub mul mad fma div rem abs neg min max copysign and or xor not": _arithmetic,
        "ex2 lg2 rcp rsqrt sqrt tanh sin cos": _arithmetic,
        "shl shr shf lop3 prmt bfe bfi popc clz brev dp4a selp": _on_bits,
        "cvt": _convert,
        "setp": _compare,
        "mov": _move,
        "cvta": _convert_address,
        "ld ldu": _load,
        "st": _store,
        "atom red": _atomic,
        "cp": _copy,
        "ldmatrix stmatrix movmatrix": _move_matrices,
        "mma": _multiply_matrices,
        "shfl vote redux elect": _across_warp,
        "bar barrier": _barrier,
        "activemask": _always("{} = __activemask();"),
        "fence membar": _always("__threadfence();"),
        "nanosleep": _always("__nanosleep(0);"),
        "trap": _always("kg_trap();"),
        "createpolicy": _always("{} = 0;"),
        # There is no cache, no register file, and no overlap of one grid with the next.
        "prefetch prefetchu applypriority setmaxnreg griddepcontrol": _always(""),
    }.items()
    for name in names.split()
}
