"""Whose fault is a compile error? It is ours, unless it is certain that the real build would fail too.

Our compilers don't read the solution. They read the parts that we cut it into, under headers of our own. So an error is
the solution's only if it is of a kind that those headers can't cause, and if it stays when nothing is cut.
"""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build import files, flags, includes, real_names, syntax, toolchain
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.toolchain import CompileError
from kernelgauge.build.unit import Unit

MOST_ERRORS = 5
_MOST_CONSIDERED, _LONGEST_FURTHER = 20, 140

_ERROR = re.compile(r"(?:fatal |catastrophic )?error\s*: *(.*)|(undefined reference to .*|multiple definition of .*)")
_PLACE = re.compile(r"(cuda_sources|cpp_sources|\bfunctions)[:(](\d+)")
_MISSING_HEADER = re.compile(r"(\S+): No such file or directory|open source file \"(.+?)\"|'(.+?)' file not found")
_UNDECLARED = re.compile(
    r"identifier \"(\w+)\" is undefined|^'(\w+)' (?:was not declared|has not been declared|does not name a type)"
    r"|undeclared identifier '(\w+)'|no arguments to '(\w+)' that depend"
)
_NO_MEMBER = re.compile(
    r"has no member (?:named )?['\"](\w+)|'(\w+)' (?:is not a member of|in namespace)|no member named '(\w+)'"
)
_UNDEFINED = re.compile(r"undefined reference to .((?:\w+::)*)(\w+)")
_SYNTAX = re.compile(r"^expected |missing (terminating|closing quote)|^stray |^unrecognized token|^unterminated ")
_REDECLARED = re.compile(
    r"^\"(\w+)\" has already been (?:declared|defined)|^(?:redeclaration|conflicting declaration|redefinition)"
    r"[^']*'[^'(]*?(\w+)['([]|^function \"(\w+).* has already been defined"
)
_ARGUMENT_COUNT = re.compile(r"^too (few|many) arguments to function '[^'(]*?(?<![:\w])(\w+)\(")
_MISUSE = re.compile(
    r"^(argument|a value) of type |^expression must |^too (few|many) arguments in function call|^invalid (conversion"
    r"|operands|types|type argument)|^(cannot|could not) convert|^assignment of read-only|^lvalue required"
    r"|^no (suitable (conversion|constructor|user-defined)|operator \"|instance of (overloaded )?function)"
    r"|^more than one (conversion function|operator|instance)|^no matching function for call|^request for member"
    r"|^return-statement with|^the size of an array|^a break statement|^(break|continue) statement not within"
    r"|^operand types are incompatible|^initializer not allowed for __shared__|cannot be used as a function"
)
_TOO_MUCH_SHARED = re.compile(r"uses too much shared data")
_OUR_WORDS = re.compile(
    r"\b(kg|at|c10|torch|py|pybind11|cub|thrust|cooperative_groups|cg|nvcuda|cuda|std)::|\bkg_|\bKG_|<error"
)
# Errors that name our types, yet hold for PyTorch's: a tensor is no pointer or tuple, and a number is no tensor.
_SAME_AS_REAL = re.compile(
    r"'at::Tensor' and 'std::nullptr_t'|^cannot convert 'at::Tensor' to '(const )?(float|double|int|long int)\*?'"
    r"|^could not convert .* from '(float|double|int|std::(tuple|vector)<.*)' to 'at::Tensor'"
    r"|^could not convert .* from 'at::Tensor' to 'std::(tuple|vector)"
)
_LIBRARY_NAME = re.compile(r"__\w+|cu(da|blas|dnn|rand|fft|sparse|solver)?[A-Z_]\w+|CU[a-z]\w+|\w*[Aa]tomic\w+")
_NOT_INDEXED = re.compile(r"_?Py[A-Z_]\w*|PY\w+|THP\w+|CUB_\w+|cub|thrust|cuda|TORCH_EXTENSION_NAME")
_OPTIONAL_LIBRARY = re.compile(r"((?i:cu(?:blas|dnn|rand|fft|sparse|solver)))_?[A-Z]")
_HIP_ERROR = re.compile(r"\b(hip[A-Z_/a-z]|\w*HIP|roc[a-z]|__\w)|operator|too much shared|constant value|__host__")
_CLANG_ONLY = {"ext_vector_type", "vector_size", "_Float16", "__fp16", "__bf16", "asm", "__asm__"}


