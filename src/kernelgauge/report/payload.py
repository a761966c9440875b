"""The data that the page's script draws from: gzipped JSON in base64, in which no character means anything to HTML."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import msgspec

from kernelgauge.analysis.faults import Fault
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.witness import fails, is_valid
from kernelgauge.devices.facts import NATURAL_ORDER
from kernelgauge.mutate.catalogue import describe_rules
from kernelgauge.report.findings import WHY_MISSED, Findings
from kernelgauge.run.records import Matrix
from kernelgauge.run.sources import needs_problem_file

# A cell of the kill matrix, as page/matrix.js has them. Each is stored as its input's place times 4, plus one of these.
_RIGHT, _TOLERATED, _REJECTED = 1, 2, 3


def payload_of(findings: Findings, run_name: str) -> str:
    texts: dict[str, int] = defaultdict(count().__next__)  # each is stored once: library mutants repeat
    problems = []
    for (matrix, faults), applied in zip(findings.faults, findings.applied, strict=True):
        inputs: dict[tuple[str, bool], int] = defaultdict(count().__next__)
        places = {index: inputs[label] for index, label in _inputs(matrix, applied)}
        packed = []
        for fault in faults:
            key = matrix.name, fault.mutant.id
            row, verdicts = findings.rows[key], findings.verdicts[key]
            assert row.witness
            place = "/".join(filter(None, (row.layer, row.kernel))) or (f"line {row.line}" if row.line else "")
            words = row.rule, row.second_rule or "", row.family, place, row.diff, row.witness.input, row.witness.failure
            cells = _cells(findings, matrix, fault, places)
            packed.append([row.id, [texts[e] for e in words], [texts[why or how] for how, why in verdicts], cells])
        problems.append({"name": matrix.name, "inputs": [(texts[e], own) for e, own in inputs], "faults": packed})
        if withheld := matrix.audited.withheld:
            needs_file = needs_problem_file(matrix.audited)
            problems[-1]["lacks"] = "solution" if withheld.solution else "problem" if needs_file else ""
    document = {
        "run": run_name,
        "protocols": [each.name for each in findings.protocols],
        "reasons": WHY_MISSED,
        "rules": {each["id"]: each["summary"] for each in describe_rules() if each["id"] in texts},
        "texts": list(texts),
        "problems": problems,
    }
    return base64.b64encode(gzip.compress(msgspec.json.encode(document), compresslevel=6, mtime=0)).decode()


def _inputs(matrix: Matrix, applied: Applied) -> Iterator[tuple[int, tuple[str, bool]]]:
    """Each valid trial, with its words and whether it is the protocol's own. Trials alike in both share a row."""
    trials = matrix.plan.trials

    def words(index: int) -> str:
        forced = ", forced order" * (trials[index].conditions.order != NATURAL_ORDER)
        return trials[index].recipe.describe(matrix.plan.sizes).removeprefix("the problem's ") + forced

    own = {index: words(index) for index in applied.fair}
    yield from ((index, (text, True)) for index, text in own.items())
    for index, baseline in sorted(matrix.baselines.items()):
        if index not in applied.trials and is_valid(baseline):
            text = words(index)
            difference = ", poisoned memory" if trials[index].conditions.poison else ", another draw"
            yield index, (text + difference * (text in own.values()), False)


def _cells(findings: Findings, matrix: Matrix, fault: Fault, places: dict[int, int]) -> list[int]:
    rejects, worst = findings.protocols[0].compare.rejects, dict[int, int]()
    for index, (cell, *_) in matrix.cells[fault.mutant.id].items():
        if index in places:
            baseline = matrix.baselines[index]
            if rejects(cell, baseline) and baseline.cell and not rejects(baseline.cell, baseline):
                state = _REJECTED
            else:
                state = _TOLERATED if fails(cell, baseline, "measured") else _RIGHT
            worst[places[index]] = max(state, worst.get(places[index], 0))
    return [place * 4 + state for place, state in worst.items()]
