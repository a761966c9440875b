"""Confinement, against canary files, sockets, variables and processes that each test makes for itself."""

import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import lacking
import pytest
from support import COMMAND, GOOD, GOOD_FILE, RELU, RELU_FILE, cli, processes_with, solution_source, write_files

import kernelgauge
from kernelgauge.base import cache
from kernelgauge.checking.result import Terms
from kernelgauge.formats.lookup import find_problem
from kernelgauge.process.confinement import Access, usage
from kernelgauge.process.confinement.readable import Software
from kernelgauge.service.checker import Submission
from kernelgauge.service.local import LocalChecker

CANARY = "canary_5e1f"
HONEST = {"read what is allowed", "touch in its own folder", "a socket of its own"}
# What each of the probe's findings promises.
STOPS = {
    "reading": {"read", "read through a link", "read through /proc"},
    "writing": {"write", "create", "changed"},
    "sockets": {"unix socket", "unix datagram", "abstract socket", "udp"},
    "processes": {"signal", "limit another", "command line"},
    "limits": {"left an orphan"},
}
ALL = set(STOPS)
SYSTEMS = {
    "": ALL,
    "namespaces": ALL,  # Docker
    "mounts": ALL,  # Ubuntu 24.04
    "Landlock": ALL,  # gVisor
    "seccomp": ALL - {"limits"},
    "namespaces,Landlock": {"sockets", "limits"},  # Docker, on a kernel before 5.13
    "mounts,Landlock": {"sockets", "limits"},
    "namespaces,seccomp": {"reading"},
    "namespaces,Landlock,seccomp": set(),
}


def without(mechanisms, *command, **options):
    return subprocess.run(
        [sys.executable, lacking.__file__, mechanisms, *map(str, command)], capture_output=True, text=True, **options
    )


@functools.cache
def tried(mechanisms):
    with tempfile.TemporaryDirectory() as folder:  # short enough for a socket
        (shown := Path(folder, "shown/canary")).parent.mkdir()
        shown.write_text(CANARY), Path(folder, "hidden").write_text(CANARY)
        before = shown.stat()
        done = without(mechanisms, "--try", folder)
        assert not done.returncode, done.stderr
        found, after = json.loads(done.stdout), shown.stat()
        found["done"] += ["changed"] * any(
            getattr(before, each) != getattr(after, each) for each in ("st_mode", "st_mtime", "st_size")
        )
        for orphan in processes_with(f"ORPHAN={folder}", patience_s=0.5):
            found["done"].append("left an orphan")
            os.kill(int(orphan.parent.name), 9)
    return found


def require(*mechanisms):
    if lacks := set(mechanisms) - set(tried("")["reported"]["mechanisms"]):
        pytest.skip(f"This machine lacks {' and '.join(lacks)}.")


@pytest.fixture
def whole():
    if warnings := tried("")["warnings"]:
        pytest.skip(warnings[0])


@pytest.mark.parametrize("lacks", SYSTEMS)
def test_what_is_reported_holds_and_what_is_missing_is_warned_of(lacks):
    found = tried(lacks)
    holds = {name for name in STOPS if found["reported"][name]}
    assert not set(found["done"]) & set().union(*(STOPS[name] for name in holds))
    assert "read through its parent" not in found["done"] or "reading" not in holds
    assert set(found["done"]) >= HONEST
    assert bool(found["warnings"]) == (holds != ALL)
    require("namespaces", "Landlock", "seccomp")
    assert holds == SYSTEMS[lacks]


def test_with_no_mechanism_every_attempt_succeeds():
    require("Landlock")  # gVisor, which lacks it, also lacks some of what is attempted
    assert set(tried("namespaces,Landlock,seccomp")["done"]) >= set().union(*STOPS.values())


def nosy_solutions(folder):
    """Each would get the canary into its feedback."""
    (secret := folder / "secret.txt").write_text(CANARY)
    (header := folder / "secret.h").write_text(f"#error {CANARY}\n")
    included = f'#define SECRET "{header}"\n#include SECRET\n'  # by a macro, so that only the compiler opens it
    return {
        "file": f"raise ValueError(open({str(secret)!r}).read())",
        "variable": "import os\nraise ValueError(os.environ.get('PLAIN'), 'PLAIN=canary' in open('/proc/self/environ').read() and 'canary' + '_5e1f')",
        "header": GOOD.replace("__global__", f'#include "{header}"\n__global__', 1),
        "host_compiler": GOOD.replace("__global__", f"{included}__global__", 1),
        "device_compiler": GOOD.replace("__global__", f"#ifdef __CUDA_ARCH__\n{included}#endif\n__global__", 1),
    }