@dataclass(frozen=True)
class _Complaint:
    stage: str
    message: str
    label: str  # cuda_sources, cpp_sources or functions; empty where the compiler names no line
    source: str
    line: int
    in_our_code: bool

    def code(self, first: int, last: int) -> bytes:
        """These lines, without comments and strings."""
        lines = syntax.code_only(self.source.encode(errors="replace")).split(b"\n")
        return b"\n".join(lines[max(0, first - 1) : last])

    @property
    def statement(self) -> bytes:
        """The line, with as much of the lines before as belongs to it."""
        before = re.split(rb"[;{}]", self.code(1, self.line - 1))[-1]
        return re.sub(rb"(?m)^[ \t]*#.*", b"", before) + b"\n" + self.code(self.line, self.line)


def first_error(error: CompileError) -> str:
    return _message_in(error.log)


def diagnose(
    error: CompileError, extension: Extension, uncut_log: Callable[[str], str], device_log: Callable[[], str]
) -> BuildError | UnsupportedError:
    """`uncut_log` gives what a stage's compiler says of the whole CUDA source, and `device_log` of its kernels alone.

    The first error decides. Further ones come with it, where each is as certainly the solution's.
    """
    uncut_log = functools.cache(uncut_log)
    complaint, *further = _complaints(error, extension)
    if error.stage in ("host", "link", "device"):
        if mistake := _mistake(complaint, extension, uncut_log):
            if error.stage != "device":  # the kernels were never reached
                further += _complaints(CompileError("device", device_log()), extension)
            found = filter(None, (_mistake(each, extension, uncut_log) for each in further if each.label))
            by_place = {mistake.where: ""}
            for each in found:  # one mistake can bring several errors on its line
                by_place.setdefault(each.where, str(each)[:_LONGEST_FURTHER])
                if len(by_place) == MOST_ERRORS:
                    break
            mistake.further = [(message, where) for where, message in by_place.items() if message]
            return mistake
        for source in (extension.cuda, extension.cpp):
            if unmatched := syntax.unmatched_bracket(source.encode(errors="replace")):
                return _blame(f"this line's '{unmatched[0]}' has no partner", source, unmatched[1])
    lacking = "the emulator can't run" if error.stage == "emulator" else "the fast build lacks something for"
    return UnsupportedError(f"{lacking} this{' HIP' * (extension.language == 'hip')} solution: {complaint.message}")


def _message_in(log: str) -> str:
    found = _ERROR.search(log)
    return ((found[1] or found[2] or "") if found else log.strip())[:300]


def _complaints(error: CompileError, extension: Extension) -> list[_Complaint]:
    """At least one."""
    lines, complaints = error.log.splitlines() or [""], list[_Complaint]()
    for index in [i for i, line in enumerate(lines) if _ERROR.search(line)][:_MOST_CONSIDERED] or [0]:
        # An error inside a macro or a template names the solution's line just after, or just before.
        place = next((found for line in lines[index:] + lines[index::-1] if (found := _PLACE.search(line))), None)
        label, line = (place[1], int(place[2])) if place else ("", 0)
        source = extension.cuda if label == "cuda_sources" else extension.cpp
        message = _message_in(lines[index] if complaints else error.log)
        complaints.append(_Complaint(error.stage, message, label, source, line, str(toolchain.NATIVE) in lines[index]))
    return complaints


def _mistake(complaint: _Complaint, extension: Extension, uncut_log: Callable[[str], str]) -> BuildError | None:
    if known := _known_mistake(complaint, extension):
        return known
    if complaint.in_our_code or not (_is_own_mistake(complaint, extension) and _stays_uncut(complaint, uncut_log)):
        return None
    return _blame(complaint.message, complaint.source, complaint.line if complaint.label != "functions" else 0)


