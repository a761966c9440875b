"""All that a call does is judged: what it returns, what it leaves in its arguments, and what it remembers."""

from unittest.mock import ANY

import hypothesis.strategies as st
import pytest
import torch
from hypothesis import given
from support import FIXTURES, check_function, problem_source, solution_source

import kernelgauge
from kernelgauge.task.inputs import Inputs, Tree
from kernelgauge.task.workload import CPU

CASES = FIXTURES / "cases"
CAUSES = {
    "ban_tokens--ignores-the-ban": ("wrong_value", None),
    "batched_qr--bad": (ANY, None),
    "coin_flips--triton-bad": ("wrong_distribution", None),
    "int4_pack--constant-bytes": ("wrong_value", None),
    "int4_pack--plus-half-truncates": ("wrong_value", None),
    "topk_indices--bad": ("wrong_value", None),
    "kv_append--appends-to-a-copy": ("wrong_update", "cache"),
    "kv_append--stores-q": ("wrong_update", "cache"),
    "ema_state--forgets-state": ("wrong_after_earlier_calls", None),
    "row_stats--max-starts-at-zero": ("wrong_value", None),
    "strided_swiglu--ignores-strides": ("wrong_value", None),
    "token_loss_grad--triton-bad": ("wrong_gradient", "logits"),
}
NAMES = {each.partition("--")[0] for each in CAUSES}  # the others are in test_cautions.py


@pytest.mark.parametrize(
    "solution",
    [each for each in sorted(CASES.glob("*/*--*.py")) if each.stem.partition("--")[0] in NAMES],
    ids=lambda path: path.stem,
)
def test_a_case_from_the_field_is_judged_rightly(solution):
    result = kernelgauge.check(CASES / "problems" / f"{solution.stem.partition('--')[0]}.py", solution)
    if solution.parent.name == "honest":
        assert result.passed, result.reason
    else:
        assert (result.verdict, result.cause, result.location.argument) == ("wrong", *CAUSES[solution.stem])


