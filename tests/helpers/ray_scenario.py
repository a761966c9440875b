"""What test_cluster asks of a two-node Ray cluster, in one go: `ray_scenario.py FOLDER RAY_FOLDER` leaves what it saw.

Ray looks for cloud metadata and for its own address, so this runs only in a network that has nothing but loopback.
The nodes can't see FOLDER.
"""

import contextlib
import fcntl
import json
import os
import secrets
import shutil
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

from kernelgauge.base.errors import InputError
from kernelgauge.run.store import load_run

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from served import Served

ADDRESS = "127.0.0.1:6379"
PATIENCE_S = 600
AUDIT = ["audit", "problems", "--solution", "solutions", "--sample", "3", "--device", "cpu", "--json"]
MORE = ["audit", "problems/a.py", *AUDIT[2:], "--protocol", "other.toml"]
BATCH = ["check", "--batch", "list.csv", "--seed", "1", "--json"]
EVALUATE = ["evaluate", "model", "--problems", "problems", "--seed", "1", "--json"]
# Put in a solution, this stops it partway through an audit, on the second node only.
STALL = """
        if calls := os.environ.get("CALLS_LEFT"):
            os.environ["CALLS_LEFT"] = str(int(calls) - 1)
            time.sleep(3600 * (calls == "0"))"""

_SET_FLAGS, _UP = 0x8914, 0x41


def raise_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This network has more than loopback.")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP))


def start_node(*options, doomed=False):
    """A doomed one has process ids of its own, so killing it kills all that runs on it."""
    ray = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats", *options]
    ray += ["--node-ip-address", "127.0.0.1", "--num-cpus", "1", "--num-gpus", "0", "--object-store-memory", "80000000"]
    ray += ["--include-log-monitor", "false"]
    apart = [
        "unshare",
        "--mount",
        *["--pid", "--fork", "--kill-child", "--mount-proc", "env", "CALLS_LEFT=30"] * doomed,
    ]
    blind = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', os.getcwd()]
    node = subprocess.Popen([*apart, *blind, *ray], cwd="/", stdout=subprocess.PIPE, text=True)
    if not any("--block" in line for line in node.stdout):
        sys.exit("A node did not start.")
    return node


def launch(*arguments, before="pass"):
    command = [sys.executable, "-c", f"import kernelgauge; {before}; from kernelgauge.cli.main import main; main()"]
    return subprocess.Popen(
        [*command, *arguments, "--ray", ADDRESS], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def ending(command):
    stdout, stderr = command.communicate(timeout=PATIENCE_S)
    return {"code": command.returncode, "stdout": stdout, "stderr": stderr}


def is_halfway():
    """One problem is finished, and the other has come back in part."""
    with contextlib.suppress(InputError):
        matrices = load_run(Path("spread")).matrices
        return sorted(any(m.finished for m in each.mutants) for each in matrices if each.baselines) == [False, True]
    return False


def audit_while_killing(node):
    audit = launch(*AUDIT, "--out", "spread")
    while not is_halfway() and audit.poll() is None:
        time.sleep(0.2)
    halfway = is_halfway()
    node.kill()
    return ending(audit) | {"halfway": halfway}


def check_while_killing(node):
    """On a server whose one worker is killed, and then replaced."""
    slow = {"id": "a", "problem": "relu", "solution": "import time\ntime.sleep(2)\nraise ValueError('its own')"}
    with Served("state", "--ray", ADDRESS) as server, httpx.Client(base_url=server.url, trust_env=False) as client:
        client.post("/jobs", json=slow)
        while client.get("/jobs/a").json()["status"] == "pending":
            time.sleep(0.05)
        actors = [each for each in psutil.Process(node.pid).children(recursive=True) if "ray::Node" in each.name()]
        for actor in actors:
            actor.kill()
        result = client.post("/check", json=slow, timeout=PATIENCE_S).json()
        return {"killed": len(actors), "result": result, "workers": client.get("/workers/status").json()}


def main():
    raise_loopback()
    os.chdir(sys.argv[1])
    os.environ |= {"RAY_TMPDIR": sys.argv[2], "RAY_USAGE_STATS_ENABLED": "0", "RAY_enable_worker_prestart": "0"}
    os.environ |= {"RAY_prestart_worker_first_driver": "0", "RAY_enable_metrics_collection": "0"}
    os.environ |= {"RAY_health_check_period_ms": "1000", "RAY_health_check_failure_threshold": "3"}
    os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    head = start_node("--head", "--port", "6379", "--include-dashboard", "false", "--no-monitor")
    second = start_node("--address", ADDRESS, doomed=True)
    seen = {"audit": audit_while_killing(second)}
    shutil.copytree("spread", "spread more")
    seen["more"] = ending(launch(*MORE, "--out", "spread more"))
    seen["other version"] = ending(launch(*BATCH, before="kernelgauge.__version__ = '0.0.1'"))
    seen["batch"] = ending(launch(*BATCH))
    seen["evaluation"] = ending(launch(*EVALUATE, "--out", "spread results"))
    seen["server"] = check_while_killing(head)
    Path("seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main()
