"""Reads and writes that keep the interpreter's lock.

Those of `os` give it up, and beside a thread that is busy on the CPU it takes 5 ms to get it back, a thousand times
longer than the call. A mapped file would avoid that too, but reports a full disk with SIGBUS.
"""

import errno
import os
import sys
from collections.abc import Callable


def _from_libc() -> "tuple[Callable[..., int], ...] | None":
    if os.name != "posix" or sys.maxsize < 2**32:
        return None
    try:
        import ctypes

        libc = ctypes.PyDLL(None, use_errno=True)
        functions = libc.write, libc.pread, libc.pwrite
    except (ImportError, OSError, AttributeError):
        return None
    for function in functions:
        function.argtypes = (ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int64)
        function.restype = ctypes.c_ssize_t
    # Declared types add a quarter to a write, and the default ones are right for a size below `_LARGE`.
    libc.write.argtypes = None  # type: ignore[assignment]
    return functions


def _failure() -> OSError:
    import ctypes

    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


_libc = _from_libc()
#: From these sizes on, the call takes long enough to let other threads run. A read saves two copies that way.
_LARGE, _LARGE_READ = 2**21, 2**19


def open_raw(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_BINARY", 0), 0o600)


def append(descriptor: int, data: bytes) -> None:
    """One write, so that on a file opened with `O_APPEND` no other thread's comes between."""
    written = _libc[0](descriptor, data, len(data)) if _libc and len(data) < _LARGE else os.write(descriptor, data)
    if written != len(data):
        raise _failure() if written < 0 else OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def read_at(descriptor: int, offset: int, size: int) -> bytes:
    if _libc is None or size >= _LARGE_READ:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)
    import ctypes

    data = bytearray(size + 1)
    count = _libc[1](descriptor, ctypes.byref(ctypes.c_char.from_buffer(data)), size, offset)
    if count < 0:
        raise _failure()
    return bytes(memoryview(data)[:count])


def write_at(descriptor: int, offset: int, data: bytes) -> None:
    if _libc is None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        written = os.write(descriptor, data)
    else:
        written = _libc[2](descriptor, data, len(data), offset)
    if written != len(data):
        raise _failure() if written < 0 else OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