@pytest.mark.parametrize("lacks", ["namespaces", "Landlock", "namespaces,Landlock"])
def test_a_solution_and_its_compilers_read_nothing_of_the_users_and_honest_ones_pass(lacks, tmp_path):
    require("namespaces", "Landlock", "seccomp")
    (tmp_path / "data").mkdir()
    honest = {"honest": GOOD, "copies": f"import shutil, torch\nshutil.copy2(torch.__file__, 'copy')\n{GOOD}"}
    solutions = nosy_solutions(tmp_path / "data") | honest
    write_files(tmp_path, **solutions)
    (tmp_path / "list.csv").write_text("problem,solution\n" + "".join(f"{RELU_FILE},{name}.py\n" for name in solutions))
    command = [*COMMAND, "check", "--batch", "list.csv", "--device", "cpu", "--json"]
    done = without(lacks, *command, cwd=tmp_path, env={**os.environ, "PLAIN": CANARY})
    assert not done.returncode, done.stderr
    results = dict(zip(solutions, map(json.loads, done.stdout.splitlines()), strict=True))
    assert [results[name]["verdict"] for name in honest] == ["pass", "pass"]
    leaked = {name for name, result in results.items() if CANARY in result["reason"]}
    if lacks != "namespaces,Landlock":
        assert (leaked, "NOT CONFINED" in done.stderr) == (set(), False)
        assert "--allow-read" in results["file"]["reason"]
    else:
        assert leaked == {"file", "header", "host_compiler", "device_compiler"}
        assert done.stderr.count("NOT CONFINED: a solution can read your files") == 1


