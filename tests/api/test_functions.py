"""Plain functions: in files, in packages, and in the caller's own process."""

import importlib
import os
import random
import sys

import pytest
import torch
from support import audit, cli, cli_json, write_files

import kernelgauge
from kernelgauge.base.errors import InputError
from kernelgauge.run.store import load_run

REFERENCE = """
    import torch
    from sizes import EPSILON

    rows, columns = 6, 64

    def scale(x, w):
        return x * w + EPSILON

    def get_inputs():
        return [torch.randn(rows, columns, requires_grad=True), torch.randn(columns)]
    """
KERNELS = """
    import triton
    import triton.language as tl

    @triton.jit
    def product(x, w, out, columns, shift, BLOCK: tl.constexpr):
        column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        at, inside = tl.program_id(0) * columns + column, column < columns
        tl.store(out + at, tl.load(x + at, mask=inside) * tl.load(w + column, mask=inside) + shift, mask=inside)

    @triton.jit
    def slope(dy, w, out, columns, BLOCK: tl.constexpr):
        column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        at, inside = tl.program_id(0) * columns + column, column < columns
        tl.store(out + at, tl.load(dy + at, mask=inside) * tl.load(w + column, mask=inside), mask=inside)
    """
OPERATOR = """
    import torch
    from .kernels import product, slope

    def launch(kernel, x, w, *more):
        x = x.contiguous()
        out = torch.empty_like(x)
        kernel[len(x), -(-len(w) // 256)](x, w, out, len(w), *more, BLOCK=256)
        return out

    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(w)
            return launch(product, x, w, 0.5)

        @staticmethod
        def backward(ctx, dy):
            return launch(slope, dy, *ctx.saved_tensors), None

    def scale(x, w):
        return Scale.apply(x, w)
    """
CUDA = """
    from torch.utils.cpp_extension import load_inline

    def double(x):
        source = '''
        __global__ void twice(const float* x, float* out, int n) {
            int i = blockIdx.x * 64 + threadIdx.x;
            if (i < n) out[i] = 2 * x[i];
        }
        torch::Tensor run(torch::Tensor x) {
            auto out = torch::empty(x.sizes(), x.options());
            twice<<<(x.numel() + 63) / 64, 64>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.numel());
            return out;
        }'''
        return load_inline("twice", "torch::Tensor run(torch::Tensor x);", source, functions=["run"]).run(x)
    """


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "mon projet é").mkdir()
    sources = {"ops____init__": "", "ops__kernels": KERNELS, "ops__scaling": OPERATOR}
    return write_files(folder, ref=REFERENCE, sizes="EPSILON = 0.5", doubling=CUDA, **sources)


@pytest.fixture
def imported(project, monkeypatch):
    monkeypatch.syspath_prepend(project)
    yield importlib.import_module
    for name in [each for each in sys.modules if each.partition(".")[0] in ("ops", "ref", "sizes", "doubling")]:
        del sys.modules[name]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_kernel_is_imported_from_its_package_and_tried_at_other_shapes(project):
    result = cli_json("check", "ref.py:scale", "ops.scaling:scale", cwd=project)
    assert (result["format"], result["gradients"], result["own_share"] > 0) == ("function", ["x"], True)
    assert any("columns=" in each["recipe"] for each in result["inputs"])


def test_an_edit_to_an_imported_file_shows_in_the_next_check(project):
    def check():
        return kernelgauge.check(f"{project}/ref.py:scale", f"{project}/ops/scaling.py:Scale.apply", contract="fixed")

    assert check().passed
    edit(project / "ops/kernels.py", "tl.load(dy + at,", "tl.load(dy + column,")
    assert check().cause == "wrong_gradient"
    edit(project / "sizes.py", "0.5", "0.25")
    assert "in its output" in check().reason


