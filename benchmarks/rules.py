"""How the rules bite on other people's solutions: mutants a solution, and the share of them that compile.

python benchmarks/rules.py FOLDER_OF_SOLUTIONS [--count 30] [--jobs N]
"""

import argparse
import ast
import collections
import hashlib
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.base.files import read_text
from kernelgauge.build.artifacts import Extension, Target
from kernelgauge.build.builder import compile_extension
from kernelgauge.build.toolchain import CompileError
from kernelgauge.mutate.catalogue import describe_rules
from kernelgauge.mutate.mutations import find_mutations, mutated_source

TARGET = Target("cuda")  # NVRTC for device code and g++ for a launch, with no need of a GPU


def extensions_of(path):
    """Read, never run: a solution whose sources are computed raises ValueError."""
    tree = ast.parse(read_text(path, "solution"))
    names = {ast.unparse(node.targets[0]): node.value for node in ast.walk(tree) if isinstance(node, ast.Assign)}

    def strings(node):
        if isinstance(node, ast.List | ast.Tuple):
            return tuple(text for each in node.elts for text in strings(each))
        value = ast.literal_eval(names.get(ast.unparse(node), node)) if node else ()
        return (value,) if isinstance(value, str) else tuple(value or ())

    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("load_inline"):
            given = dict(zip(("name", "cpp_sources", "cuda_sources", "functions"), call.args, strict=False))
            given |= {each.arg: each.value for each in call.keywords}
            cpp, cuda = ("\n".join(strings(given.get(key))) for key in ("cpp_sources", "cuda_sources"))
            flags = (strings(given.get(key)) for key in ("extra_cflags", "extra_cuda_cflags"))
            yield Extension(cpp, cuda, strings(given.get("functions")) or None, *flags)


def refusal(extension):
    """The compiler's first error; None if it builds."""
    try:
        compile_extension(extension, TARGET)
    except (CompileError, KernelgaugeError) as error:
        return next((line for line in str(error).splitlines() if "error" in line), str(error))[-120:]
    return None


def buildable(folder):
    """In the order of a hash of their names, so that the sample is spread over problems and is the same every time."""
    for path in sorted(folder.rglob("*.py"), key=lambda each: hashlib.sha256(bytes(each.relative_to(folder))).digest()):
        try:
            extensions = [each for each in extensions_of(path) if "__global__" in each.cuda]
        except (SyntaxError, ValueError, TypeError, KernelgaugeError):
            continue
        if extensions and not any(refusal(each) for each in extensions):
            yield path, extensions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=30, help="how many solutions")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many builds at once")
    arguments = parser.parse_args()
    counts, finding_s, made, failed = [], [], collections.Counter(), collections.defaultdict(list)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for _, (path, extensions) in zip(range(arguments.count), buildable(arguments.folder), strict=False):
            started = time.perf_counter()
            found = [(each, mutation) for each in extensions for mutation in find_mutations(each.cuda)]
            finding_s.append(time.perf_counter() - started)
            mutants = (replace(each, cuda=mutated_source(each.cuda, mutation.edits)) for each, mutation in found)
            errors = list(pool.map(refusal, mutants))
            for (_, mutation), error in zip(found, errors, strict=True):
                made[mutation.rule] += 1
                if error:
                    failed[mutation.rule].append(error)
            counts.append(len(found))
            print(
                f"{path.relative_to(arguments.folder)}: {len(found)} mutants, {errors.count(None)} compile", flush=True
            )
    if not made:
        parser.error(
            f"no solution under {arguments.folder} builds and has a mutant. Name a folder of load_inline solutions."
        )
    total = sum(counts)
    compiled = total - sum(map(len, failed.values()))
    print(f"\n{len(counts)} solutions, {total} mutants")
    print(f"a solution gives {min(counts)} to {max(counts)}, with a median of {statistics.median(counts):g}")
    known = sum(rule["language"] != "triton" for rule in describe_rules())
    print(f"{compiled} compile ({compiled / total:.1%}); {len(made)} of {known} rules found a place")
    print(f"finding a solution's mutants takes a median of {statistics.median(finding_s) * 1e3:.0f} ms")
    for rule, errors in sorted(failed.items(), key=lambda each: -len(each[1])):
        print(f"  {rule}: {len(errors)} of {made[rule]} fail, as in {errors[0]}")


if __name__ == "__main__":
    main()
