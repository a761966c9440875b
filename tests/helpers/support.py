import contextlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import torch
import warm
from msgspec.structs import replace

import kernelgauge
from kernelgauge import bundled
from kernelgauge.audit.benches import Benches
from kernelgauge.base import cache
from kernelgauge.build import runtime
from kernelgauge.build.artifacts import EMULATOR, Extension
from kernelgauge.build.builder import build
from kernelgauge.devices.facts import Conditions
from kernelgauge.devices.module import Module
from kernelgauge.task.task import Task

COMMAND = [sys.executable, "-m", "kernelgauge"]
FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = json.loads((FIXTURES / "released-0.1.json").read_text())
RELU_FILE, GOOD_FILE = bundled.PROBLEMS / "relu.py", bundled.SOLUTIONS / "relu.py"  # a problem, and its solution
RELU, GOOD = RELU_FILE.read_text(), GOOD_FILE.read_text()


def cli(*arguments, code=0, **options):
    """Any option but `cwd` gives it a new interpreter."""
    arguments = list(map(str, arguments))
    if options.keys() - {"cwd"} or not warm.is_usable():
        done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **options)
    else:
        done = warm.run_command(arguments, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stderr + done.stdout
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def audit(*arguments, out, device="cpu", **options):
    return cli("audit", *arguments, "--out", out, "--device", device, **options)


def new_cache(folder):
    """It holds no solution. It has the usual cache's precompiled headers and runtime, which take longest."""
    runtime.prepare(EMULATOR)
    for header in (runtime.host_flags()[-1], runtime.simt_flags()[-1]):
        entry = Path(header).parent
        shutil.copytree(entry, folder / "header" / entry.name)
    shutil.copytree(cache.root() / "runtime", folder / "runtime")
    return folder


def problem_source(forward, inputs="torch.rand(rows, columns)", init="pass", sizes="rows, columns = 8, 512", x="x"):
    return textwrap.dedent(f"""\
        import torch
        import torch.nn as nn
        import torch.nn.functional as F

        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                {init}

            def forward(self, {x}):
                return {forward}

        {sizes}

        def get_inputs():
            return [{inputs}]

        def get_init_inputs():
            return []
        """)


def solution_source(forward, init="pass", x="x"):
    return problem_source(forward, init=init, x=x).partition("\nrows, columns")[0].replace("Model", "ModelNew")


@contextlib.contextmanager
def leaving_no_process(*arguments, **options):
    """A command to interrupt or kill. Once it has ended, so must all that it started."""
    marker = uuid.uuid4().hex
    environment = {**os.environ, "MARKER": marker, "KERNELGAUGE_ALLOW_ENV": "MARKER"}
    with subprocess.Popen([*COMMAND, *arguments], env=environment, **options) as process:
        yield process
    assert not processes_with(marker)


def processes_with(marker, patience_s=20):
    """Those that have this in their environment, and are still there after a while."""
    deadline = time.monotonic() + patience_s
    while True:
        found = []
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                found += [environment] * (marker.encode() in environment.read_bytes())
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.05)


def problem(*arguments, **options):
    return Task("problem", problem_source(*arguments, **options))


def load(device, cuda, declaration="torch::Tensor run(torch::Tensor x);", flags=()):
    return Module(build(Extension(declaration, cuda, ("run",), (), flags), device.target), device.runtime)


def load_kernel(device, body, launch="1, 64", prelude=""):
    """A kernel with `x`, `out`, `n` and `tid` in scope, and a host function that launches it."""
    return load(
        device,
        f"""{prelude}
        __global__ void kernel(const float* x, float* out, int n) {{
            const int tid = blockIdx.x * blockDim.x + threadIdx.x;
            {body}
        }}
        torch::Tensor run(torch::Tensor x) {{
            auto out = torch::empty_like(x);
            kernel<<<{launch}>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.numel());
            return out;
        }}""",
    )


def call(device, module, x, order=1, poison=True, baseline_effort=None):
    conditions = Conditions(poison, order)
    result, seen = device.observe(
        module.run, [x.to(device.torch_device)], conditions, baseline_effort, [module.kg_image]
    )
    return (result.cpu() if isinstance(result, torch.Tensor) else result), seen


def write_files(folder, **sources):
    """Python files by their stems, where `a__b` is `a/b.py`."""
    for stem, source in sources.items():
        path = folder / f"{stem.replace('__', '/', 1)}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(source))
    return folder


def check_function(folder, signature, inputs, reference, solution, top="", **options):
    """Two functions with these bodies. `top` comes before each."""
    head = f"import dataclasses, types\nimport torch\nimport torch.nn.functional as F\n{textwrap.dedent(top)}\n"
    getter = f"rows, columns = 6, 40\ndef get_inputs():\n    x = torch.randn(rows, columns)\n    return {inputs}\n"
    bodies = [f"def f({signature}):\n{textwrap.indent(each, '    ')}\n" for each in (reference, solution)]
    write_files(folder, ref=head + bodies[0] + getter, kernel=head + bodies[1])
    return kernelgauge.check(f"{folder}/ref.py:f", f"{folder}/kernel.py:f", **{"contract": "fixed", **options})


def run_script(path, *arguments):
    """With no kernelgauge to import. Returns its exit code and its last line."""
    blocked = "import runpy, sys; sys.modules['kernelgauge'] = None; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", blocked, path, *arguments], capture_output=True, text=True)
    assert not done.stderr.count("Traceback"), done.stderr
    return done.returncode, done.stdout.splitlines()[-1]


def audit_as_on_a_gpu(monkeypatch, **capabilities):
    """An audit in this process takes its emulator for a GPU with these."""
    real_setting = Benches.setting

    def setting(benches):
        found, target, can = real_setting(benches)
        return replace(found, emulated=False), target, replace(can, **capabilities)

    monkeypatch.setattr(Benches, "setting", setting)
