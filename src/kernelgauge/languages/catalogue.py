"""Which ways of writing a kernel a solution uses, going by its imports."""

import ast

from kernelgauge.task.source import parse_python

# We build none of these, so only a GPU can run them, and no fault can be planted in them. By module.
UNBUILT = {"tilelang": "TileLang", "cutlass": "CuTe", "cupy": "CuPy", "numba": "Numba", "pycuda": "PyCUDA"}
UNBUILT["tvm_ffi"] = "tvm-ffi"


def imported_packages(source: str) -> set[str]:
    """Empty if it isn't Python: whoever runs it reports that."""
    try:
        nodes = list(ast.walk(parse_python(source, "solution")))
    except SyntaxError:
        return set()
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)}
    return {name.partition(".")[0] for name in names}