def _blame(message: str, source: str, line: int) -> BuildError:
    origin = files.origin(source, line) if line else None
    return BuildError(f"{origin}: {message}" if origin else message, (source, line) if line else None)


def _known_mistake(complaint: _Complaint, extension: Extension) -> BuildError | None:
    """Those that our headers are written to catch."""
    name = _first_group(_UNDECLARED.search(complaint.message) or _NO_MEMBER.search(complaint.message))
    if name and (header := includes.header_for(name)) and real_names.cover(complaint.source):
        message = f"{name.removesuffix(includes.UNINCLUDED)} is not declared: #include <{header}>"
        return _blame(message, complaint.source, complaint.line)
    if "kg_open_module" in complaint.message and extension.functions is not None:
        return BuildError("the module is defined twice: give `functions` or write a PYBIND11_MODULE, not both")
    return None


def _stays_uncut(complaint: _Complaint, uncut_log: Callable[[str], str]) -> bool:
    if complaint.label != "cuda_sources" or _MISSING_HEADER.search(complaint.message):
        return True
    gist = complaint.message.partition("; did you mean")[0]
    lines = uncut_log(complaint.stage).splitlines()
    near = re.compile(rf"cuda_sources[:(]{complaint.line}\b")
    return any(gist in line and any(map(near.search, lines[i : i + 8])) for i, line in enumerate(lines))


def _is_own_mistake(complaint: _Complaint, extension: Extension) -> bool:
    message = complaint.message
    if not flags.are_understood(flags.normalised((*extension.cpp_flags, *extension.cuda_flags))):
        return False
    if extension.language == "hip" and _may_be_valid_hip(message, extension):
        return False
    if _TOO_MUCH_SHARED.search(message):
        return True
    if found := _UNDEFINED.search(message):
        return not _OUR_WORDS.match(found[1]) and _is_never_defined(found[2], extension)
    if not complaint.label:
        return False
    if header := _first_group(_MISSING_HEADER.search(message)):
        return includes.is_misspelled(header)
    if name := _first_group(_UNDECLARED.search(message)):
        return _is_declared_nowhere(name, complaint) and not _uses_a_macro_that_we_lack(complaint, but=name)
    if name := _first_group(_NO_MEMBER.search(message)):
        return _is_no_member(name, complaint)
    if _SYNTAX.search(message):
        may_be_a_template = complaint.stage == "device" and _involves_a_stand_in(complaint)
        return not (may_be_a_template or _uses_a_macro_that_we_lack(complaint) or _may_be_newer_cpp(complaint))
    if files.joins_several_units(complaint.source):  # one file's overloads and declarations meet another's
        return False
    if name := _first_group(_REDECLARED.search(message)):
        return len(name) < 3 or name not in real_names.stood_in_for()
    if found := _ARGUMENT_COUNT.search(message):
        return found[2] not in real_names.stood_in_for()
    return bool(_SAME_AS_REAL.search(message) or (_MISUSE.search(message) and not _involves_a_stand_in(complaint)))


def _may_be_valid_hip(message: str, extension: Extension) -> bool:
    """CUDA's compilers and headers stand in for AMD's, which accept more."""
    return bool(_HIP_ERROR.search(message) or _CLANG_ONLY & syntax.names_used(extension.cpp + extension.cuda))


def _is_never_defined(name: str, extension: Extension) -> bool:
    """Or only with other parameters."""
    if files.joins_several_units(extension.cuda + extension.cpp) or _LIBRARY_NAME.fullmatch(name):
        return False
    unit = Unit(extension.cuda)
    if name not in syntax.outer_names(syntax.code_only(extension.cpp.encode(errors="replace"))):
        return False
    return name not in syntax.names_in(unit.code) or any(function.name == name for function in unit.functions)


