"""The rules for quantised, paged and backward kernels make mutants that build, and that give other answers."""

import runpy

import pytest
import torch
from support import FIXTURES, load
from triton_support import launch, private_cache  # noqa: F401

from kernelgauge.mutate import triton
from kernelgauge.mutate.catalogue import all_rules
from kernelgauge.mutate.mutations import find_mutations, mutated_source
from kernelgauge.mutate.triton import mutations as triton_mutations
from kernelgauge.mutate.triton import tiles

CUDA_RULES = [rule.id for _, rule in all_rules() if rule.gives_way]
TILE_RULES = [rule.id for rule in (*tiles.BOUNDARY, *tiles.INDEXING)]
TRITON_RULES = [
    rule.id for rules in triton.CATALOGUE.values() for rule in rules if rule.gives_way and rule.id not in TILE_RULES
]
CUDA = {
    text.split()[1].partition("(")[0]: f"__global__{text}"
    for text in (FIXTURES / "modern_kernels.cu").read_text().split("__global__")[1:]
}
TRITON_FILE = FIXTURES / "modern_kernels.py"

ROWS = 32
SEEDED = torch.Generator().manual_seed(0)
X = torch.randn(ROWS, 32, generator=SEEDED)
CODES = torch.randint(256, (ROWS, 32), generator=SEEDED, dtype=torch.uint8)
PAGES = torch.randint(100, (ROWS, 4), generator=SEEDED)
PAGES[::2, 2:] = -1
LENGTHS = torch.arange(2, ROWS + 2) % 4
OFFSETS = torch.cat([torch.zeros(1, dtype=torch.long), LENGTHS.cumsum(0)])
TABLE = torch.cat([PAGES.flatten(), OFFSETS]).int()


