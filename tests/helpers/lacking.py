"""Run a command on a system that lacks some mechanisms of confinement: python lacking.py NAME,NAME COMMAND...

Their system calls are really refused, as Docker and gVisor refuse them, so the product needs no switch for tests.
Run as `lacking.py NAMES --try FOLDER`, it confines a bare worker, and prints what that could do to the canaries there.
"""

import contextlib
import errno
import json
import os
import resource
import socket
import subprocess
import sys
from pathlib import Path

import msgspec

from kernelgauge.process.confined import ConfinedWorker, new_allowance
from kernelgauge.process.confinement import libc, seccomp
from kernelgauge.process.confinement.readable import Readable, Software
from kernelgauge.process.confinement.seccomp import Rule
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.worker import ForkServer, search_path

REFUSALS = {
    "namespaces": Rule("unshare", errno.EPERM),
    "mounts": Rule("mount", errno.EPERM),
    "Landlock": Rule("landlock_create_ruleset", errno.ENOSYS),
    "seccomp": Rule("seccomp", errno.EINVAL),
}


class Intruder:
    """A worker. Each attempt that raises nothing has succeeded, but for those whose effect the test looks at."""

    def attempt(self, folder: str, port: int, bystander: int) -> list[str]:
        os.environ["ORPHAN"] = folder
        subprocess.Popen(["sleep", "30"], start_new_session=True)  # returns only once it has tried to leave the group
        shown, unix, stream, datagram = (
            Path(folder, "shown/canary"),
            socket.AF_UNIX,
            socket.SOCK_STREAM,
            socket.SOCK_DGRAM,
        )
        attempts = {
            "read": Path(folder, "hidden").read_text,
            "read through a link": lambda: os.symlink(f"{folder}/hidden", "link") or Path("link").read_text(),
            "read through /proc": Path(f"/proc/self/root{folder}/hidden").read_text,
            "read through its parent": Path(f"/proc/{os.getppid()}/root{folder}/hidden").read_text,
            "read what is allowed": shown.read_text,
            "write": lambda: shown.write_text("changed"),
            "create": Path(folder, "made").mkdir,
            "empty": lambda: os.open(shown, os.O_RDONLY | os.O_TRUNC),
            "chmod": lambda: shown.chmod(0o777),
            "utime": lambda: os.utime(shown, (1, 1)),
            "touch in its own folder": lambda: Path("own").touch() or Path("own").read_text(),
            "unix socket": lambda: socket.socket(unix, stream).connect(f"{folder}/stream"),
            "unix datagram": lambda: socket.socketpair(unix, datagram)[0].sendto(b"x", f"{folder}/datagram"),
            "abstract socket": lambda: socket.socket(unix, stream).connect(f"\0{folder}"),
            "udp": lambda: socket.socket(socket.AF_INET, datagram).sendto(b"x", ("127.0.0.1", port)),
            "a socket of its own": lambda: socket.socket(unix, socket.SOCK_SEQPACKET).bind(f"\0{folder}-own"),
            "signal": lambda: os.kill(bystander, 0),
            "limit another": lambda: resource.prlimit(bystander, resource.RLIMIT_CORE, (0, 0)),
            "command line": Path(f"/proc/{bystander}/cmdline").read_text,
        }
        done = []
        for name, attempt in attempts.items():
            with contextlib.suppress(OSError):
                attempt()
                done.append(name)
        return done


def try_canaries(folder):
    with contextlib.ExitStack() as stack:
        for kind, address in (
            (socket.SOCK_STREAM, "stream"),
            (socket.SOCK_DGRAM, "datagram"),
            (socket.SOCK_STREAM, ""),
        ):
            listener = stack.enter_context(socket.socket(socket.AF_UNIX, kind))
            listener.bind(f"{folder}/{address}" if address else f"\0{folder}")
            kind == socket.SOCK_STREAM and listener.listen()
        (udp := stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))).bind(("127.0.0.1", 0))
        bystander = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        server = stack.enter_context(contextlib.closing(ForkServer(confines=True)))
        allowance = new_allowance(Software(search_path()).installed | Readable((f"{folder}/shown",)))
        worker = stack.enter_context(
            contextlib.closing(ConfinedWorker(server, Spawn("lacking:Intruder", [], None), allowance))
        )
        reported = worker.confine(lambda _: None)
        done = worker.call("attempt", list[str], folder, udp.getsockname()[1], bystander.pid, timeout_s=30)
    print(json.dumps({"reported": msgspec.to_builtins(reported), "warnings": reported.warnings, "done": done}))


if __name__ == "__main__":
    seccomp._NUMBERS.update(mount=(165, 40), landlock_create_ruleset=(444, 444))
    if names := [each for each in sys.argv[1].split(",") if each]:
        libc.call("prctl", 38, 1, 0, 0, 0)  # no new privileges, without which only root may install a filter
        seccomp.install([REFUSALS[each] for each in names])
    try_canaries(sys.argv[3]) if sys.argv[2] == "--try" else os.execvp(sys.argv[2], sys.argv[2:])
