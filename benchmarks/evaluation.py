"""Time a second look at made-up results: `evaluate`, its reports, and the page in Chromium. Needs no GPU.

python benchmarks/evaluation.py [RESULTS] [PAGE_TO_KEEP]
"""

import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from analysis import measure
from playwright.sync_api import sync_playwright
from report import NO_NETWORK, open_once

from kernelgauge import bundled
from kernelgauge.base.causes import Location
from kernelgauge.checking.result import Gate, InputRecord, Native, Result, Terms, Timing
from kernelgauge.evaluation import pipeline
from kernelgauge.evaluation.problems import Problems
from kernelgauge.evaluation.samples import FolderReader
from kernelgauge.formats.lookup import Reading

MODELS, SAMPLES = 4, 10
FAILURES = [("wrong", "wrong_value"), ("wrong", "race"), ("build_error", "does_not_compile"), ("crash", "raised")]


class MadeUp:
    """Its results are as large as a GPU's, and no two have the same reason."""

    device, emulated, slots = "made up", False, 1

    def check(self, submission):
        draw = random.Random(submission.solution)
        model, hardness = int(submission.solution[-2]), random.Random(submission.problem.name).random()
        facts = {"device": self.device, "emulated": False, "seed": draw.getrandbits(52)}
        facts["inputs"] = [InputRecord(f"normal values times {n}", draw.random(), 16, True) for n in range(24)]
        facts["gates"] = [Gate("accurate", True, "the inputs that the problem leaves alone came back unchanged")] * 11
        if draw.random() + model / 10 < hardness:
            verdict, cause = draw.choice(FAILURES)
            reason = f"On normal values, element [3, 7] should be {draw.random():.8g} and is {draw.random():.8g}."
            facts |= {"cause": cause, "location": Location(line=draw.randint(1, 40)), "score": 0.25}
            return Result(verdict=verdict, reason=reason, native=Native(cause == "race", "Made up."), **facts)
        speedup, times = draw.lognormvariate(-0.3, 0.6), [draw.random() for _ in range(24)]
        facts |= {"timing": Timing(1, 0, speedup, 0, 0.1, 10, 24, times, times), "speedup": speedup, "score": 0.8}
        facts |= {"own_share": float(draw.random() > 0.1), "native": Native(True, "Made up.")}
        return Result(verdict="pass", reason=f"It is right, at {speedup:.4f} times the reference's speed.", **facts)

    def close(self):
        pass


def write_evaluation(folder, results):
    """Returns the models' folders. Every solution is a file of its own, unlike any other."""
    solution = (bundled.SOLUTIONS / "layer_norm.py").read_text()
    models = [folder / f"model-{each}" for each in range(MODELS)]
    for number in range(results // MODELS // SAMPLES):
        level = folder / "problems" / f"level{number % 3 + 1}"
        level.mkdir(parents=True, exist_ok=True)
        shutil.copy(bundled.PROBLEMS / "layer_norm.py", level / f"{number}_LayerNorm.py")
        for place, model in enumerate(models):
            model.mkdir(exist_ok=True)
            for sample in range(SAMPLES):
                name = f"level_{number % 3 + 1}_problem_{number}_sample_{sample}_kernel.py"
                (model / name).write_text(f"{solution}\n# {name} {place}\n")
    reader = FolderReader(Problems([folder / "problems"]), Reading())
    found = {each.name: reader.read(each).samples for each in models}
    request = pipeline.Request(found, lambda _: Terms(), [], None, None, False)
    pipeline.evaluate(request, folder / "results", MadeUp, lambda *_: None)
    return models


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models, results = write_evaluation(folder, count), folder / "results"
        page = Path(sys.argv[2]).absolute() if sys.argv[2:] else folder / "results.html"
        print(f"{count:,} results in {sum(each.stat().st_size for each in results.iterdir()) / 2**20:.0f} MiB")
        measure("evaluate", *map(str, models), "--problems", str(folder / "problems"), "--out", str(results))
        for file in (page, folder / "results.csv"):
            print(file.suffix, end=" ", flush=True)
            measure("report", str(results), "--out", str(file))
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[NO_NETWORK])
            times = [open_once(browser, page, "should be") for _ in range(3)]
        opening_s, search_s = map(statistics.median, zip(*times, strict=True))
        size = f"A page of {page.stat().st_size / 2**20:.1f} MiB"
        print(f"{size}: it opens in {opening_s:.2f} s, and a search takes {search_s:.2f} s")


if __name__ == "__main__":
    main()
