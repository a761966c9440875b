"""A failure on a shrunk problem convicts a solution only if it can't be put down to the shrinking.

This is the one place that reads a solution's text, and it can only withhold a rejection.
"""

import re

from kernelgauge.checking.result import Rejection
from kernelgauge.problem.constants import find_constants
from kernelgauge.problem.recipe import Sizes
from kernelgauge.problem.source import Problem, parse_python


def may_be_tied(problem: Problem, solution: str, sizes: Sizes, rejection: Rejection) -> bool:
    if rejection.verdict == "crash" or "outside its buffers" in str(rejection):
        return True  # as when it checks its shapes, or takes them to be whole tiles
    stated = find_constants(parse_python(problem.source, problem.name))
    # Many solutions repeat the problem's constants for a get_inputs of their own, and never use them otherwise.
    code = re.sub(r"(?ms)^def get_(init_)?inputs\b.*?(?=^\S|\Z)", "", solution)
    for name, value in re.findall(r"(?m)^(\w+) *= *(\d+) *(?:#.*)?$", code):
        if len(re.findall(rf"\b{name}\b", code)) == 1:
            code = re.sub(rf"(?m)^{name} *= *{value}\b", "", code)
    numbers = {int(digits) for digits in re.findall(r"(?<![\w.])\d{1,15}(?![\d.])", code)}
    changed = {stated[name] for name in sizes}
    products = {a * b for a in changed for b in stated.values()}
    return bool(numbers & (changed | products))