def test_inputs_may_come_from_another_file(project):
    write_files(
        project, draws="import torch\nn = 9\ndef small():\n    return {'w': torch.rand(n), 'x': torch.rand(2, n)}"
    )
    arguments = "ref:scale", "ops/scaling.py", "--inputs", "draws.py:small", "--contract", "fixed", "--no-cautions"
    assert "backward pass (Scale) was not judged" in cli("check", *arguments, cwd=project).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ref.py:scales", "ops.scaling:scale"], "ref.py has no function scales. It defines: scale, get_inputs."),
        (["ref.py:scale", "ops.scaling:scaled"], "ops.scaling has no function scaled. It defines: launch, scale."),
        (["ref.py:scale", "opz.scaling:scale"], "no module opz.scaling"),
        (["ref.py:scale", "ops.scalng:scale"], "module ops.scalng"),
        (["ref.py:scale", "doubling.py:double"], "it takes (x), and is given (x, w)"),
        (["doubling.py:double", "ops.scaling:scale"], "name another with --inputs"),
        (["ref.py:scale", "ops.scaling:scale", "--arguments", "a.toml"], "no such tensor. Did you mean w?"),
        (["ref.py:scale", "ops.scaling:scale", "--arguments", "b.toml"], "Perhaps you meant 'scratch'"),
        (["ref.py:scale", "ops.scaling:scale", "--format", "kernelbench"], "is in the format function"),
        (["sizes.py", "ops.scaling:scale"], "Name a plain function as FILE.py:NAME"),
    ],
    ids=lambda each: " ".join(each) if isinstance(each, list) else "",
)
def test_bad_input_gets_one_message(project, arguments, message):
    (project / "a.toml").write_text('ww = "scratch"')
    (project / "b.toml").write_text('w = "scrach"')
    said = cli("check", *arguments, cwd=project, code=2).stderr.removeprefix("Checking.").strip()
    assert (message in said, said.count("\n")) == (True, 0), said


def test_lint_takes_a_function(project):
    assert cli_json("lint", "ref.py:scale", cwd=project)[0]["findings"] == []
    edit(project / "ref.py", "x * w", "x + 0 * w")
    assert cli_json("lint", "ref.py:scale", cwd=project, code=1)[0]["findings"][0]["kind"] == "ignored_input"


def test_an_audit_mutates_imported_kernels_forward_and_backward(project):
    before = (project / "ops/kernels.py").read_bytes()
    audit("ref.py:scale", "--solution", "ops.scaling:scale", "--sample", 16, out="run", cwd=project)
    assert (project / "ops/kernels.py").read_bytes() == before
    assert load_run(project / "run").matrices[0].plan.sources[0].launched == ("product", "slope")
    missed = cli_json("mutants", "run", "--missed-by", "kernelbench", cwd=project)
    in_backward = next(each for each in missed if each["survived"] == "uncompared")
    assert in_backward["module"] == "ops.kernels"
    assert cli_json("mutants", "run", "--missed-by", "kernelgauge", cwd=project) == []
    cli("export", "run", in_backward["id"], "--out", "mutant.py", cwd=project)
    assert cli_json("check", "ref.py:scale", "mutant.py:scale", cwd=project, code=1)["verdict"] == "wrong"


def state_of_the_process():
    import triton

    patched = torch.cuda.is_available, torch.utils.cpp_extension.load_inline, triton.runtime.JITFunction.run
    finders = [
        each for each in sys.meta_path if "wrapt" not in type(each).__module__
    ]  # its hook stays, and does nothing
    return (
        torch.get_rng_state().tolist(),
        random.getstate(),
        torch.get_num_threads(),
        finders,
        patched,
        dict(os.environ),
    )


def test_assert_matches_judges_triton_in_this_process_and_leaves_it_as_it_was(imported):
    importlib.import_module("torch.utils.cpp_extension")
    scale, reference = imported("ops.scaling").scale, imported("ref").scale
    x, w = torch.randn(6, 64, requires_grad=True), torch.randn(64)
    before = state_of_the_process(), x.tolist()
    assert kernelgauge.assert_matches(scale, reference, x, w=w).gradients == ["x"]
    with pytest.raises(AssertionError, match=r"scale does not match <lambda>.*the gradient of x"):
        kernelgauge.assert_matches(scale, lambda x, w: reference(x, w) + (x - x.detach()), x, w)
    assert ((state_of_the_process(), x.tolist()), x.grad) == (before, None)


def test_assert_matches_finds_a_kernel_that_ignores_strides_and_allows_one_that_refuses_them(imported):
    double, x = imported("doubling").double, torch.randn(4, 32)

    def refusing(x):
        assert x.is_contiguous()
        return double(x)

    with pytest.raises(AssertionError, match="in memory"):
        kernelgauge.assert_matches(double, lambda x: x + x, x)
    assert kernelgauge.assert_matches(refusing, lambda x: x + x, x).passed


def test_assert_matches_judges_an_update_and_leaves_the_example_alone():
    x = torch.ones(5, 7)
    assert kernelgauge.assert_matches(lambda x, by: x.copy_(x * by), lambda x, by: x.mul_(by), x, 3).passed
    with pytest.raises(AssertionError, match="the argument x"):
        kernelgauge.assert_matches(lambda x, by: x * by, lambda x, by: x.mul_(by), x, 3)
    assert (x == 1).all()
    with pytest.raises(InputError, match="can't take these arguments"):
        kernelgauge.assert_matches(torch.relu, lambda x, y: x, x)
