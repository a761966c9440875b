"""The second study: solutions to today's benchmarks at their listed workloads, for `native`, `check` and `cover`.

python benchmarks/frontier_study.py CHECKOUTS --out RUN [--sample N] [--only WORD...] [--seconds N]

CHECKOUTS holds clones of the three repositories, under their own names. Where no public solution runs on an H100 or
has a kernel that we can safely mutate, a model-written one in frontier/ stands in. Repeat the command to resume.
"""

import argparse
import math
from pathlib import Path

from kernelgauge.audit.generation import Faults
from kernelgauge.audit.needs import Wanted
from kernelgauge.audit.pipeline import Options, run_audit
from kernelgauge.audit.subjects import find_subjects
from kernelgauge.cli.progress import TerminalProgress
from kernelgauge.devices.choice import choose_device
from kernelgauge.process.machine import usable_cores
from kernelgauge.trials.protocols import find_protocols

OURS = Path(__file__).with_name("frontier")
HARD, GPU_MODE, SOL = (
    "kernelbench.com/benchmarks/hard/problems-h100",
    "reference-kernels/problems",
    "SOL-ExecBench/examples",
)
RUNS = {
    "01_fp8_gemm": "20260618_170819_zai-claude_glm-5.2",
    "03_paged_attention": "20260618_055747_deepseek-claude_deepseek-v4-pro",
    "05_topk_bitonic": "20260708_012529_longcat-claude_LongCat-2.0",
    "07_w4a16_gemm": "20260707_114024_hy3-claude_tencent_hy3-preview",
}
PUBLIC = {
    f"{GPU_MODE}/pmpp/vectoradd_py": "solutions/correct/submission_cuda_inline.py",
    f"{GPU_MODE}/pmpp_v2/vectoradd_py": "solutions/correct/submission_triton.py",
    f"{SOL}/cuda_cpp/flux_rope": "solution_cuda.json",
    f"{SOL}/triton/nemotron_rms_norm": "solution_triton.json",
    f"{SOL}/triton/olmo3_post_norm": "solution_triton.json",
}
WITH_OURS = [
    *(f"{GPU_MODE}/pmpp_v2/{each}_py" for each in ("grayscale", "histogram", "matmul", "prefixsum", "vectorsum")),
    *(f"{GPU_MODE}/helion/{each}_py" for each in ("causal_conv1d", "fp8_quant")),
    *(f"{GPU_MODE}/helion/gated_deltanet_{each}_py" for each in ("chunk_fwd_h", "chunk_fwd_o", "recompute_w_u")),
    f"{GPU_MODE}/princeton/cross_entropy_py",
    *(f"{SOL}/{each}" for each in ("cuda_cpp/rmsnorm", "cudnn/softmax", "cutile/jamba_attn_proj", "cutlass/gemm")),
    *(f"{SOL}/pytorch/{each}" for each in ("gemma3_swiglu", "linear_backward")),
]


def pairs(checkouts):
    """Those that compile quickly come first, so that the GPU need not wait."""
    yield from ((checkouts / each, OURS / f"{Path(each).name}.py") for each in WITH_OURS)
    yield from ((checkouts / problem, checkouts / problem / solution) for problem, solution in PUBLIC.items())
    for name, run in RUNS.items():
        yield checkouts / HARD / name, checkouts / f"kernelbench.com/public/runs/{run}_{name}_solution.py.txt"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sample", type=int)
    parser.add_argument("--only", nargs="+", default=[""], help="the problems whose names hold one of these")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after so long")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    arguments = parser.parse_args()
    chosen = [each for each in pairs(arguments.checkouts) if any(word in each[0].name for word in arguments.only)]
    subjects = [each for problem, solution in chosen for each in find_subjects([problem], solution)]
    wanted = Wanted(find_protocols(["native", "kernelgauge"]), only_named=True, small_matrix=True)
    device, faults = choose_device(arguments.device), Faults(arguments.sample)
    options = Options(device, usable_cores(), faults, wanted=wanted, time_limit_s=arguments.seconds)
    with TerminalProgress(len(subjects)) as progress:
        run_audit(subjects, arguments.out, options, progress)


if __name__ == "__main__":
    main()