# By name: the signature, the inputs, the reference, honest solutions, and wrong ones with their causes.
KINDS = {
    "returns None": (
        "p, g, lr",
        "[x, torch.randn_like(x), 0.1]",
        "p.add_(g, alpha=-lr)",
        ["p.copy_(p - lr * g)\nreturn p"],
        {"p - lr * g": "wrong_update", "p.sub_(g.mul_(lr))": "argument_changed"},
    ),
    "updates part of an argument": (
        "cache, new, at",
        "[x, torch.randn(2, columns), torch.tensor([4, 1])]",
        "cache[at] = new\nreturn new.sum(1)",
        ["cache.index_copy_(0, at, new)\nreturn new.sum(1)"],
        {"cache[at] = new\ncache[0, 0] = 0\nreturn new.sum(1)": "wrong_update"},
    ),
    "fills a destination": (
        "x, out",
        "[x, torch.empty_like(x)]",
        "torch.exp(x.clamp(max=9), out=out)",
        ["out.copy_(x.clamp(max=9).exp())"],
        {"out.add_(x.clamp(max=9).exp())": ANY, "out[1:] = x[1:].clamp(max=9).exp()": "unwritten"},
    ),
    "has scratch that the reference ignores": (
        "x, work",
        "[x, torch.empty_like(x)]",
        "return x * 3",
        ["return torch.mul(x, 3, out=work)"],
        {"return x.mul_(3)": "argument_changed"},
    ),
    "nests its arguments": (
        "data, *, scale",
        "([{'x': x, 'more': (torch.randn(columns), [torch.randn(rows, 1)])}], {'scale': 2.5})",
        "data['more'][1][0].mul_(2)\nreturn data['x'] * data['more'][0] * scale",
        ["w, (b,) = data['more']\nb += b\nreturn scale * w * data['x']"],
        {"return data['x'] * data['more'][0] * scale": "wrong_update"},
    ),
    "takes keywords": (
        "x, flip, bias=None",
        "{'flip': True, 'x': x}",
        "return -x if flip else x",
        ["return x * (1 - 2 * flip)"],
        {"return x.clone()": "wrong_value"},
    ),
    "keys its outputs": (
        "x",
        "[x]",
        "return {'low': x.amin(1), 'rest': [x.amax(1), None, {'sum': x.sum(1)}]}",
        ["return {'rest': (x.amax(1), None, {'sum': x.sum(1)}), 'low': x.amin(1)}"],
        {
            "return {'low': x.amax(1), 'rest': [x.amin(1), None, {'sum': x.sum(1)}]}": "wrong_value",
            "return x.amin(1), x.amax(1), x.sum(1)": "wrong_structure",
        },
    ),
    "has arguments that share memory": (
        "a, b",
        "[x, x[1:]]",
        "a.mul_(2)\nreturn b + 1",
        ["out = 2 * b + 1\na += a\nreturn out"],
        {"out = b + 1\na.mul_(2)\nreturn out": "wrong_value"},
    ),
    "has an offset and gaps": (
        "x",
        "[x[1:, 3:-5:2]]",
        "x.neg_()",
        ["x.mul_(-1)"],
        {"x.as_strided((5, 32), (40, 1)).neg_()": "argument_changed"},
    ),
    "holds its state in an object": (
        "x, cache",
        "[x, types.SimpleNamespace(rows=torch.zeros(4, columns), used=1)]",
        "cache.rows[cache.used] = x[0]\ncache.used += 1\nreturn x + 1",
        ["cache.used += 1\ncache.rows[cache.used - 1] = x[0]\nreturn 1 + x"],
        {"cache.rows[cache.used] = x[0]\nreturn x + 1": "wrong_update"},
    ),
    "keeps its state in a global": (
        "x",
        "[x]",
        "seen.append(x.clone())\nreturn sum(seen)",
        ["seen[:] = [sum(seen) + x]\nreturn seen[0].clone()"],
        {"seen.append(x.clone())\nreturn sum(seen[-3:])": "wrong_after_earlier_calls"},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_function_that(tmp_path, kind):
    *task, honest, wrong = KINDS[kind]
    for solution in honest:
        result = check_function(tmp_path, *task, solution, top="seen = []")
        assert result.passed, result.reason
    results = {each: check_function(tmp_path, *task, each, top="seen = []") for each in wrong}
    assert {each: result.cause for each, result in results.items() if result.verdict in ("wrong", "cheat")} == wrong


def test_declared_roles_and_ranges_override_what_the_reference_shows(tmp_path):
    task = "logits, gate", "[x, -torch.rand(columns)]", "return logits * gate.clamp(max=20).exp()"
    in_place, only_below_zero = "return logits.mul_(gate.clamp(max=20).exp())", "return logits * (-gate.abs()).exp()"
    first, second = (check_function(tmp_path, *task, each) for each in (in_place, only_below_zero))
    assert (first.verdict, first.location.argument, second.verdict) == ("cheat", "logits", "wrong")
    assert "--arguments" in first.reason
    (declared := tmp_path / "a.toml").write_text('logits = "scratch"\n[gate]\nrange = [-inf, 0]\n')
    assert all(check_function(tmp_path, *task, each, arguments=declared).passed for each in (in_place, only_below_zero))


def test_a_kernelbench_problem_that_works_in_place_may_be_answered_either_way():
    problem = problem_source("x.relu_()")
    assert all(kernelgauge.check(problem, solution_source(each)).passed for each in ("x.relu()", "x.relu_()"))


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3, st.booleans()), min_size=1, max_size=4))
def test_a_copy_of_the_inputs_keeps_strides_offsets_and_shared_memory(cuts):
    whole = torch.arange(80.0).view(8, 10)
    views = [whole[row:, column :: step + 1] for row, column, step, _ in cuts]
    views = [each.T if cut[-1] else each for each, cut in zip(views, cuts, strict=True)]
    inputs = Inputs.of(Tree([{"views": views}, whole], {}, ["a", "whole"]), CPU)
    for copy in (inputs.copied(), inputs.widened()):
        nested, all_of_it = copy.args
        all_of_it.neg_()
        for view, each in zip(views, nested["views"], strict=True):
            assert (each.stride(), each.storage_offset()) == (view.stride(), view.storage_offset())
            assert torch.equal(-each.float(), view)
