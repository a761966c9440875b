"""A filter of system calls, for what neither Landlock nor a namespace covers, and to stand in for those.

libseccomp would be one more system package to install, and most training images lack it.
"""

import ctypes
import errno
import os
import platform
import socket
import struct
from typing import NamedTuple

from kernelgauge.process.confinement import libc

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # its column below, and the kernel's name
_NUMBERS: dict[str, tuple[int | None, int | None]] = {
    "add_key": (248, 217), "bpf": (321, 280), "chmod": (90, None), "chown": (92, None), "clone": (56, 220),
    "clone3": (435, 435), "connect": (42, 203), "fallocate": (285, 47), "fchmod": (91, 52), "fchmodat": (268, 53),
    "fchmodat2": (452, 452), "fchown": (93, 55), "fchownat": (260, 54), "fcntl": (72, 25),
    "fremovexattr": (199, 16), "fsetxattr": (190, 7), "futimesat": (261, None), "io_uring_setup": (425, 425),
    "ioctl": (16, 29), "ioprio_set": (251, 30), "keyctl": (250, 219), "kill": (62, 129), "lchown": (94, None),
    "lremovexattr": (198, 15), "lsetxattr": (189, 6), "mq_open": (240, 180), "mq_unlink": (241, 181),
    "msgctl": (71, 187), "msgget": (68, 186), "msgrcv": (70, 188), "msgsnd": (69, 189), "open": (2, None),
    "openat": (257, 56), "openat2": (437, 437), "perf_event_open": (298, 241), "pidfd_getfd": (438, 438),
    "pidfd_send_signal": (424, 424), "prlimit64": (302, 261), "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271), "ptrace": (101, 117), "removexattr": (197, 14), "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240), "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274), "sched_setparam": (142, 118), "sched_setscheduler": (144, 119),
    "seccomp": (317, 277), "semctl": (66, 191), "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192),
    "setns": (308, 268), "setpgid": (109, 154), "setpriority": (141, 140), "setsid": (112, 157),
    "setxattr": (188, 5), "shmat": (30, 196), "shmctl": (31, 195), "shmget": (29, 194), "socket": (41, 198),
    "socketpair": (53, 199), "tgkill": (234, 131), "tkill": (200, 130), "truncate": (76, 45), "unshare": (272, 97),
    "utime": (132, None), "utimensat": (280, 88), "utimes": (235, None),
}  # fmt: skip
_NEWEST_KNOWN = 462  # mseal. Later ones include new ways to set a file's attributes.

_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x50000
_SET_FILTER, _ALL_THREADS = 1, 1
_NEW_USER, _SET_OWNER = 0x10000000, (8, 15)
_SET_FILE_FLAGS, _SET_SOCKET_OWNER = (0x40086602, 0x401C5820), (0x8901, 0x8902)
_PRETEND = 0  # it succeeds and does nothing, since ninja, shutil.copy and the like give up if it fails


class Rule(NamedTuple):
    """These calls fail with `error`: always, or by whether one argument is among `values`."""

    calls: str
    error: int
    argument: int | None = None
    values: tuple[int, ...] = ()
    unless: bool = False
    mask: int = 0xFFFFFFFF