def dequantise():
    byte, scale = CODES[:, :16].int(), X[:, :4].repeat_interleave(4, 1)
    return torch.stack([(byte % 16 - X[:, 31:]) * scale, (byte // 16 - 8) * scale], 2).flatten(1)


def scale_pairs():
    narrow = X.bfloat16()
    return torch.cat([(narrow[:, :2] - 1) * 4, narrow[:, 2:4], CODES[:, :1].view(torch.int8).float()], 1)


def quantise():
    packed = X[:, 1].round() % 16 + ((X[:, 2] * 4).floor() / 2).round() % 16 * 16
    fp8 = (X[:, 3] * 512).clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8)
    return torch.stack([(X[:, 0] * 200).round().clamp(max=127), packed, fp8], 1)


def attend():
    values = X.view(-1, 4)[PAGES + 1].double()
    scores = values * torch.arange(1, ROWS + 1).view(-1, 1, 1) * 4 * torch.tensor(2.0).log()
    weights = scores.masked_fill(PAGES[..., None] < 0, -torch.inf).flatten(1).softmax(1)
    return (weights * values.flatten(1)).sum(1, keepdim=True)


def segments():
    return torch.stack([LENGTHS.where(LENGTHS > 0, -1), (X.flatten()[OFFSETS[1:]] * 100).long()], 1)


def triangle():
    totals = torch.zeros(ROWS, 8)
    for row in range(ROWS):
        for k in range(8):
            seen = X[row, : min(k, CODES[row, 0] % 8)]
            totals[row, k] = (seen - seen.max()).exp().sum() if len(seen) else 0
    return torch.cat([totals, (X[:, :8] * 3).bfloat16()], 1)


def backward():
    y, dy = X[:, :8], X[:, 8:16]
    slopes = [torch.autograd.functional.vjp(each, y, dy)[1] for each in (torch.tanh, torch.sigmoid)]
    return torch.cat([y * (dy - (y * dy).sum(1, keepdim=True)), *slopes], 1)


ANSWERS = {each.__name__: each() for each in (dequantise, scale_pairs, quantise, attend, segments, triangle, backward)}


def arguments(kernel):
    return X, CODES, TABLE, torch.zeros(ROWS, 32, dtype=torch.int32 if kernel == "segments" else torch.float32)


def is_right(kernel, out):
    answer = ANSWERS[kernel]
    return torch.allclose(out[:, : answer.shape[1]].double(), answer.double(), rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def cuda_outcomes(device):
    """Whether each kernel is right, and each mutant, by its rule. They share one build."""
    cases = [("original", kernel, source) for kernel, source in CUDA.items()]
    whole = "".join(CUDA.values())
    for each in (each for each in find_mutations(whole) if each.rule in CUDA_RULES):
        sources = mutated_source(whole, each.edits).split("__global__")[1:]
        changed = zip(CUDA, (f"__global__{text}" for text in sources), strict=True)
        cases += [(each.rule, kernel, source) for kernel, source in changed if source != CUDA[kernel]]
    kernels = "".join(source.replace(kernel, f"k{n}", 1) for n, (_, kernel, source) in enumerate(cases))
    launches = "".join(
        f"if (n == {n}) k{n}<<<1, {ROWS}>>>(x.data_ptr<float>(), codes.data_ptr<uint8_t>(), table.data_ptr<int>(), "
        f"out.data_ptr<{'int' if kernel == 'segments' else 'float'}>());\n"
        for n, (_, kernel, _) in enumerate(cases)
    )
    head = "void run(int64_t n, torch::Tensor x, torch::Tensor codes, torch::Tensor table, torch::Tensor out)"
    module = load(device, f"{kernels}{head} {{ {launches} }}", f"{head};")
    outcomes = {}
    for n, (rule, kernel, _) in enumerate(cases):
        out = launch(device, lambda *tensors, n=n: module.run(n, *tensors), *arguments(kernel))
        outcomes.setdefault(rule, []).append(is_right(kernel, out))
    return outcomes


def test_the_cuda_kernels_are_right(cuda_outcomes):
    assert cuda_outcomes["original"] == [True] * len(CUDA)


@pytest.mark.parametrize("rule", CUDA_RULES)
def test_a_cuda_rule_changes_the_answer(cuda_outcomes, rule):
    assert not all(cuda_outcomes[rule])


def is_right_in_triton(device, file, kernel):
    function = runpy.run_path(str(file))[kernel]
    return is_right(kernel, launch(device, lambda *tensors: function[ROWS,](*tensors), *arguments(kernel)))


@pytest.mark.parametrize("kernel", sorted(ANSWERS.keys() - {"scale_pairs"}))
def test_a_triton_kernel_is_right(device, kernel):
    assert is_right_in_triton(device, TRITON_FILE, kernel)


@pytest.fixture(scope="module")
def triton_mutants():
    return triton_mutations.find_mutations(TRITON_FILE.read_text())


@pytest.mark.parametrize("rule", TRITON_RULES)
def test_a_triton_rule_changes_the_answer(device, triton_mutants, rule, tmp_path):
    source = TRITON_FILE.read_text()

    def is_still_right(mutation):
        kernel = source[: mutation.place()[0]].rpartition("def ")[2].partition("(")[0]
        file = tmp_path / f"mutant_{mutation.place()[0]}.py"
        file.write_text(mutated_source(source, mutation.edits))
        return is_right_in_triton(device, file, kernel)

    assert not all(is_still_right(each) for each in triton_mutants if each.rule == rule)


CHUNK = """import torch, triton, triton.language as tl

@triton.jit
def add_chunk(x, y, out, row_stride, stride, first, length, B: tl.constexpr):
    start = tl.program_id(0) * B
    rows = start + tl.arange(0, B)
    shifted = first + rows
    values = tl.load(x + shifted * row_stride + stride, rows < length) + tl.load(y + rows, rows < length)
    if start + B > length:
        values = tl.where(rows < length, values, -1.0)
    tl.store(out + rows, values)

def run(x, y, out):
    add_chunk[2,](x, y.contiguous(), out, x.stride(0), x.stride(1), 3, 12, 8)
"""


def test_each_rule_for_tiles_and_strides_changes_the_answer(device, tmp_path):
    def is_right(source):
        (file := tmp_path / f"chunk_{len(list(tmp_path.iterdir()))}.py").write_text(source)
        run = runpy.run_path(str(file))["run"]
        out = launch(device, lambda x, out: run(x.T, x[:, 0], out), X, torch.zeros(16))
        return torch.allclose(out, torch.cat([X[1, 3:15] + X[:12, 0], -torch.ones(4)]))

    assert is_right(CHUNK)
    mutants = [each for each in triton_mutations.find_mutations(CHUNK) if each.rule in TILE_RULES]
    assert {each.rule for each in mutants if not is_right(mutated_source(CHUNK, each.edits))} == set(TILE_RULES)
