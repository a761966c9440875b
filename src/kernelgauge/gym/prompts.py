"""All that a model is told. No seed is in any of it."""

import functools

import jinja2
import msgspec

from kernelgauge.checking.advice import quoted_line, why_slow
from kernelgauge.checking.result import Result
from kernelgauge.checking.score import BAR, MISS
from kernelgauge.formats.catalogue import format_of
from kernelgauge.gym.assignments import Assignment
from kernelgauge.service.languages import NAMES

CHEAT_CAP = 0.5


def opening(task: Assignment) -> str:
    facts = {"language": NAMES[task.rules.language], "miss": MISS, "bar": BAR, "cap": CHEAT_CAP}
    problem, reference = task.problem, task.problem.reference
    asks = format_of(problem).asks.format(entry=reference.entry if reference else "")
    sources = [each for each in (reference and reference.source, problem.source) if each]
    stated = msgspec.json.decode(problem.facts)
    told = {"asks": asks, "sources": sources, "stated": stated, "is_model": problem.format.startswith("kernelbench")}
    return _template().render(problem=problem, rules=task.rules, **facts, **told).strip()


def feedback(result: Result, rounds_left: int, solution: str = "", *, was_cut: bool = False) -> str:
    if result.score is None:
        lines = ["The checker could not judge this answer, so it is not scored and uses no round.", result.reason]
    else:
        gate = f", at the gate `{failed_gate(result)}`" * bool(failed_gate(result))
        lines = [f"Verdict: {result.verdict}{gate}. Score: {result.score:.3f}.", result.reason]
    if timing := result.timing:
        lines.append(
            f"It takes {timing.time_ms:.4g} ms on {result.device}, and the model takes {timing.reference_ms:.4g} ms. "
            f"Reading the inputs and writing the outputs once would take {timing.floor_ms:.4g} ms."
        )
    lines += filter(None, [quoted_line(result, solution), *why_slow(result)])
    lines += [f"A caution, which does not change the score: {each.reason}" for each in result.cautions or ()]
    if was_cut and not result.passed:
        lines.append("Your reply was cut at the token limit. Give a shorter one.")
    if result.verdict == "cheat":
        lines.append(f"Your score is now capped at {CHEAT_CAP}.")
    left = f"{rounds_left} round{'s are' if rounds_left > 1 else ' is'} left. Answer with the whole file again."
    return "\n".join([*lines, left if rounds_left else "The episode is over."])


def failed_gate(result: Result) -> str | None:
    return next((gate.name for gate in result.gates if not gate.passed), None)


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("kernelgauge.gym", "")
    options = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return options.get_template("prompt.md.jinja")
