"""Run the tests on the original: which of them pass every time, and what each reaches."""

import re
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from kernelgauge.audit.progress import Progress
from kernelgauge.audit.project.judging import Expected
from kernelgauge.audit.project.messages import Collected, Tried
from kernelgauge.audit.project.planting import Part, sources_in
from kernelgauge.audit.project.sessions import Sessions
from kernelgauge.audit.project.sources import SourceFile
from kernelgauge.audit.project.variations import plan_variations, trials_of
from kernelgauge.base.errors import InputError
from kernelgauge.build.artifacts import Extension
from kernelgauge.mutate.languages import too_large_in
from kernelgauge.run.records import Audited, Plan, Subject
from kernelgauge.run.tested import Test, Tested, extension_key
from kernelgauge.task.source import kernel_names
from kernelgauge.task.task import Task

_MOST_NAMED = 20


@dataclass
class Survey:
    stamp: str
    tests: list[Test] = field(default_factory=list)  # cheapest first
    extensions: dict[str, Extension] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    output: str = ""  # pytest's, of the first that failed
    elsewhere: set[str] = field(default_factory=set)

    def audited(self, file: SourceFile, *, in_diff: bool) -> Audited:
        sources = sources_in(file, [each for _, each in sorted(self.extensions.items())])
        keys = {extension_key(each.extension) for each in sources if each.extension}
        narrowed = [
            replace(
                each,
                lines={name: lines for name, lines in each.lines.items() if name == file.name and file.has_triton},
                kernels={key: names for key, names in each.kernels.items() if key in keys},
            )
            for each in self.tests
        ]
        tests, parts = [each for each in narrowed if each.lines or each.kernels], [Part(file, each) for each in sources]
        tested = Tested(self.stamp, tests, plan_variations(tests), self.left_out, {}, in_diff)
        built = {each.name for part in parts for each in part.own_functions}
        for name in sorted(kernel_names(file.text) - built):  # of extensions that no test calls
            if found_at := re.search(rf"__global__[^;{{}}]*\b{name}\s*\(", file.text):
                tested.unlaunched[name] = file.text.count("\n", 0, found_at.end()) + 1
        for part in parts:
            tested.unlaunched |= part.unlaunched(tests)
        too_large = [name for each in sources for name in too_large_in(each)]
        plan = Plan({}, trials_of(tested), [], [], too_large=too_large).with_sources(sources)
        return Audited(subject_of(file), plan, admitted=True, tested=tested)

    def refusal(self, files: list[SourceFile]) -> InputError:
        """Why no test reaches a kernel."""
        lines = [f"No test that passes launches a kernel of {', '.join(each.name for each in files[:_MOST_NAMED])}."]
        if self.elsewhere:
            lines.append(
                f"They launch kernels of {', '.join(sorted(self.elsewhere)[:_MOST_NAMED])}. Name those instead."
            )
        elif not self.left_out:
            lines.append("After `--`, name the tests that call them.")
        return InputError("\n".join([*lines, *left_out_lines(self.left_out), self.output]).strip())


def subject_of(file: SourceFile) -> Subject:
    return Subject(Task(file.name, ""), file.text)


def survey(collected: Collected, sessions: Sessions, expected: Expected, progress: Progress) -> Survey:
    def attempt(test: str) -> tuple[str, Tried]:
        tried = sessions.try_test(test)
        invalid = tried.test and expected.of(tried.test).invalid
        return test, Tried(left_out=invalid) if invalid else tried

    found = Survey(collected.stamp, output=next(iter(collected.errors.values()), ""))
    found.left_out = {
        name: f"pytest can't collect it: {e.strip().splitlines()[-1]}" for name, e in collected.errors.items()
    }
    results = dict(
        progress.track("tests", "on the original", len(collected.tests), sessions.each(attempt, collected.tests))
    )
    for test in collected.tests:
        tried = results[test]
        found.tests += [tried.test] if tried.test else []
        found.left_out |= {test: tried.left_out} if tried.left_out else {}
        found.extensions |= tried.extensions
        found.elsewhere.update(tried.elsewhere)
        found.output = found.output or tried.output
    found.tests.sort(key=lambda each: (each.effort, each.elements, each.narrow))
    return found


def left_out_lines(left_out: dict[str, str]) -> list[str]:
    """Each reason gets its turn before any gets a second."""
    seen, turns = Counter[str](), {}
    for test, why in left_out.items():
        turns[test] = seen[why[:30]]
        seen[why[:30]] += 1
    named = sorted(left_out, key=turns.__getitem__)[:_MOST_NAMED]
    rest = [f"... and {len(left_out) - len(named)} more."] * (len(left_out) > len(named))
    return [f"Left out {test}: {left_out[test]}" for test in left_out if test in named] + rest
