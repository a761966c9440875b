"""Damage sound sources and files, and feed them to the code that reads them. Nothing may crash or hang.

python tests/fuzzing.py CASES [FOLDER]    a longer run than the tests', on the solutions in FOLDER too
"""

import ast
import contextlib
import functools
import gzip
import random
import re
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from kernelgauge import bundled
from kernelgauge.analysis.scores import score_run
from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.build import hip, instrument, syntax
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.device_part import device_part, device_variables
from kernelgauge.build.host_part import host_part
from kernelgauge.build.unit import Unit
from kernelgauge.formats.readers.kernelbench import check_pair, read_problem
from kernelgauge.gym import episodes
from kernelgauge.ladder.records import load_ladder
from kernelgauge.library.catalogue import kernel_files, kernel_source
from kernelgauge.mutate.mutations import find_mutations, mutated_source
from kernelgauge.mutate.triton import mutations as triton
from kernelgauge.mutate.user_rules import load_rules
from kernelgauge.run.store import FILENAME, load_run
from kernelgauge.service.lists import read_rows
from kernelgauge.task.arguments import read_arguments
from kernelgauge.task.source import kernel_names, parse_python, stated_sizes
from kernelgauge.trials.protocols import read_protocol, shipped_protocols
from kernelgauge.trials.suite import read_suite

FIXTURES = Path(__file__).parents[1] / "fixtures"
PATIENCE_CPU_S = 20
_TOKEN = re.compile(rb"\w+|\s+|.", re.DOTALL)
_ODD = [*(bytes([each]) for each in b"{}()[]<>;,#\"'\\\n\0\xff*-="), "é".encode(), b"/*", b"<<<", b">>>", b"```\n", b""]
_ODD += [b"0", b"-1", b"1e999", b"nan", b"null", b"true", b"9" * 30, b"[]", b"{}", b"()", b"\\ud800", b"(" * 2000]


class Hang(BaseException):
    pass


def damaged(data, chance):
    """A few tokens swapped for odd ones or for others of the file, cut out or repeated."""
    tokens = _TOKEN.findall(data)
    for _ in range(chance.choice([1, 1, 2, 4, 12])):
        at, other = (chance.randrange(len(tokens) or 1) for _ in range(2))
        stretch = tokens[other : other + chance.choice([1, 1, 3, 20])]
        tokens[at : at + chance.choice([0, 1, 1, 2, 10])] = chance.choice([[chance.choice(_ODD)], stretch, []])
    return b"".join(tokens)


def damaged_python(data, chance):
    """Still Python: a few of its expressions are swapped for others, and a few arguments lost."""
    tree = ast.parse(data)
    slots = [(node, name) for node in ast.walk(tree) for name, each in ast.iter_fields(node) if _holds_values(each)]
    spare = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.expr)] + ["()", "None", "[*x]"]
    for node, name in chance.sample(slots, min(len(slots), chance.choice([1, 3, 12]))):
        with contextlib.suppress(SyntaxError):
            old, new = getattr(node, name), ast.parse(chance.choice(spare), mode="eval").body
            setattr(node, name, [*old[: chance.randrange(len(old))], new] if isinstance(old, list) else new)
    return ast.unparse(tree).encode()


def _holds_values(field):
    first = field[0] if isinstance(field, list) and field else field
    return isinstance(first, ast.expr) and not isinstance(getattr(first, "ctx", None), ast.Store)


def try_cuda(path, language="cuda"):
    source = path.read_bytes().decode(errors="replace")
    kernel_names(source), hip.is_hip(source)
    unit = Unit(hip.as_cuda(Extension("", source, ()), 64).cuda if language == "hip" else source)
    assert device_part(unit, []).count("\n") == host_part(unit).count("\n") == source.count("\n")
    device_variables(unit), syntax.apply(unit.source, instrument.emulate(unit)).decode()
    for mutation in find_mutations(source, (), language):
        mutated_source(source, mutation.edits)