def rules_for(*, has_own_root: bool, signals_are_scoped: bool) -> list[Rule]:
    rules = [
        Rule("setsid setpgid", _PRETEND),  # so all that it starts stays in one group
        Rule("chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat", _PRETEND),
        Rule("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr fallocate", errno.EOPNOTSUPP),
        Rule("clone3 openat2 io_uring_setup", errno.ENOSYS),  # a filter can't see their arguments
        Rule("unshare setns bpf perf_event_open add_key request_key keyctl", errno.EPERM),
        Rule("clone", errno.EPERM, 0, (_NEW_USER,), mask=_NEW_USER),
        # NVIDIA's driver makes Unix sockets of its own.
        Rule("socket socketpair", errno.EAFNOSUPPORT, 0, (socket.AF_UNIX,), unless=True),
    ]
    if not has_own_root:
        rules += [
            Rule("connect", errno.ENOENT),  # as the driver expects of a daemon that isn't running
            Rule("socket socketpair", errno.EPERM, 1, (socket.SOCK_STREAM, socket.SOCK_SEQPACKET), True, 0xF),
            Rule("utimensat", _PRETEND, 1, (0,)),
            Rule("utimensat", errno.EPERM, 2, (0,)),  # or Path.touch would take it that the file is there
            Rule("utime utimes futimesat utimensat", _PRETEND),
            Rule("ioctl", errno.EPERM, 1, _SET_FILE_FLAGS + _SET_SOCKET_OWNER),
            # An early Landlock lets a file that may be read be emptied.
            Rule("truncate", errno.EPERM),
            Rule("open", errno.EPERM, 1, (os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE), mask=os.O_TRUNC | os.O_ACCMODE),
            Rule("openat", errno.EPERM, 2, (os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE), mask=os.O_TRUNC | os.O_ACCMODE),
            Rule("ptrace process_vm_readv process_vm_writev pidfd_getfd", errno.EPERM),
            Rule("prlimit64", errno.EPERM, 0, (0,), unless=True),
            # Or it could slow the judge down, and with it the reference.
            Rule("setpriority ioprio_set sched_setattr sched_setparam sched_setscheduler", _PRETEND),
            Rule("sched_setaffinity", _PRETEND, 0, (0,), unless=True),
            Rule("shmget shmat shmctl semget semop semtimedop semctl", errno.ENOSYS),
            Rule("msgget msgsnd msgrcv msgctl mq_open mq_unlink", errno.ENOSYS),
        ]
    if not (has_own_root or signals_are_scoped):
        rules += [
            Rule("kill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", errno.EPERM, 0, (0, os.getpid()), unless=True),
            Rule("tkill pidfd_send_signal", errno.EPERM),
            Rule("fcntl", errno.EPERM, 1, _SET_OWNER),
        ]
    return rules


def install(rules: list[Rule]) -> None:
    """For every thread, and all that they start. Raises OSError where it can't be done."""
    if platform.machine() not in _ARCHITECTURES:
        raise OSError(f"no table of system calls for {platform.machine()}")
    column, architecture = _ARCHITECTURES[platform.machine()]
    unknown = _step(_RETURN, _FAIL | errno.ENOSYS)
    steps = [_step(_LOAD, 4), _step(_IF_EQUAL, architecture, then=1), unknown]
    steps += [_step(_LOAD, 0), _step(_IF_ABOVE, _NEWEST_KNOWN, otherwise=1), unknown]
    for rule in rules:
        body = _body(rule)
        for number in (_NUMBERS[name][column] for name in rule.calls.split()):
            steps += [] if number is None else [_step(_IF_EQUAL, number, otherwise=len(body)), *body]
    program = ctypes.create_string_buffer(b"".join([*steps, _step(_RETURN, _ALLOW)]))
    described = struct.pack("HP", len(steps) + 1, ctypes.addressof(program))
    if libc.call("syscall", _NUMBERS["seccomp"][column], _SET_FILTER, _ALL_THREADS, described):
        raise OSError("a thread could not be given the filter")


def _body(rule: Rule) -> list[bytes]:
    """It returns the error, or goes on with the call's number loaded again."""
    fail = _step(_RETURN, _FAIL | rule.error)
    if rule.argument is None:
        return [fail]
    steps = [_step(_LOAD, 16 + 8 * rule.argument), _step(_AND, rule.mask)]
    for later, value in reversed(list(enumerate(rule.values))):
        steps.append(_step(_IF_EQUAL, value, then=later + rule.unless, otherwise=not later and not rule.unless))
    return [*steps, fail, _step(_LOAD, 0)]


def _step(code: int, value: int, then: int = 0, otherwise: int = 0) -> bytes:
    return struct.pack("HBBI", code, then, otherwise, value)
