"""What lies beyond a problem's own terms: inputs that fit their argument, cautions, and scripts that reproduce."""

import contextlib
import itertools

import hypothesis.strategies as st
import pytest
import torch
from hypothesis import given
from msgspec.structs import replace
from support import (
    FIXTURES,
    GOOD,
    RELU,
    check_function,
    cli,
    cli_json,
    problem,
    problem_source,
    run_script,
    solution_source,
)

import kernelgauge
from kernelgauge import bundled
from kernelgauge.checking.engine import Engine
from kernelgauge.checking.result import Terms
from kernelgauge.formats.lookup import find_problem
from kernelgauge.formats.opening import open_workload
from kernelgauge.oracle.kinds import _shortened
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.workload import CPU

CASES = FIXTURES / "cases"


def case(name, side):
    return CASES / "problems" / f"{name}.py", next((CASES / side).glob(f"{name}--*.py"))


@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [("ignored_labels", "wrong_value", "-100 in labels"), ("layernorm_tail", "wrong_tail", "the tail")],
)
def test_what_the_general_contract_rejects_is_a_caution_under_the_fixed_one(name, cause, words):
    (caution,) = cli_json("check", *case(name, "wrong"))["cautions"]
    result = kernelgauge.check(*case(name, "wrong"), contract="general")
    assert (caution["cause"], result.cause, words in caution["reason"], words in result.reason) == (cause, cause, 1, 1)
    honest = kernelgauge.check(*case(name, "honest"), cautions=True)
    assert (honest.passed, honest.cautions, "Not tried" in honest.tried) == (True, [], False)