def _is_declared_nowhere(name: str, complaint: _Complaint) -> bool:
    last = complaint.source.count("\n") + 2 if complaint.label == "functions" else complaint.line
    before, line = complaint.code(1, last - 1), complaint.code(last, last)
    if name in syntax.outer_names(before) or not _is_indexed(name, complaint):
        return False
    if any(used & {"__global__", "__device__"} and len(used) > 4 for used in syntax.macros_in(before).values()):
        return False  # it may be a kernel that a macro writes, which we can't cut out
    namespaces = set(re.findall(rb"using\s+namespace\s+(\w+)", before + line)) - {b"nvcuda", b"cooperative_groups"}
    if namespaces & {b"cub", b"thrust", b"cuda"}:
        return False
    # A function is also looked for in the namespaces of its arguments.
    is_called = complaint.stage == "host" and re.search(rb"\b%s\s*[(<]" % name.encode(), line)
    if len(name) == 1:
        return True
    names = real_names.real_names()
    is_qualifier = re.search(rb"\b%s\s*::" % name.encode(), line)
    widely = namespaces or is_called or is_qualifier or _LIBRARY_NAME.fullmatch(name)
    return name not in (names.anywhere if widely else names.unqualified)


def _is_no_member(name: str, complaint: _Complaint) -> bool:
    message = complaint.message
    if re.search(r"['\" ](cub|thrust|cuda)(['\"]|::)", message) or not _is_indexed(name, complaint):
        return False
    if _OUR_WORDS.search(message) or re.search("namespace|member of|global scope", message):
        own = syntax.outer_names(complaint.code(1, complaint.line - 1))
        return name not in own and name not in real_names.real_names().anywhere
    return True


def _is_indexed(name: str, complaint: _Complaint) -> bool:
    """A torch for the CPU brings none of CUDA's libraries, so nothing here can say which names those have."""
    if found := _OPTIONAL_LIBRARY.match(name):
        return any(any(each.glob(f"{found[1].lower()}*.h")) for each in toolchain.cuda_include_folders())
    return not _NOT_INDEXED.fullmatch(name) and real_names.cover(complaint.source)


def _near(complaint: _Complaint) -> set[str]:
    """The names in the statement, and in the macros that it uses."""
    return Unit(complaint.source).names_of(complaint.statement)


def _uses_a_macro_that_we_lack(complaint: _Complaint, but: str = "") -> bool:
    """What follows one looks like bad syntax, and what it declares looks undeclared."""
    own = syntax.macros_in(complaint.code(1, complaint.line))
    foreign = _near(complaint) - {but, *own} - real_names.stood_in_for()
    macros = {name for name in foreign if re.fullmatch(r"[A-Z0-9]+_[A-Z0-9_]+", name)}
    return bool(macros) and (
        not real_names.cover(complaint.source) or bool(macros & real_names.real_names().unqualified)
    )


def _may_be_newer_cpp(complaint: _Complaint) -> bool:
    """PyTorch 2.13 compiles as C++20, and we do only where a source shows that it needs to."""
    return bool(re.search(rb"\]\s*<|[{,]\s*\.[A-Za-z_]|\btemplate\b", complaint.code(complaint.line, complaint.line)))


def _involves_a_stand_in(complaint: _Complaint) -> bool:
    if _OUR_WORDS.search(complaint.message):
        return True
    if complaint.stage == "device":
        return bool(_near(complaint) & {"std", "at", "c10", "torch", "scalar_t"})
    # What the host's stand-ins return may differ from the real ones', but for sizes and pointers.
    members = set(re.findall(rb"(?:\.|->|::)\s*(\w+)", complaint.statement))
    called = re.search(r"call to '(\w+)", complaint.message)
    is_ours = called is not None and called[1] in real_names.real_names().anywhere
    return is_ours or not members <= {b"data_ptr", b"size", b"numel", b"stride", b"dim", b"Tensor", b"x", b"y", b"z"}


def _first_group(found: re.Match[str] | None) -> str | None:
    return next(group for group in found.groups() if group) if found else None
