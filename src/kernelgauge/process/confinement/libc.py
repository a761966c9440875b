"""System calls that Python lacks."""

import ctypes
import os
import signal
import struct

_libc = ctypes.CDLL(None, use_errno=True)
_SET_PARENT_DEATH_SIGNAL, _SET_NO_NEW_PRIVILEGES = 1, 38
_CAPABILITIES_VERSION, _OVERRIDE_PERMISSIONS = 0x20080522, 1 << 1


def call(function: str, *arguments: int | bytes | None) -> int:
    """Raises OSError."""
    widened = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := int(getattr(_libc, function)(*widened))) < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def die_with_parent() -> None:
    call("prctl", _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)


def give_up_privileges() -> None:
    """For good. Root keeps one, since in a container its Python may lie in another user's folder."""
    call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    header, held = struct.pack("Ii", _CAPABILITIES_VERSION, 0), ctypes.create_string_buffer(24)
    _libc.capget(header, held)
    kept = struct.unpack_from("I", held)[0] & _OVERRIDE_PERMISSIONS
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
