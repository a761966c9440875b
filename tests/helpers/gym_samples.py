"""A small problem, and what a model might answer."""

from support import problem_source, solution_source

from kernelgauge import bundled

PROBLEM = problem_source("torch.relu(x)", sizes="rows, columns = 2, 64")
GOOD = (bundled.SOLUTIONS / "relu.py").read_text()
BROKEN = GOOD.replace("const long i =", "const long j =")
WRONG = GOOD.replace("extension.rectify(x)", "extension.rectify(x) * 2")
REFERENCE = solution_source("torch.relu(x)")
UNJUDGEABLE = "import vllm\n" + REFERENCE  # on the emulator


def said(code):
    return f"Here is my answer.\n\n```python\n{code}```\nIt should be fast."
