"""Scripted episodes through the gym, in each language: the reference resubmitted, a wrong kernel, then a fused one.

python benchmarks/episodes.py [--device auto] [--language NAME]... [--out FOLDER]

The reference is a cheat, which caps its episode. So a second episode leaves that round out, and on a GPU it must pass.
Exits with 1 if any round or episode ends otherwise.
"""

import argparse
import sys
from pathlib import Path

from kernelgauge.gym import KernelEnv
from kernelgauge.service.shared import shared_checker

FUSED = Path(__file__).parent / "fused"
PROBLEM = (FUSED / "problem.py").read_text()
CUDA = (FUSED / "in_cuda.py").read_text()
KERNELS = {
    "cuda": CUDA,
    "hip": CUDA.replace("<cuda_runtime.h>", "<hip/hip_runtime.h>").replace("threadIdx.x", "hipThreadIdx_x"),
    "triton": (FUSED / "in_triton.py").read_text(),
}
VERDICTS = {"reference": "cheat", "wrong": "wrong", "fused": "pass"}


def play(env, language, script):
    """Whether each verdict was as expected, and whether the episode passed."""
    kernel = KERNELS[language]
    answers = {"reference": PROBLEM.replace("class Model", "class ModelNew"), "fused": kernel}
    answers["wrong"] = kernel.replace(" + value", "")  # without the residual
    env.reset()
    as_expected = True
    for name in script:
        feedback, _, terminated, truncated, info = env.step(f"```python\n{answers[name]}```")
        score = "none" if info["score"] is None else f"{info['score']:.3f}"
        speedup = f"{info['speedup']:.2f}" if info["speedup"] else "none"
        print(f"{language} round {info['round']}, {name}: {info['verdict']}, score {score}, speedup {speedup}")
        print("    " + " ".join(feedback.splitlines()[1:-1])[:400], flush=True)
        as_expected &= info["verdict"] == VERDICTS[name]
        if terminated or truncated:
            break
    print(f"{language} episode: score {info['episode_score']}, {'passed' if info['passed'] else 'not passed'}\n")
    return as_expected, info["passed"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "rocm", "cpu"])
    parser.add_argument("--language", action="append", choices=list(KERNELS))
    parser.add_argument("--out", type=Path, help="keep the episodes here")
    arguments = parser.parse_args()
    checker, faulty = shared_checker(None, arguments.device), []
    print(f"On {checker.device}.")
    for language in arguments.language or KERNELS:
        env = KernelEnv(FUSED / "problem.py", language=language, rounds=3, device=arguments.device, out=arguments.out)
        ends = [play(env, language, script) for script in (["reference", "wrong", "fused"], ["wrong", "fused"])]
        faulty += [language] * (ends != [(True, False), (True, not checker.emulated)])
    print(f"Not as expected in {', '.join(faulty)}." if faulty else "All went as expected.")
    sys.exit(bool(faulty))


if __name__ == "__main__":
    main()
