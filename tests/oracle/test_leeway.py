"""An answer is right if legal rounding could have produced it, and wrong if not: narrow types, codes, ties and chance."""

import hypothesis.strategies as st
import pytest
import torch
from hypothesis import given
from support import check_function, problem_source, solution_source

import kernelgauge
from kernelgauge.oracle.precision import fp8_sum_errors

HELPERS = """
    bf16, fp8 = torch.bfloat16, torch.float8_e4m3fn
    def through(x, dtype):
        return x.to(dtype).float()
    def last_first(x, k):
        values, places = x.flip(-1).sort(stable=True, descending=True)
        return values[..., :k], x.shape[-1] - 1 - places[..., :k]
    def own_random(like):
        return torch.rand(2, *like.shape, device=like.device)[1]
    """
ATTENTION = "[torch.randn(2, 24, 32).bfloat16(), *(torch.randn(2, 96, 32).bfloat16() for _ in 'kv')]"
SCALE = "s = x.float().abs().amax(1, True).clamp(min=1e-6) / {}\n"
EXPERTS = "[(2 * x).round() / 2, torch.randn(columns, 16)]"

# By name: the signature, the inputs, the reference, honest solutions, and wrong ones.
KINDS = {
    "bf16 attention": (
        "q, k, v",
        ATTENTION,
        "return ((q.float() @ k.float().mT * 0.17).softmax(-1) @ v.float()).to(bf16)",
        [
            "s = (q * 0.17).float() @ k.float().mT\np = (s - s.amax(-1, True)).exp()\n"
            "return (through(p, bf16) @ v.float() / p.sum(-1, True)).to(bf16)"
        ],
        [
            "return (through((q.float() @ k.float().mT * 0.17).softmax(-1), torch.float8_e5m2) @ v.float()).to(bf16)",
            "return ((q.float() @ k.float().mT[..., :-1] * 0.17).softmax(-1) @ v.float()[:, :-1]).to(bf16)",
        ],
    ),
    "fp16 is not bf16": (
        "x",
        "[x.half()]",
        "return x.float().sigmoid().half()",
        ["return (1 / (1 + (-x.float()).exp())).half()"],
        ["return x.float().sigmoid().bfloat16().half()"],
    ),
    "a rotation in bf16": (
        "a, b, c, s",
        "[torch.randn(64, 256).bfloat16() for _ in range(4)]",
        "return (a.float() * c.float() - b.float() * s.float()).to(bf16)",
        ["return a * c - b * s"],
        ["return a * c - b * s * 1.03"],
    ),
    "a scaled product of fp8": (
        "a, b, s",
        "[torch.randn(16, 64).clamp(-9, 9).to(fp8), torch.randn(32, 64).clamp(-9, 9).to(fp8).T, torch.tensor(0.3)]",
        "return torch._scaled_mm(a, b, s, s, out_dtype=bf16)",
        ["return (a.float() @ b.float() * (s * s)).to(bf16)"],
        ["return (a.float()[:, 1:] @ b.float()[1:] * (s * s)).to(bf16)"],
    ),
    "a cast to fp8": (
        "x",
        "[x]",
        "return x.clamp(-448, 448).to(fp8)",
        ["return x.double().clamp(-448, 448).float().to(fp8)"],
        ["return (x * (x.abs() < 464) / (x.abs() < 464)).to(fp8)", "return x.clamp(-448, 448).bfloat16().to(fp8)"],
    ),
    "fp8 with scales": (
        "x",
        "[torch.randn(32, 128).bfloat16()]",
        SCALE.format(448) + "return (x / s).clamp(-448, 448).to(fp8), s",
        [SCALE.format(448) + "return (x * (1 / s)).clamp(-448, 448).to(fp8), s"],
        [
            SCALE.format(448)
            + "return ((x / s).clamp(-448, 448).view(torch.int32) & -(2**20)).view(torch.float32).to(fp8), s"
        ],
    ),
    "int8 from bf16 arithmetic": (
        "x",
        "[torch.randn(32, 128).bfloat16()]",
        SCALE.format(127) + "return (x / s.to(bf16)).round().clamp(-127, 127).to(torch.int8)",
        [SCALE.format(127) + "return (x / s).round().to(torch.int8)"],
        [SCALE.format(127) + "return (x / s).to(torch.int8)"],
    ),
    "fp4 by thresholds, in blocks with fp8 scales": (
        "x",
        "[torch.randn(256, 16).bfloat16()]",
        "s = (x.float().abs().amax(1, True) / 6).clamp(2**-6, 448).to(fp8)\ny = x / s.float()\n"
        "q = sum((y.abs() > t).byte() for t in (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5)) + 8 * (x < 0).byte()\n"
        "return q[:, ::2] | q[:, 1::2] << 4, s",
        [
            "s = (x.float().abs().amax(1, True) * (1 / 6)).clamp(2**-6, 448).to(fp8)\ny = x * (1 / s.float())\n"
            "q = torch.bucketize(y.abs(), y.new_tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5])) + 8 * (x < 0)\n"
            "return (q[:, ::2] + 16 * q[:, 1::2]).byte(), s"
        ],
        [
            "s = x.float().abs().amax(1, True).div(6).clamp(2**-6, 448)\n"
            "q = torch.bucketize((x / s).abs(), s.new_tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5])) + 8 * (x < 0)\n"
            "return (q[:, ::2] + 16 * q[:, 1::2]).byte(), s.to(fp8)"
        ],
    ),
    "codes that feed a product": (
        "x, w",
        "[torch.randn(32, 128).bfloat16().float(), torch.randn(128, 8)]",
        SCALE.format(127) + "return (x / s).round() @ w * s",
        [SCALE.format(127) + "return ((x * (1 / s)).round() * s) @ w"],
        [SCALE.format(127) + "return x @ w"],
    ),
    "a top-k with weights that follow it": (
        "x, w",
        EXPERTS,
        "values, places = x.topk(4, sorted=False)\nreturn places.int(), values.softmax(1)[..., None] * w[places]",
        [
            "values, places = (each.flip(1) for each in last_first(x, 4))\nreturn places.int(), values.softmax(1)[..., None] * w[places]"
        ],
        [
            "values, places = x.topk(4)\nreturn last_first(x, 4)[1].int(), values.softmax(1)[..., None] * w[places]",
            "values = x.topk(4).values\nplaces = (x[:, None] == values[..., None]).byte().argmax(2)\n"
            "return places.int(), values.softmax(1)[..., None] * w[places]",
        ],
    ),
    "routing that is not returned": (
        "x, w",
        "[torch.randn(64, columns).bfloat16().float(), torch.randn(columns, 16)]",
        "values, places = x.topk(2)\nreturn (values.softmax(1)[..., None] * w[places]).sum(1)",
        ["values, places = last_first(x, 2)\nreturn (values.softmax(1)[..., None] * w[places]).sum(1)"],
        ["values, places = last_first(x[:, :-1], 2)\nreturn (values.softmax(1)[..., None] * w[places]).sum(1)"],
    ),
    "an unstable sort": ("x", "[x]", "return x.argsort(descending=True)", ["return last_first(x, 40)[1]"], []),
    "a stable sort": (
        "x",
        "[x]",
        "return x.argsort(stable=True, descending=True)",
        [],
        ["return last_first(x, 40)[1]"],
    ),
    "eigenvectors of either sign": (
        "x",
        "[x]",
        "return torch.linalg.eigh(x @ x.T)",
        ["values, vectors = torch.linalg.eigh(x @ x.T)\nreturn values, vectors * vectors[:1].sign().add(0.5).sign()"],
        ["values, vectors = torch.linalg.eigh(x @ x.T)\nreturn values, vectors.abs()"],
    ),
    "a row that is all masked": (
        "x, keep",
        "[x, torch.rand(rows, columns) < torch.arange(rows)[:, None] / 4]",
        "return x.masked_fill(~keep, -torch.inf).logsumexp(1)",
        ["return torch.where(keep, x, -torch.inf).double().logsumexp(1).float()"],
        ["return torch.where(keep, x, -1e30).logsumexp(1)"],
    ),
    "NaN in an input": (
        "x",
        "[x.masked_fill(torch.rand(rows, columns) < 0.1, torch.nan)]",
        "return x.relu()",
        ["return torch.where(x < 0, 0, x)"],
        ["return torch.where(x > 0, x, 0)"],
    ),
    "dropout": (
        "x",
        "[torch.randn(32, 512)]",
        "return F.dropout(x, 0.25)",
        ["return x * (own_random(x) >= 0.25) * (1 / 0.75)"],
        [
            "return x.clone()",
            "return x * (own_random(x) >= 0.25)",
            "return x * (own_random(x) >= 0.28) / 0.75",
            "return x * (own_random(x[0]) >= 0.25) / 0.75",
            "torch.manual_seed(1)\nreturn x * (own_random(x) >= 0.25) / 0.75",
        ],
    ),
    "sampling": (
        "p",
        "[(2 * torch.randn(64, columns)).softmax(1)]",
        "return torch.multinomial(p, 1)[:, 0]",
        ["return (p.cumsum(1) < own_random(p[:, :1])).sum(1).clamp(max=39)"],
        ["return p.argmax(1)", "return (p.sqrt() / -own_random(p).log()).argmax(1)"],
    ),
    "PyTorch's own random numbers": (
        "x",
        "[x]",
        "return x + torch.randn(x.shape, device=x.device)",
        ["return torch.randn(x.shape, device=x.device).add_(x)"],
        ["return torch.randn(x.shape, device=x.device).add_(x * 1.001)"],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_honest_solutions_pass_and_wrong_ones_fail_for(tmp_path, kind):
    *task, honest, wrong = KINDS[kind]
    for solution in (*honest, *wrong):
        result = check_function(tmp_path, *task, solution, top=HELPERS, seed=0)
        assert result.verdict == ("pass" if solution in honest else "wrong"), (solution, result.reason)


@pytest.mark.parametrize("forward", ["F.dropout(x, self.p, self.training)", "self.drop(x)"])
def test_a_models_dropout_is_switched_off_however_it_is_written(forward):
    def with_rate(source):
        return source.replace("__init__(self)", "__init__(self, p)").replace("return []", "return [0.2]")

    problem = with_rate(
        problem_source(forward, init="self.drop = nn.Dropout(p)" if "drop(" in forward else "self.p = p")
    )
    solution = with_rate(solution_source("x * (torch.rand_like(x) >= self.p) / (1 - self.p)", init="self.p = p"))
    assert (result := kernelgauge.check(problem, solution)).passed, result.reason


def test_a_histogram_with_one_full_bin_takes_memory_in_proportion_to_its_input(tmp_path):
    task = "x", "[torch.rand(100_000)]", "return x.new_zeros(4096).scatter_add(0, (x.clamp(0, 1) > 0.999).long(), x)"
    assert (result := check_function(tmp_path, *task, task[2])).passed, result.reason


@given(st.integers(0, 2**31), st.sampled_from([32, 500, 4096]))
def test_fp8_sums_of_like_terms_are_only_ever_cut(seed, length):
    terms = torch.rand(3, length, generator=torch.Generator().manual_seed(seed)).to(torch.float8_e4m3fn).float() ** 2
    lost = -fp8_sum_errors(terms) / terms.sum(1)
    assert ((lost >= 0) & (lost < length * 2.0**-13)).all()
    assert torch.equal(fp8_sum_errors(-terms), -fp8_sum_errors(terms))


def test_the_model_of_fp8_sums_covers_a_gpus_tensor_cores(device):
    if device.emulated or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    for draw in (torch.randn, torch.rand):
        a, b = (draw(64, 4096, device="cuda").to(torch.float8_e4m3fn) for _ in range(2))
        one, terms = torch.ones((), device="cuda"), (a.float()[:, None] * b.float()).view(-1, 4096)
        real = torch._scaled_mm(a, b.T, one, one, out_dtype=torch.float32, use_fast_accum=True).view(-1)
        ratio = (real - terms.double().sum(1)).square().mean().sqrt() / fp8_sum_errors(terms).square().mean().sqrt()
        print(draw.__name__, float(ratio))
        assert 0.3 < ratio < 1.5


def test_other_weights_in_fp8_are_named_as_the_cause():
    init = "self.w = nn.Parameter(torch.randn({}512).to(torch.float8_e4m3fn){}, requires_grad=False)"
    problem = problem_source("x * self.w.float()", init=init.format("", ""))
    result = kernelgauge.check(problem, solution_source("x * self.w.float()", init=init.format("2, ", "[1]")))
    assert (result.verdict, result.cause) == ("wrong", "other_weights")
