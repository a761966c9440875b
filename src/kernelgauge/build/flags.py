"""A solution's compiler flags: one spelling for each, and what they ask for."""

import re
from collections.abc import Iterable

_ALIASES = {
    "define-macro": "D",
    "undefine-macro": "U",
    "include-path": "I",
    "isystem": "I",
    "system-include": "I",
    "generate-code": "gencode",
    "gpu-architecture": "arch",
    "gpu-code": "code",
    "compiler-options": "Xcompiler",
    "ptxas-options": "Xptxas",
    "pre-include": "include",
    "t": "threads",
}
_WITH_A_VALUE = ["std", "maxrregcount", "fmad", "ftz", "prec-div", "prec-sqrt", *_ALIASES, *_ALIASES.values()]
_OPTION = re.compile(rf"--?({'|'.join(_WITH_A_VALUE)})(?:=(.*))?")
_ARCH_FLAG = re.compile(r"-(gencode|arch|code)=.*")
_ARCH = re.compile(r"(?:sm|compute)_(\d+[af]?)")
# These we pass on, or they can't change whether a source is valid.
_UNDERSTOOD = re.compile(
    r"-[DUIO].*|-W(?!p,).*|-[gGw]\d?|-std=c\+\+(17|20)|-(gencode|arch|code|threads|Xptxas|maxrregcount|ftz|fmad)=.*"
    r"|-prec-\w+=.*|--?(use_fast_math|(generate-)?line-?info|extra-device-vectorization|(expt-)?extended-lambda)"
    r"|--?expt-relaxed-constexpr|-f(PIC|fast-math|unroll-loops|openmp)|-m(arch|tune)=.*|--(offload-arch|amdgpu-target)=.*"
)


def normalised(flags: Iterable[str]) -> tuple[str, ...]:
    """Each as one word: `-D NAME` becomes `-DNAME`, and `--std gnu++2a` becomes `-std=c++20`."""
    words, result = iter(flags), []
    for word in words:
        if not (found := _OPTION.fullmatch(word)):
            result += _split_macros(word)
            continue
        name, value = _ALIASES.get(found[1], found[1]), next(words, "") if found[2] is None else found[2]
        if name == "Xcompiler":
            result += normalised(value.replace(",", " ").split())
        elif name == "std":
            result.append(f"-std={value.replace('gnu', 'c').replace('2a', '20').replace('1z', '17')}")
        elif name == "Xptxas" and "maxrregcount=" in value and "," not in value:
            result += normalised([value])
        else:
            result += _split_macros(f"-{name}{'=' * (len(name) > 1)}{value}")
    return tuple(result)


def _split_macros(flag: str) -> list[str]:
    """nvcc reads `-DA=1,B=2` as two."""
    is_list = re.fullmatch(r"-D\w+(=[\w.]*)?(,[A-Za-z_]\w*(=[\w.]*)?)+", flag)
    return [f"-D{each}" for each in flag[2:].split(",")] if is_list else [flag]


def are_understood(flags: Iterable[str]) -> bool:
    return all(map(_UNDERSTOOD.fullmatch, filter(None, flags)))


def architectures(flags: Iterable[str]) -> set[str]:
    """Such as `sm_90a`."""
    return {f"sm_{each}" for flag in normalised(flags) if _ARCH_FLAG.match(flag) for each in _ARCH.findall(flag)}


def listed_architectures(listed: str) -> set[str]:
    """From a list like TORCH_CUDA_ARCH_LIST's `8.0;9.0a+PTX`."""
    return {f"sm_{major}{minor}" for major, minor in re.findall(r"(\d+)\.(\d[af]?)", listed)}


def arch_for(wanted: set[str], gpu: str) -> str:
    """The GPU's, with its own instructions (wgmma on `sm_90a`) if those were asked for."""
    return next((gpu + suffix for suffix in "af" if gpu + suffix in wanted), gpu)


def are_all_for_other_gpus(wanted: set[str], gpu: str) -> bool:
    def runs(arch: str) -> bool:
        number = int(arch[3:].rstrip("af"))
        return number == int(gpu[3:]) if arch[-1] in "af" else number <= int(gpu[3:])

    return bool(wanted) and not any(map(runs, wanted))


def gencode(arch: str) -> str:
    return f"-gencode=arch=compute_{arch[3:]},code={arch}"


def without(names: str, flags: Iterable[str]) -> tuple[list[str], list[str]]:
    """The flags as they were spelled, less those whose one-word form matches `names`; and those forms."""
    kept: list[str] = []
    taken: list[str] = []
    words = iter(flags)
    for word in words:
        found = _OPTION.fullmatch(word)
        whole = [word, next(words, "")] if found and found[2] is None else [word]
        if len(plain := normalised(whole)) == 1 and re.match(names, plain[0]):
            taken += plain
        else:
            kept += whole
    return kept, taken
