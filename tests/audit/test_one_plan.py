"""The audit's `kernelgauge` column is what the real `check` says."""

import random

import pytest

import kernelgauge
from kernelgauge.analysis.export import export_mutant
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.run.store import load_run
from kernelgauge.trials.protocols import find_protocol
from kernelgauge.trials.trial import CONTRACTS


@pytest.mark.parametrize("contract", CONTRACTS)
def test_check_rejects_just_the_exported_mutants_that_the_audit_says_it_catches(small_run, contract):
    run, by_audit, by_check = load_run(small_run), {}, {}
    for matrix in run.matrices:
        applied, problem = Applied(find_protocol("kernelgauge"), matrix, contract), matrix.audited.subject.problem
        judged = [each for each in matrix.mutants if each.stage == "screened"]
        for is_caught in (True, False):
            mutants = [each for each in judged if (applied.outcome(each) == "caught") == is_caught]
            for each in random.Random(contract).sample(mutants, min(4, len(mutants))):
                solution = export_mutant(run, each.id)
                result = kernelgauge.check(problem.source, solution, contract=contract, device="cpu", seed=1)
                by_audit[each.id], by_check[each.id] = is_caught, result.verdict in ("wrong", "crash")
    assert set(by_audit.values()) == {True, False}
    assert by_check == by_audit