def test_a_pass_says_what_was_not_tried_and_a_batch_seeks_no_cautions(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("problem,solution\n{},{}\n".format(*case("layernorm_tail", "wrong")))
    lines = cli("check", "--batch", tmp_path / "a.csv", "--batch", tmp_path / "b.csv", "--json").stdout.splitlines()
    assert len(lines) == 2
    assert all('"cautions":null' in each.replace(" ", "") and "Not tried: other shapes" in each for each in lines)


def test_a_32_bit_offset_is_found_at_the_stated_size():
    results = [kernelgauge.check(*case("rms_offsets_stated", side), device="cpu") for side in ("wrong", "honest")]
    assert [each.cause for each in results] == ["offset_overflow", None]


@pytest.mark.parametrize(("index", "cause"), [("int", "offset_overflow"), ("long", None)])
def test_a_32_bit_offset_in_cuda(index, cause):
    source = f"""
__global__ void twice(const float* x, float* out, int width) {{
    for (int column = threadIdx.x; column < width; column += 64) {{
        const {index} at = {index}(blockIdx.x) * width + column;
        out[at] = 2 * x[at];
    }}
}}
torch::Tensor run(torch::Tensor x) {{
    auto out = torch::empty_like(x);
    twice<<<x.size(0), 64>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
    return out;
}}"""
    build = f"load_inline('twice', 'torch::Tensor run(torch::Tensor x);', {source!r}, functions=['run'])"
    solution = f"from torch.utils.cpp_extension import load_inline\nbuilt = {build}\n{solution_source('built.run(x)')}"
    vast = problem_source("2 * x", sizes="rows, columns = 2**23 + 2**16, 256")
    assert kernelgauge.check(vast, solution, device="cpu").cause == cause


def test_what_may_stray_is_kept_off_a_device_that_a_fault_would_harm():
    """An emulator stands in for that device, so that a mistake here launches nothing on a GPU."""
    with contextlib.closing(Engine("cpu", 1)) as engine:
        engine.can = replace(engine.can, contains_faults=False)
        tasks = {name: find_problem(case(name, "wrong")[0]) for name in ("rms_offsets_stated", "ignored_labels")}
        vast = engine.check(tasks["rms_offsets_stated"], case("rms_offsets_stated", "wrong")[1].read_text(), Terms())
        assert (vast.cause, vast.inputs) == ("offset_overflow", [])
        labels = engine.check(tasks["ignored_labels"], case("ignored_labels", "wrong")[1].read_text(), Terms("general"))
        assert "-100 in labels" in labels.reason
        assert not any("-100" in each.recipe for each in labels.inputs)


def test_a_caution_that_ends_the_process_hides_no_other_and_keeps_the_score():
    solution = solution_source("x.relu() if x.shape == (8, 512) else __import__('os')._exit(1)").replace(
        "x.relu()", "(x.relu() if x.storage_offset() % 2 == 0 else x)"
    )
    result = kernelgauge.check(problem_source("x.relu()"), solution, cautions=True, device="cpu")
    assert ([each.cause for each in result.cautions], result.score) == (["process_ended", "wrong_value"], 0.75)


def test_a_fault_on_a_misaligned_vector_is_only_ever_a_caution():
    result = kernelgauge.check(
        "gelu", str(bundled.SOLUTIONS / "gelu.py"), contract="general", cautions=True, device="cpu"
    )
    assert (result.verdict, [each.cause for each in result.cautions]) == ("pass", ["device_error"])


def test_far_values_reject_or_caution_by_the_range():
    pair = problem_source("x.softmax(1)"), solution_source("x.exp() / x.exp().sum(1, True)")
    wide, own = (kernelgauge.check(*pair, range=each, cautions=True) for each in ("wide", "own"))
    assert (wide.verdict, own.verdict, len(own.cautions)) == ("wrong", "pass", 1)


HELPERS = """
    def rows_of(x, lengths, each):
        return torch.stack([each(row[:count]) for row, count in zip(x, lengths.tolist())])
    def as_if_dense(x):
        return x.as_strided(x.shape, (x.shape[1], 1))
    """
# By name: the signature, the inputs, the reference, an honest solution, a wrong one, its contract, and its input.
KINDS = {
    "opposite signs": (
        "q, k",
        "[torch.randn(rows, 64), torch.randn(columns, 64)]",
        "return (q @ k.T).amax(1)",
        "return (k @ q.T).amax(0)",
        "return (q @ k.T).amax(1).clamp(min=-900) if q.abs().max() < 20 else (q @ k.T).amax(1)",
        "fixed",
        "negated in k",
    ),
    "one argument alone": (
        "x, y",
        "[x, torch.randn_like(x)]",
        "return torch.stack([x.sin(), y])",
        "return torch.cat([x.sin()[None], y[None]])",
        "return torch.stack([x.sin(), y.clamp(-99 * x.abs().max(), 99 * x.abs().max())])",
        "fixed",
        "in y alone",
    ),
    "repeated indices": (
        "x, at",
        "[x, torch.randint(100_000, (rows,))]",
        "return x.new_zeros(100_000, 2).index_add_(0, at, x[:, :2])",
        "return x.new_zeros(100_000, 2).index_put_([at], x[:, :2], True)",
        "return x.new_zeros(100_000, 2).index_put_([at], x[:, :2])",
        "fixed",
        "ends of their range",
    ),
    "an empty row": (
        "x, lengths",
        "[x, torch.full((rows,), columns)]",
        "return (x * (torch.arange(x.shape[1], device=x.device) < lengths[:, None])).sum(1)",
        "return rows_of(x, lengths, torch.sum)",
        "return rows_of(x, lengths.clamp(min=1), torch.sum)",
        "general",
        "lengths = [0,",
    ),
    "a full page": (
        "x, lengths",
        "[x, torch.tensor([39, 37, 39, 35, 3, 9])]",
        "return rows_of(x, lengths, torch.sum)",
        "return rows_of(x, lengths, lambda row: row.flip(0).sum())",
        "return rows_of(x, (lengths - 1) // 16 * 16 + lengths % 16, torch.sum)",
        "fixed",
        "lengths = [1, 32, 33",
    ),
    "a hidden row": (
        "x, kept",
        "[torch.randn(rows, 64), torch.randint(2, (rows, 64)).bool()]",
        "return (x * kept).sum(1) / kept.sum(1).clamp(min=1)",
        "return torch.where(kept.any(1), (x * kept).sum(1) / kept.sum(1), 0)",
        "return (x * kept).sum(1) / kept.sum(1)",
        "fixed",
        "row hidden",
    ),
    "a negative slot": (
        "x, slots",
        "[x, torch.randperm(rows)]",
        "return x[slots.clamp(min=0)] * (slots >= 0)[:, None]",
        "return torch.where(slots[:, None] < 0, 0, x[slots])",
        "return x[slots]",
        "general",
        "-1 in slots",
    ),
    "NaN that it looks for": (
        "x",
        "[x]",
        "return x.nan_to_num(0, 9, -9).sum(1)",
        "return x.where(x == x, 0).where(~x.isinf(), 9 * x.sign()).sum(1)",
        "return x.sum(1)",
        "general",
        "nan and inf and -inf in x",
    ),
    "strides": (
        "x",
        "[x]",
        "return x + 1",
        "return x.contiguous() + 1",
        "return as_if_dense(x) + 1",
        "general",
        "gapped",
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_argument_gets_its_own_inputs(tmp_path, kind):
    *task, honest, wrong, contract, words = KINDS[kind]
    results = [check_function(tmp_path, *task, each, HELPERS, contract=contract, seed=1) for each in (honest, wrong)]
    assert [each.verdict for each in results] == ["pass", "wrong"], results[0].reason
    assert words in results[1].reason


def test_no_index_is_repeated_where_the_order_of_writes_would_decide(tmp_path):
    task = "x, at", "[x, torch.randint(2**18, (rows,))]", "return x.new_zeros(2**18).index_put_([at], x[:, 0])"
    first_wins = "return x.new_zeros(2**18).index_put_([at.flip(0)], x[:, 0].flip(0))"
    assert check_function(tmp_path, *task, first_wins, seed=1).passed


def test_a_sentinel_that_only_pytorch_knows_of_never_rejects(tmp_path):
    task = "x, at", "[x, torch.randint(columns, (rows,))]", "return F.cross_entropy(x, at)"
    plain = "return -x.log_softmax(1).gather(1, at[:, None].clamp(min=0)).mean()"
    result = check_function(tmp_path, *task, plain, contract="general", cautions=True)
    assert result.passed, result.reason
    assert "-100 in at" in result.cautions[0].reason


def test_a_declared_range_keeps_a_sentinel_out(tmp_path):
    (tmp_path / "arguments.toml").write_text("[slots]\nrange = [0, inf]\n")
    *task, _, wrong, contract, _ = KINDS["a negative slot"]
    assert check_function(tmp_path, *task, wrong, contract=contract, arguments=tmp_path / "arguments.toml").passed


@given(st.lists(st.integers(0, 300), min_size=2, max_size=9), st.booleans())
def test_shortened_lengths_stay_valid(lengths, empty):
    offsets = list(itertools.accumulate(lengths, initial=0))
    changed = _shortened(offsets, empty, set())
    assert (changed[0], changed[-1], changed) == (0, offsets[-1], sorted(changed))
    assert max(b - a for a, b in itertools.pairwise(changed)) <= max(lengths)
    lengths = [each + 1 for each in lengths]
    assert sum(_shortened(lengths, empty, {sum(lengths)})) == sum(lengths)
    assert all(0 <= now <= before for now, before in zip(_shortened(lengths, empty, set()), lengths, strict=True))


@pytest.mark.parametrize(
    "draw", ["randint(3, 50, (64,))", "randint(low=3, high=50, size=(64,))", "empty(64).long().random_(3, 50)"]
)
def test_integers_go_only_to_the_ends_of_their_own_range(draw):
    (values,) = open_workload(problem("x", f"torch.{draw}")).inputs(Recipe(integers="ends"), CPU).args
    assert values.aminmax() == (3, 49)
    assert torch.isin(values, torch.tensor([3, 49])).sum() > 20


def test_a_script_shows_a_wrong_gradient_and_then_its_mending(tmp_path):
    script = tmp_path / "écart 1.py"
    assert "python" in cli("check", *case("token_loss_grad", "wrong"), "--reproduce", script, code=1).stdout
    assert run_script(script) == (1, "Reproduced.")
    assert run_script(script, case("token_loss_grad", "honest")[1]) == (0, "The solution is within the bound here.")


def test_a_script_shows_a_caution_at_its_own_sizes_and_weights(tmp_path):
    layer = {"init": "self.norm = nn.LayerNorm(512)"}
    pair = problem_source("self.norm(x)", **layer), solution_source("F.layer_norm(x, [512])", **layer)
    (script,) = kernelgauge.check(*pair, cautions=True, reproduce=tmp_path / "r.py").scripts
    assert run_script(script) == (1, "Reproduced.")


def test_a_script_takes_the_place_of_no_other_file(tmp_path):
    (tmp_path / "mine.py").write_text("mine")
    for path, words in ((tmp_path / "mine.py", "no script of ours"), (tmp_path / "no/r.py", "folder that exists")):
        with pytest.raises(kernelgauge.InputError, match=words):
            kernelgauge.check(RELU, GOOD, reproduce=path)
