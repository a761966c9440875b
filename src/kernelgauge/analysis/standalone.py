"""A suite as one Python file that needs only torch. It holds our own code for drawing, so it draws what we draw."""

import inspect
import pprint
import re
from pathlib import Path

from msgspec.structs import asdict

from kernelgauge.task.task import source_hash
from kernelgauge.trials.suite import Suite

_PACKAGE = Path(__file__).parent.parent
_EMBEDDED = ("placement", "draws", "constants", "weights")  # of task/
_IMPORT = re.compile(r"^(?:import \S+|from \S+ import [^(\n]+)\n", re.MULTILINE)
_DOCSTRING = re.compile(r'""".*?"""\n', re.DOTALL)


def as_python(suite: Suite) -> str:
    return driver() + suite_literal(suite)


def suite_literal(suite: Suite) -> str:
    """The end of the file."""
    problems = {
        entry.source_hash: {
            "name": name,
            "inputs": [{"label": each.recipe.describe(), **asdict(each.recipe)} for each in entry.inputs],
        }
        for name, entry in suite.problems.items()
    }
    return f"SUITE = {pprint.pformat(problems, width=120, sort_dicts=False)}\n"


def driver() -> str:
    """All the rest of it, which is the same for any suite."""
    head, cases = _split(Path(__file__).with_name("standalone.py.in").read_text(encoding="utf-8"))
    parts = [_split((_PACKAGE / f"task/{name}.py").read_text(encoding="utf-8"))[1] for name in _EMBEDDED]
    code = "\n\n".join([cases, inspect.getsource(source_hash), *parts]).replace("(Struct, frozen=True)", "(NamedTuple)")
    imports = {line for line in _IMPORT.findall(code) if not line.startswith(("from kernelgauge", "from msgspec"))}
    body = re.sub(r"\n{4,}", "\n\n\n", _IMPORT.sub("", code)).strip()
    ordered = sorted(imports, key=lambda line: (line.startswith("from"), line))
    return f"{head}\n{''.join(ordered)}\n{body}\n\n\n"


def _split(module: str) -> tuple[str, str]:
    """Its docstring, and the rest."""
    found = _DOCSTRING.match(module)
    assert found
    return found[0], module[found.end() :]
