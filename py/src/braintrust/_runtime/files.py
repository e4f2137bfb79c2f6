"""Files that only their owner may read."""

import contextlib
import os
from builtins import open  # noqa: UP029 - the builtin is gone by the time the last finalizers log


def make_private_folder(path: str) -> None:
    """Like `os.makedirs`, which would give the parents it makes the default mode."""
    if not os.path.isdir(path):
        parent = os.path.dirname(path)
        if parent and parent != path:
            make_private_folder(parent)
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)


def private_opener(path: str, flags: int) -> int:
    """An `opener` for `open()`."""
    return os.open(path, flags, 0o600)


def write_private(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file atomically, making its folder if need be."""
    path = os.fspath(path)
    make_private_folder(os.path.dirname(path))
    temporary = f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        with open(temporary, "xb", opener=private_opener) as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        remove_quietly(temporary)
        raise


def remove_quietly(path: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(path)


def entries(folder: str) -> list[str]:
    """The paths in a folder, in name order. A missing folder is empty."""
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except (FileNotFoundError, NotADirectoryError):
        return []
