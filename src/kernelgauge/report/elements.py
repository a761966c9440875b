"""The report of mutation-testing-elements, which Stryker's viewer and dashboard read."""

from typing import Any

import msgspec

from kernelgauge import __version__
from kernelgauge.analysis.listing import MutantRow
from kernelgauge.build import syntax
from kernelgauge.languages.sources import KernelSource
from kernelgauge.report.findings import WHY_MISSED, Findings
from kernelgauge.run.records import Mutant

# Its viewer scores the killed and the survived alone. So all that we leave out of a miss rate is something else.
_OUTCOMES = {"caught": "Killed", "missed": "Survived", "undecided": "Pending"}
_ERRORS = {"not_compiled": "CompileError", "crashing": "RuntimeError"}
_THRESHOLDS = {"high": 99, "low": 90}  # percent caught; they only colour the viewer


def as_elements(findings: Findings) -> str:
    files: dict[str, dict[str, Any]] = {}
    for matrix, _ in findings.faults:
        sources = matrix.plan.sources
        for mutant in matrix.mutants:
            row, site = findings.rows.get((matrix.name, mutant.id)), matrix.site_of(mutant)
            held = sources[mutant.extension] if mutant.extension < len(sources) else KernelSource("cuda", "")
            source, (suffix, language) = held.text, ("py", "python") if held.language == "triton" else ("cu", "cpp")
            path = f"{matrix.name}/{mutant.extension + 1}-{site.kernel if site else held.module or 'solution'}.{suffix}"
            status, reason = _status(findings, row) if row else ("Pending", "the audit has not finished with it")
            entry = {"id": mutant.id, "mutatorName": mutant.mutation.rule, "status": status, "statusReason": reason}
            entry["description"] = f"{mutant.mutation.family}{f', at {site.name}' if site else ''}"
            file = files.setdefault(path, {"language": language, "source": source, "mutants": []})
            file["mutants"].append(entry | _change(source.encode(errors="replace"), mutant))
    setting = findings.run.setting
    config = {"protocol": findings.names[0], "witness": findings.witness, "contract": findings.contract}
    report = {
        "schemaVersion": "2",
        "thresholds": _THRESHOLDS,
        "framework": {"name": "kernelgauge", "version": __version__},
        "config": config | {"device": setting.device, "emulated": setting.emulated},
        "files": files,
    }
    return msgspec.json.encode(report).decode() + "\n"


def _status(findings: Findings, row: MutantRow) -> tuple[str, str]:
    if not row.witness:
        return _ERRORS.get(row.status, "Ignored"), ": ".join(filter(None, (row.status.replace("_", " "), row.detail)))
    outcome, reason = findings.verdicts[row.problem, row.id][0]
    words = f"{outcome}{f': {WHY_MISSED[reason]}' if reason else ''}. On {row.witness.input}, {row.witness.failure}"
    return ("Ignored", f"at two places, so counted apart; {words}") if row.second_rule else (_OUTCOMES[outcome], words)


def _change(source: bytes, mutant: Mutant) -> dict[str, Any]:
    """One span that holds all its edits."""
    edits = mutant.mutation.edits
    start, end = min(each.start for each in edits), max(each.end for each in edits)
    shifted = [syntax.Edit(each.start - start, each.end - start, each.text) for each in edits]
    return {
        "location": {"start": _position(source, start), "end": _position(source, end)},
        "replacement": syntax.apply(source[start:end], shifted).decode(errors="replace"),
    }


def _position(source: bytes, offset: int) -> dict[str, int]:
    """From 1, with columns as JavaScript counts them."""
    before = source[source.rfind(b"\n", 0, offset) + 1 : offset].decode(errors="replace")
    return {"line": source.count(b"\n", 0, offset) + 1, "column": len(before.encode("utf-16-le")) // 2 + 1}
