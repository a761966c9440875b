import ast
import codecs

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from library_support import USUAL, assert_kernels_are_right
from support import problem

from kernelgauge.base.files import decode
from kernelgauge.formats.opening import open_workload
from kernelgauge.task.constants import find_constants
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.workload import CPU
from kernelgauge.trials.resize import Budget, Resizer

BUDGET = Budget(elements=2**16, products=2**20)


def draw(inputs, **recipe):
    return open_workload(problem("x", inputs)).inputs(Recipe(**recipe), CPU).args


def test_constants_are_found_however_they_are_written():
    source = (
        "N = 2048 * 2\nh, w = 3, 4\nshape = (5, N)\nk: int = 2**3\nM = N * 2\neps = 1e-5\nhuge = 9**9**9\non = True"
    )
    assert find_constants(ast.parse(source)) == {"N": 4096, "h": 3, "w": 4, "shape[0]": 5, "k": 8}


def test_a_tower_of_powers_is_no_constant_and_takes_no_time():
    assert find_constants(ast.parse(f"a = {'(' * 9}9{'**63)' * 9}\nb = {'1**' * 99}1")) == {"b": 1}


def test_attention_with_a_rate_of_dropout_is_not_random_and_is_still_grafted(device, kernels):
    attending = problem("F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)", "torch.rand(1, 2, 5, 8)")
    workload = open_workload(attending)
    model, inputs = workload.model(CPU), workload.inputs(Recipe(), CPU).args
    assert workload.drops_out and torch.equal(model(*inputs), model(*inputs))
    assert_kernels_are_right(device, kernels, attending.source, ["attention_fused"], recipes=USUAL[1:2])


def test_a_recipe_replaces_draws_and_keeps_what_is_done_with_them():
    inputs = (
        "torch.rand(9, 9).triu(), torch.rand(4, 9).softmax(1), torch.randint(0, 3, (50,)), torch.rand(5).cuda(), 2.5"
    )
    triangle, probabilities, classes, moved, number = draw(inputs, distribution="normal", scale=4, offset=-1)
    assert triangle.min() < -2
    assert torch.equal(triangle, triangle.triu())
    assert torch.allclose(probabilities.sum(1), torch.ones(4))
    assert (set(classes.tolist()), moved.device, number) == ({0, 1, 2}, CPU, 2.5)


def test_the_recipes_seed_alone_decides_the_values():
    first, again, other = (draw("torch.rand(99)", seed=seed)[0] for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@given(st.integers(2, 5000), st.sampled_from(["spikes", "sparse", "needles"]))
def test_a_structure_marks_the_first_and_the_last_element(count, structure):
    (values,) = draw(f"torch.rand({count})", structure=structure)
    assert min(values[0], values[-1]) > (15 if structure == "spikes" else 0)


def test_correlated_rows_keep_their_spread_and_make_products_add_up():
    (rows,) = draw("torch.randn(4000, 64)", distribution="normal", structure="correlated")
    assert rows.std() == pytest.approx(1, abs=0.05)
    assert (rows[:2000] * rows[2000:]).sum(1).std() > 5 * 64**0.5


@pytest.mark.parametrize("shape", ["9000", "1, 9000", "3, 2, 50"])
def test_peaks_put_a_rows_extremes_at_its_ends(shape):
    (values,) = draw(f"torch.randn({shape})", structure="peaks")
    for number, row in enumerate(values.view(-1, values.shape[-1])):
        assert set(row.topk(2, largest=number % 2 == 0).indices.tolist()) == {0, len(row) - 1}


@pytest.mark.parametrize(
    "inputs",
    [
        "torch.distributions.Cauchy(0, 2).sample((rows, columns))",
        "torch.randn(rows, columns) + torch.ones(columns, device='cuda' if torch.cuda.is_available() else 'cpu')",
    ],
)
def test_a_vast_input_is_sized_without_being_drawn(inputs):
    assert Resizer(problem("x + 1", inputs, sizes="rows, columns = 2**24, 2**24")).stated_cost.largest == 2**48


def test_shrinking_keeps_the_reduction_where_it_fits():
    sizes = Resizer(problem("x.sum(1)", sizes="rows, columns = 2**20, 2048")).shrunk(BUDGET, keep_reductions=True)
    assert sizes == {"rows": 16}


def test_sizes_that_a_broadcast_ties_together_move_together():
    tied = problem(
        "x * y", "torch.rand(rows, columns), torch.rand(rows)", sizes="rows, columns = 32768, 32768", x="x, y"
    )
    assert Resizer(tied).shrunk(BUDGET) == {"rows": 128, "columns": 128}


def test_sizes_written_into_the_draw_can_be_shrunk():
    assert Resizer(problem("x + 1", "torch.rand(65536, 65536)")).shrunk(BUDGET) == {"literal_65536": 128}


def test_a_ragged_shape_respects_what_the_model_needs():
    grouped = problem("self.norm(x)", init="self.norm = nn.GroupNorm(4, columns)")
    assert Resizer(grouped).ragged({}) == {"rows": 9}


@pytest.mark.parametrize("forward", ["F.conv2d(x[None, None], x.new_ones(1, 1, 1, 17))", "x[:, 16:].relu()"])
def test_a_problem_is_never_shrunk_until_a_result_is_empty(forward):
    resizer = Resizer(problem(forward, sizes="rows, columns = 2, 4096"))
    assert resizer.cost({"columns": 17})
    assert resizer.cost({"columns": 16}) is None


def test_a_norm_is_never_shrunk_to_a_single_element():
    grouped = problem("self.norm(x)", init="self.norm = nn.GroupNorm(256, columns)", sizes="rows, columns = 4096, 8192")
    assert Resizer(grouped).shrunk(BUDGET)["columns"] == 2048


@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc", "Cf"]) | st.just("\n")).map("x = 1\n\n".__add__),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_text_reads_the_same_however_it_was_saved(text, encoding, line_end):
    assert decode(text.replace("\n", line_end).encode(encoding)) == text


@pytest.mark.parametrize("opening", ["# coding: {}\n", "#!/bin/python\r\n# -*- coding: {} -*-\n"])
@pytest.mark.parametrize(("encoding", "text"), [("shift_jis", "日本語"), ("koi8-r", "привет"), ("latin-1", "Ã©")])
def test_a_declared_encoding_is_followed(opening, encoding, text):
    assert decode((opening.format(encoding) + text).encode(encoding)).endswith(f"\n{text}")


@given(st.binary())
def test_any_bytes_are_some_text(data):
    assert "\r" not in decode(b"# coding: nonsense\n" + data) + decode(data)


def test_legacy_encodings_are_read():
    assert decode("# 5 µs ± 1, “naïve” €".encode("cp1252")) == "# 5 µs ± 1, “naïve” €"
    assert decode("# café".encode("cp1252")) == decode(codecs.BOM_UTF16_BE + "# café".encode("utf-16-be")) == "# café"
