"""An audit as one page."""

import math
import re
import shlex
from collections.abc import Sequence

from kernelgauge.analysis.blind_band import blind_bands
from kernelgauge.analysis.cover import cover_run
from kernelgauge.analysis.scores import score_run
from kernelgauge.report.audit_page import charts
from kernelgauge.report.audit_page.additions import MOST_INPUTS
from kernelgauge.report.audit_page.payload import payload_of
from kernelgauge.report.audit_page.standings import rate_of, standings
from kernelgauge.report.findings import Findings, reasons_of
from kernelgauge.report.pages import render
from kernelgauge.run.sources import needs_problem_file

_SECTIONS = {"families": "Families", "checkers": "Checkers", "budget": "Better inputs", "band": "Blind band"}
_SECTIONS |= {"matrix": "Kill matrix", "depth": "Depth", "pairs": "Two places", "survivors": "Survivors"}
_SECTIONS |= {"run": "This run"}
_SCRIPTS = ("faults.js", "survivors.js", "matrix.js", "additions.js", "start.js")


def as_html(findings: Findings, run_name: str, only: Sequence[str] = ()) -> str:
    """`run_name` is the run's folder, as the commands on the page should give it."""
    run, pool = findings.run, (findings.witness, findings.contract)
    score = score_run(run, findings.protocols, *pool)
    own, *_ = ranked = standings(findings, score)
    of_tests = any(each.tested for each in run.subjects)
    bands = blind_bands(run, own.protocol) if own.protocol else []
    flags = [word for each in only for word in ("--only", each)]
    flags += ["--witness", "paper"] * (pool[0] == "paper") + ["--contract", "fixed"] * (pool[1] == "fixed")
    lacking = [each.subject.problem.name for each in run.subjects if needs_problem_file(each)]
    return render(
        "audit",
        f"What {own.title} misses",
        {key: name for key, name in _SECTIONS.items() if not (of_tests and key in ("band", "depth", "pairs"))},
        _SCRIPTS,
        payload_of(findings, run_name),
        findings=findings,
        score=score,
        own=own,
        ranked=ranked,
        rate_of=rate_of,
        only=only,
        problems_folder=lacking and ("KernelBench" if all(re.match(r"level\d+/", e) for e in lacking) else "."),
        lacks_solutions=any(each.withheld and each.withheld.solution for each in run.subjects),
        unfinished=[each.name for each in run.matrices if not each.audited.admitted and not each.audited.refusal],
        cover=None if of_tests else cover_run(run, MOST_INPUTS, *pool)[0],
        cover_command=shlex.join(["kernelgauge", "cover", run_name, *flags, "--out", "suite.py"]),
        mutants_command=shlex.join(["kernelgauge", "mutants", run_name, *flags]),
        bands=sorted(bands, key=lambda each: -(math.inf if each.band is None else each.band)),
        reasons=reasons_of(findings),
        of_tests=of_tests,
        charts=charts,
        run_name=run_name,
    )