def try_triton(path):
    source = path.read_text()
    try:
        parse_python(source, "solution")
    except SyntaxError:
        return
    for mutation in triton.find_mutations(source)[::7]:
        parse_python(mutated_source(source, mutation.edits), "mutant")


def try_problem(path):
    problem = read_problem(path)
    check_pair(problem, problem.source)
    with contextlib.suppress(SyntaxError):
        stated_sizes(problem)


def try_rules(path):
    find_mutations(kernel_source("softmax_rows_warp"), load_rules(path))


def try_run(path):
    score_run(load_run(path.replace(path.with_name(FILENAME)).parent), shipped_protocols()[:2], "measured", "general")


@functools.cache
def targets(more=()):
    """By name: what to call, how to damage, and the sound samples."""
    solutions = [path.read_bytes() for path in sorted([*bundled.SOLUTIONS.parent.rglob("*.py"), *more])]
    trees = []
    for each in solutions:
        with contextlib.suppress(SyntaxError):
            trees.append((each, parse_python(each.decode(errors="replace"), "solution")))
    strings = [node.value for _, tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    kernels = [each for each in strings if "__global__" in str(each)] + list(map(kernel_source, sorted(kernel_files())))
    lists = [b'problem,solution\n"case",case\n', b'{"problem": "case", "solution": "case"}\n' * 2]

    def stored(name):
        return [(FIXTURES / name).read_bytes()]

    return {
        "cuda": (try_cuda, damaged, [each.encode() for each in kernels]),
        "hip": (lambda path: try_cuda(path, "hip"), damaged, [each.encode() for each in kernels if hip.is_hip(each)]),
        "triton": (try_triton, damaged_python, [each for each, _ in trees if b"triton.jit" in each]),
        "problem": (try_problem, damaged, [path.read_bytes() for path in bundled.problems()]),
        "list": (lambda path: read_rows(path, None), damaged, lists),
        "protocol": (read_protocol, damaged, stored("format-1.protocol.toml")),
        "suite": (read_suite, damaged, stored("format-1.suite.json")),
        "rules": (try_rules, damaged, stored("format-1.rules.toml")),
        "arguments": (read_arguments, damaged, stored("format-1.arguments.toml")),
        "episode": (episodes.load, damaged, stored("format-1.episode.json")),
        "ladder": (load_ladder, damaged, stored("format-1.ladder.json")),
        "run": (try_run, overwritten, [gzip.decompress(*stored("run-format-1.sqlite.gz"))]),
    }


def overwritten(data, chance):
    """In place, since a database that has shifted is refused at once."""
    data, used = bytearray(data), [at for at, byte in enumerate(data) if byte]
    for at in chance.sample(used, chance.choice([1, 3, 20])):
        data[at] = chance.choice([*b"0179-", chance.randrange(256)])
    return bytes(data)


def _hang(*_):
    raise Hang


def failures(target, seeds, folder):
    """Each with its seed and its traceback. A refusal in our own words is no failure."""
    call, damage, samples = target
    before = signal.signal(signal.SIGVTALRM, _hang)
    for seed in seeds:
        chance = random.Random(seed)
        (folder / "case").write_bytes(damage(chance.choice(samples), chance))
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE_CPU_S)
        try:
            with contextlib.suppress(KernelgaugeError):
                call(folder / "case")
        except (Exception, Hang):
            yield seed, traceback.format_exc(-4)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


if __name__ == "__main__":
    cases, *folders = sys.argv[1:]
    for name, target in targets(path for each in folders for path in Path(each).rglob("*.py")).items():
        with tempfile.TemporaryDirectory() as scratch:
            found = list(failures(target, range(int(cases)), Path(scratch)))
        print(f"{name}: {len(found)} of {cases} failed", flush=True)
        for seed, trace in {trace.rpartition("File")[2][:150]: (seed, trace) for seed, trace in found}.values():
            print(f"seed {seed}: {trace}", flush=True)
