"""Atomic writes: a killed run leaves the old file or the new one, never a part of either."""

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

from robustgraph.errors import InputError

PathLike = str | os.PathLike[str]


class WriteError(OSError, InputError):
    """A file could not be written. `filename` is the one that was asked for, never the temporary one."""

    def __str__(self) -> str:
        return f"Cannot write {self.filename}: {self.strerror}."


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path beside `path`, and moves it into place if the block succeeds.

    A file that is replaced keeps its permissions, and until then its successor is open to the owner alone.
    """
    path = Path(path)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    with _naming(path, temporary):
        path.parent.mkdir(parents=True, exist_ok=True)
        old = path.stat() if path.exists() else None
        temporary.touch(0o666 if old is None else 0o600, exist_ok=False)
        try:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if old is not None:
                _inherit(temporary, old)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def _naming(path: Path, temporary: Path) -> Iterator[None]:
    """Lets through what is no fault of this write, such as an HTTP error or an input that is missing."""
    try:
        yield
    except OSError as error:
        ours = error.filename is None or Path(str(error.filename)) in (temporary, path, *path.parents)
        if error.errno is None or not ours:
            raise
        raise WriteError(error.errno, error.strerror, str(path)) from error


def _inherit(path: Path, old: os.stat_result) -> None:
    mode, new = stat.S_IMODE(old.st_mode), path.stat()
    if new.st_gid != old.st_gid:
        try:
            os.chown(path, -1, old.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # The old group's rights must not pass to another group.
    if mode != stat.S_IMODE(new.st_mode):  # Some mounts have one mode for all files, and refuse any chmod.
        path.chmod(mode)