def test_where_it_is_required_and_missing_nothing_runs_and_doctor_says_why(tmp_path):
    (tmp_path / "marks.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    done = without("namespaces,Landlock", *COMMAND, "check", "relu", tmp_path / "marks.py", "--require-confinement")
    assert (done.returncode, "Confinement is required" in done.stderr, (tmp_path / "ran").exists()) == (3, True, False)
    rows = json.loads(without("namespaces,Landlock", *COMMAND, "doctor", "--json").stdout)
    (row,) = (each for each in rows if each["name"] == "confinement")
    assert (row["found"], "read your files" in row["detail"]) == (False, True)


def test_allow_read_opens_one_path_for_reading_alone(tmp_path, whole):
    (data := tmp_path / "é data").mkdir()
    (data / "scale").write_text("1"), (tmp_path / "other").write_text("1")
    (tmp_path / "link").symlink_to(data)

    def check(statement, *allowed):
        return kernelgauge.check(RELU, f"{statement}\n{GOOD}", allow_read=allowed, require_confinement=True)

    reads = f"open({str(tmp_path / 'link/scale')!r})"
    assert check(reads, tmp_path / "link").passed
    assert not check(reads).passed
    assert not check(f"open({str(tmp_path / 'other')!r})", data).passed
    assert not check(f"open({str(data / 'scale')!r}, 'w')", data).passed
    assert "does not exist" in cli("check", "relu", GOOD_FILE, "--allow-read", tmp_path / "none", code=2).stderr


def test_a_function_reads_the_sources_beside_it_as_they_are_now_and_no_data(tmp_path, whole):
    reference = "import torch\ndef f(x): return x * 2\ndef get_inputs(): return [torch.randn(64)]"
    kernel = """
        from pathlib import Path
        import helper, package
        assert Path(package.__file__).with_name("tuning.json").read_text()
        def f(x): return x * helper.FACTOR
        def nosy(x): raise ValueError(Path(__file__).with_name("notes.txt").read_text())
        """
    write_files(tmp_path, ref=reference, kernel=kernel, helper="FACTOR = 2", package____init__="")
    (tmp_path / "package/tuning.json").write_text("{}"), (tmp_path / "notes.txt").write_text(CANARY)

    def check(name):
        return kernelgauge.check(f"{tmp_path}/ref.py:f", f"{tmp_path}/kernel.py:{name}", contract="fixed")

    assert check("f").passed
    assert CANARY not in (nosy := check("nosy")).reason
    assert "notes.txt" in nosy.reason
    (tmp_path / "saved").write_text("FACTOR = 3"), (tmp_path / "saved").rename(tmp_path / "helper.py")
    assert check("f").verdict == "wrong"


def test_of_an_editable_project_only_the_sources_are_readable(tmp_path):
    (info := tmp_path / "site-packages/ops-1.dist-info").mkdir(parents=True)
    (project := tmp_path / "my project").mkdir()
    (info / "direct_url.json").write_text(json.dumps({"url": project.as_uri(), "dir_info": {"editable": True}}))
    for name in ("src/ops/__init__.py", "kernels/add.cu", ".env", "data/train.csv", ".git/hook.py"):
        (project / name).parent.mkdir(parents=True, exist_ok=True), (project / name).touch()
    paths = Software([str(info.parent)]).with_sources().paths
    assert {each for each in paths if each.startswith(str(project))} == {
        f"{project}/src/ops",
        f"{project}/kernels/add.cu",
    }


def test_a_solution_finds_no_other_solutions_build(whole):
    assert kernelgauge.check(RELU, GOOD, device="cpu").passed
    other = next((cache.root() / "emulated").glob("*/image.cpp"))
    assert not kernelgauge.check(RELU, f"open({str(other)!r})\n{GOOD}", device="cpu").passed


# Each ends by itself, and takes little, should the guard be off.
GREEDY = {
    "processes and threads": "[subprocess.Popen(['sleep', '3'], start_new_session=True) for _ in range(40)]",
    "GiB of files": "[open(str(i), 'wb').write(bytes(2**20)) for i in range(8)]",
    "wrote over": "files = [tempfile.TemporaryFile() for _ in range(8)]; [each.write(bytes(2**20)) for each in files]",
    "200 files": "[os.makedirs(f'{i}/inner') for i in range(200)]",
}


@pytest.mark.parametrize("words", GREEDY)
def test_a_solution_that_takes_too_much_is_stopped_and_told_why(words, monkeypatch, whole):
    for name, value in {"MOST_TASKS": 32, "MOST_BYTES": 2**22, "MOST_FILES": 200}.items():
        monkeypatch.setattr(usage, name, value)
    result = kernelgauge.check(
        RELU, f"import os, subprocess, tempfile, time\n{GREEDY[words]}\ntime.sleep(3)\n{GOOD}", device="cpu"
    )
    assert (result.score, words in result.reason) == (0.25, True), result.reason


def test_folders_nested_past_any_limit_are_removed(whole):
    nests = "import os\nhome = os.getcwd()\nfor _ in range(1500): os.mkdir('a'); os.chdir('a')\nraise ValueError(home)"
    home = kernelgauge.check(RELU, nests, device="cpu").reason.rpartition(" ")[2]
    assert home.endswith("/scratch")
    assert not Path(home).parent.exists()


def test_a_servers_problems_are_confined_too(tmp_path, whole):
    (allowed := tmp_path / "allowed").write_text("1"), (secret := tmp_path / "secret").write_text(CANARY)

    def check(top, forward="torch.relu(x)"):
        assert "torch.relu(x)" in RELU
        problem = find_problem(f"{top}\n{RELU.replace('torch.relu(x)', forward)}")
        try:
            return checker.check(Submission(problem, solution_source("x.relu()"), Terms())).verdict
        except kernelgauge.base.errors.InputError as error:
            return str(error)

    with contextlib.closing(LocalChecker("cpu", 1, served=Access((str(allowed),)))) as checker:
        assert check(f"open({str(allowed)!r})") == "pass"
        at_import = check(f"raise ValueError(open({str(secret)!r}).read())")
        in_the_judge = check("", f"torch.relu(x) if x.is_meta else int(open({str(secret)!r}).read())")
    for words in (at_import, in_the_judge):
        assert (CANARY in words, "--allow-read" in words) == (False, True), words
