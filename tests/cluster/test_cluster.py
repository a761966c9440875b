"""`--ray` and `merge`. The one real cluster is in ray_scenario, in a network of its own."""

import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from unittest import mock

import pytest
import ray_scenario
from matrices import stored
from msgspec.structs import replace
from ray_scenario import AUDIT, BATCH, MORE, STALL
from support import GOOD, cli, problem_source, solution_source

from kernelgauge import InputError
from kernelgauge.checking.result import Terms
from kernelgauge.formats.lookup import find_problem
from kernelgauge.run.merge import merge_runs
from kernelgauge.run.store import FILENAME, load_run
from kernelgauge.service import pool as pools
from kernelgauge.service.checker import CheckerLost, Submission
from kernelgauge.service.pool import CheckerPool
from kernelgauge.service.shared import shared_checker

PROBLEM = problem_source("torch.relu(x)", sizes="rows, columns = 2, 64")
PROTOCOL = 'format = 1\n[compare]\nform = "candidate"\natol = 1e-3\nrtol = 1e-3\n[[inputs]]\ndistribution = "normal"\nseed = {}\n'
APART = ["unshare", *["--user", "--map-root-user"] * bool(os.getuid()), "--net"]
APART += ["--pid", "--fork", "--kill-child", "--mount-proc"]  # so nothing outlives it


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the runs of one machine: `local`, and `local more` with another protocol."""
    folder = tmp_path_factory.mktemp("grappe é")
    stalling = "import os, time\n" + GOOD.replace("forward(self, x):", "forward(self, x):" + STALL)
    files = {"problems/a.py": PROBLEM, "problems/b.py": PROBLEM, "solutions/a.py": stalling, "solutions/b.py": stalling}
    files |= {"relu.py": GOOD, "wrong.py": solution_source("-x"), "broken.py": "1 +\n"}
    files["list.csv"] = "problem,solution\nproblems/a.py,relu.py\nbroken.py,relu.py\nproblems/b.py,wrong.py\n"
    files |= {"model/a.py": solution_source("-x"), "model/b.py": solution_source("x.relu()")}
    files |= {"other.toml": PROTOCOL.format(70), "third.toml": PROTOCOL.format(80)}
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    cli(*AUDIT, "--out", "local", cwd=folder)
    shutil.copytree(folder / "local", folder / "local more")
    cli(*MORE, "--out", "local more", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def ray():
    with mock.patch.dict(os.environ):  # these imports set variables, which other tests must not inherit
        pytest.importorskip("kernelgauge.cluster.pool" if importlib.util.find_spec("ray") else "ray")
    return sys.modules["ray"]


@pytest.fixture(scope="module")
def seen(folder, ray):
    if not shutil.which("unshare") or subprocess.run([*APART, "true"], capture_output=True).returncode:
        pytest.skip("No network namespace can be made here, and outside one Ray probes other addresses.")
    with tempfile.TemporaryDirectory(dir="/tmp") as rays:  # short, for its sockets
        command = [*APART, sys.executable, ray_scenario.__file__, folder, rays]
        subprocess.run(command, check=True, timeout=ray_scenario.PATIENCE_S)
    return json.loads((folder / "seen.json").read_text())


def test_an_audit_on_two_nodes_with_one_killed_halfway_equals_the_local_one(seen, folder):
    audit = seen["audit"]
    assert (audit["code"], audit["halfway"]) == (0, True), audit
    assert "was lost" in audit["stderr"]
    assert json.loads(audit["stdout"])["counts"]["witnessed"]
    assert load_run(folder / "spread") == load_run(folder / "local")


def test_a_cluster_adds_a_protocol_to_a_run_as_one_machine_does(seen, folder):
    assert seen["more"]["code"] == 0, seen["more"]
    assert load_run(folder / "spread more") == load_run(folder / "local more") != load_run(folder / "local")


def test_a_batch_on_a_cluster_equals_the_local_one(seen, folder):
    rows = [json.loads(line) for line in seen["batch"]["stdout"].splitlines()]
    assert [each["verdict"] for each in rows] == ["pass", "inconclusive", "wrong"], seen["batch"]
    assert seen["batch"]["stdout"] == cli(*BATCH, "--device", "cpu", cwd=folder).stdout


def test_an_evaluation_on_a_cluster_is_kept_for_a_machine_without_one(seen, folder):
    assert json.loads(seen["evaluation"]["stdout"])["models"]["model"]["pass_at"] == {"1": 0.5}, seen["evaluation"]
    again = cli(*ray_scenario.EVALUATE, "--out", "spread results", cwd=folder)
    assert again.stdout == seen["evaluation"]["stdout"] and "[1/" not in again.stderr


def test_a_server_replaces_a_lost_worker_and_makes_its_check_again(seen):
    assert seen["server"]["killed"] == len(seen["server"]["workers"]) == 1
    assert "its own" in seen["server"]["result"]["reason"]


def test_a_node_with_another_version_is_refused(seen):
    assert seen["other version"]["code"] == 2
    assert "this is kernelgauge 0.0.1" in seen["other version"]["stderr"]


def test_a_node_with_another_device_is_refused(ray):
    from kernelgauge.cluster.connection import Place
    from kernelgauge.cluster.pool import require_same_device
    from kernelgauge.cluster.remote_worker import RemoteWorker

    first, second = (RemoteWorker(Place("", host, 0, 1), 1) for host in ("left", "right"))
    first.device, second.device = "NVIDIA H100", "NVIDIA A100"
    with pytest.raises(InputError, match="right has NVIDIA A100, and left has NVIDIA H100"):
        require_same_device(first, second)


def test_an_address_with_no_cluster_is_refused_before_ray_is_given_it(ray, monkeypatch):
    monkeypatch.delattr(ray, "init")
    from kernelgauge.cluster.connection import connect

    for address in ("local", "", "ray://127.0.0.1:1", "127.0.0.1:port", "127.0.0.1:99999"):
        with pytest.raises(InputError, match="is not a Ray cluster's address"):
            connect(address)
    with socket.socket() as deaf, pytest.raises(InputError, match="No Ray cluster answers"):
        deaf.bind(("127.0.0.1", 0))
        connect(f"127.0.0.1:{deaf.getsockname()[1]}")


def test_without_ray_the_flag_says_what_to_install(folder):
    code = "import sys; sys.modules['ray'] = None; from kernelgauge.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *BATCH, "--ray", "auto"], cwd=folder, capture_output=True)
    assert done.stderr.strip().endswith(b"pip install 'kernelgauge[ray]'")


class Doomed:
    device, emulated, slots = "emulator", True, 1

    def __init__(self, while_idle=False):
        self.lost = CheckerLost("Lost.")
        self.lost.while_idle = while_idle

    def check(self, submission):
        raise self.lost


def test_a_job_outlives_lost_workers_but_not_without_end(monkeypatch):
    submission, real = Submission(find_problem(PROBLEM), "", Terms(), "cuda"), shared_checker(None, "cpu")
    pool = CheckerPool([*(Doomed(while_idle=True) for _ in range(3)), Doomed(), Doomed(), real])
    assert (pool.check(submission).verdict, pool.members) == ("build_error", [real])
    pool = CheckerPool([Doomed() for _ in range(4)])
    assert (pool.check(submission).verdict, len(pool.members)) == ("inconclusive", 1)
    monkeypatch.setattr(pools, "VACANT_S", 0)
    with pytest.raises(CheckerLost, match="no worker"):
        pool.check(submission)


def only(matrix, mutants):
    cells = {each.id: matrix.cells[each.id] for each in mutants if each.id in matrix.cells}
    return replace(matrix, mutants=mutants, cells=cells)


def test_runs_that_overlap_merge_into_the_whole_and_are_left_as_they_were(folder, tmp_path):
    whole = load_run(folder / "local")
    a, b = whole.matrices
    refused = replace(only(a, []), audited=replace(a.audited, admitted=False, refusal="No memory."), baselines={})
    begun = replace(b.mutants[0], stage="generated", finished=False)
    left = stored(tmp_path / "left é", whole.setting, refused, only(b, b.mutants[:2]))
    right = stored(
        tmp_path / "right", whole.setting, a, replace(only(b, b.mutants[1:]), mutants=[begun, *b.mutants[1:]])
    )
    before = [(path, path.read_bytes()) for path in sorted(tmp_path.glob("*/*"))]
    merged = json.loads(cli("merge", left, right, "--out", tmp_path / "out", "--json").stdout)
    assert (merged["problems"], merged["overlapping"]) == (2, ["a", "b"])
    assert load_run(tmp_path / "out") == whole
    assert before == [(path, path.read_bytes()) for path in sorted(tmp_path.glob("[lr]*/*"))]
    merge_runs([left], right)
    assert load_run(right) == whole


def test_runs_with_other_protocols_merge_as_if_one_had_been_given_both(folder, tmp_path):
    for name, start in [("third", "local"), ("both", "local more")]:
        shutil.copytree(folder / start, tmp_path / name)
        cli(*MORE[:-1], "third.toml", "--out", tmp_path / name, cwd=folder)
    merge_runs([folder / "local more", tmp_path / "third"], tmp_path / "out")
    assert load_run(tmp_path / "out") == load_run(tmp_path / "both") != load_run(folder / "local more")


def test_twins_from_two_samples_count_once(folder, tmp_path):
    run = load_run(folder / "local")
    mutant = next(each for each in run.matrices[0].mutants if each.stage == "screened")
    samples = [only(run.matrices[0], [each]) for each in (mutant, replace(mutant, id="twin"))]
    merge_runs([stored(tmp_path / str(i), run.setting, each) for i, each in enumerate(samples)], tmp_path / "out")
    assert [each.stage for each in load_run(tmp_path / "out").matrices[0].mutants] == ["screened", "duplicate"]


def test_a_shape_that_either_run_found_unsafe_stays_off_the_gpu(folder, tmp_path):
    run = load_run(folder / "local")
    mutant = next(each for each in run.matrices[0].mutants if each.stage == "screened")
    shapes = [{"rows": each} for each in (3, 5, 7)]
    accounts = [only(run.matrices[0], [replace(mutant, unsafe_on=each)]) for each in (shapes[:2], shapes[1:])]
    merge_runs([stored(tmp_path / str(i), run.setting, each) for i, each in enumerate(accounts)], tmp_path / "out")
    assert load_run(tmp_path / "out").matrices[0].mutants == [replace(mutant, unsafe_on=shapes)]


def test_runs_that_disagree_are_refused_and_nothing_is_written(folder, tmp_path):
    local, out = folder / "local", tmp_path / "out"
    run = load_run(local)
    on_gpu = stored(tmp_path / "gpu", replace(run.setting, device="NVIDIA H100", emulated=False))
    audited = run.matrices[0].audited
    audited.subject = replace(audited.subject, solution=GOOD)
    changed = stored(tmp_path / "changed", run.setting, run.matrices[0])
    for other, words in [(on_gpu, "never pooled"), (changed, "another problem file or solution"), (out, "not exist")]:
        with pytest.raises(InputError, match=words):
            merge_runs([local, other], out)
    with pytest.raises(InputError, match="made on NVIDIA H100"):
        merge_runs([local], on_gpu)
    with pytest.raises(InputError, match="one of the runs"):
        merge_runs([changed, local], changed)
    assert not (out / FILENAME).exists()
