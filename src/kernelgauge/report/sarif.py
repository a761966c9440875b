"""The survivors as SARIF 2.1.0, which code-scanning services show on the lines of a pull request."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import msgspec

from kernelgauge import __version__
from kernelgauge.analysis.listing import MutantRow
from kernelgauge.analysis.survivors import WHY_TESTS_MISS
from kernelgauge.base.cache import digest
from kernelgauge.mutate.catalogue import describe_rules
from kernelgauge.report.findings import WHY_MISSED, Findings
from kernelgauge.run.records import Matrix

_NOT_REACHED = "not-reached"


def as_sarif(findings: Findings) -> str:
    """For the report's first checker: a warning for each survivor, and a note for each place that nothing runs."""
    summaries = {each["id"]: each["summary"] for each in describe_rules()} | {_NOT_REACHED: "no input runs this code"}
    results = [each for matrix, _ in findings.faults for each in _results(findings, matrix, summaries)]
    used = sorted({each["ruleId"] for each in results})
    rules = [{"id": each, "shortDescription": {"text": summaries.get(each, "a rule of your own")}} for each in used]
    setting = findings.run.setting
    run = {
        "tool": {"driver": {"name": "kernelgauge", "version": __version__, "rules": rules}},
        "results": results,
        "properties": {"device": setting.device, "emulated": setting.emulated},
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return msgspec.json.encode({"$schema": schema, "version": "2.1.0", "runs": [run]}).decode() + "\n"


def _results(findings: Findings, matrix: Matrix, summaries: dict[str, str]) -> Iterator[dict[str, Any]]:
    kernels, noted = matrix.tested.unlaunched, set[tuple[str, int | None]]()
    for name, line in kernels.items():
        yield _result(_NOT_REACHED, "note", f"No test launches {name}.", matrix.name, line, name)
    for row in filter(None, (findings.rows.get((matrix.name, each.id)) for each in matrix.mutants)):
        outcome, why = findings.verdicts.get((row.problem, row.id), [(None, None)])[0]
        file, identity = _file_of(matrix, row), f"{row.kernel} {row.diff}"
        if outcome == "missed" and why != "always_rejected" and row.witness:
            reason = WHY_TESTS_MISS[row.survived] if row.file and row.survived else why and WHY_MISSED[why]
            lines = [
                f"{'The tests pass' if row.file else 'The checker passes'} when {summaries.get(row.rule, row.rule)}:",
                row.diff,
                f"Witness: on {row.witness.input}, {row.witness.failure}.",
                f"Missed: {reason}.",
                *([f"Mend: {row.mend.words}."] if row.mend else []),
            ]
            yield _result(row.rule, "warning", "\n".join(lines), file, row.line, identity) | {
                "properties": {"mutant": row.id, "family": row.family}
            }
        elif row.not_reached and row.kernel not in kernels and (file, row.line) not in noted:
            noted.add((file, row.line))
            yield _result(_NOT_REACHED, "note", "Nothing runs this line.", file, row.line, identity)


def _file_of(matrix: Matrix, row: MutantRow) -> str:
    """An audit of problems may know a solution only by its text."""
    in_module = row.module and f"{row.module.replace('.', '/')}.py"
    return row.file or in_module or matrix.audited.subject.code.path or f"{matrix.name}.py"


def _result(rule: str, level: str, text: str, file: str, line: int | None, identity: str) -> dict[str, Any]:
    """The fingerprint outlasts edits elsewhere in the file, which a mutant's id does not."""
    place = {"artifactLocation": {"uri": quote(file)}, "region": {"startLine": line or 1}}
    return {
        "ruleId": rule,
        "level": level,
        "message": {"text": text.replace("[", r"\[").replace("]", r"\]")},  # or `a[i](x)` would be a link
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"kernelgauge/v1": digest(f"{file} {rule} {identity}".encode())},
    }
