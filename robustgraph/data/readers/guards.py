"""The limits on input, and the checks that come before any file is parsed."""

import bz2
import contextlib
import gzip
import lzma
import zipfile
from collections.abc import Iterator
from pathlib import Path

from defusedxml import EntitiesForbidden

from robustgraph.errors import InputError

MAX_ROWS = 100_000_000
MAX_CELLS = 400_000_000
MAX_BYTES = 4_000_000_000
# Parsed XML takes many times the size of its file.
MAX_XML_BYTES = 1_000_000_000
# Tables shrink 3 to 60 times; files built to exhaust memory shrink about 1,000 times.
MAX_EXPANSION = 200
_HARMLESS_BYTES = 100_000_000
_COMPRESSIONS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def check_limit(origin: object, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"{origin} is past the limit of {limit:,} {unit}. Use a part of the graph.")


def check_expansion(path: Path, expanded: int, limit: int) -> None:
    """Refuses a file whose unpacked size is past `limit`, or out of all proportion to its size on disk."""
    check_limit(path, expanded, limit, "bytes")
    if expanded > max(_HARMLESS_BYTES, MAX_EXPANSION * path.stat().st_size):
        raise InputError(
            f"{path} expands to more than {MAX_EXPANSION} times its size. If it is genuine, save it "
            "uncompressed."
        )


def check_archive(path: Path, limit: int) -> None:
    """Checks the sizes that a zip archive declares, which `zipfile` never reads beyond."""
    with zipfile.ZipFile(path) as archive:
        check_expansion(path, sum(member.file_size for member in archive.infolist()), limit)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _COMPRESSIONS


def uncompressed_name(path: Path) -> Path:
    return path.with_suffix("") if is_compressed(path) else path


def content(path: Path, limit: int) -> bytearray:
    """Returns the unpacked content of a file, and stops with an error as soon as there is too much."""
    check_limit(path, path.stat().st_size, limit, "bytes")
    found = bytearray()
    with _COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb") as file:
        while block := file.read(1 << 23):
            found += block
            check_expansion(path, len(found), limit)
    return found


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Checks that there is a file to read, and turns a parser's failure into an error that names it."""
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if not path.is_file():
            raise InputError(f"{path} is a {'directory' if path.is_dir() else 'device or pipe'}, not a file.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty.")
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: permission denied.") from error
    except MemoryError as error:
        raise InputError(f"{path} needs more memory than this machine has.") from error
    except Exception as error:  # On damaged input these parsers raise anything from KeyError to zlib.error.
        if isinstance(error.__cause__ or error, EntitiesForbidden):
            raise InputError(
                f"{path} defines XML entities, which can expand without limit. Remove them."
            ) from error
        cause = str(error).strip().partition("\n")[0][:120] or type(error).__name__
        raise InputError(f"{path} is damaged, truncated or not {kind} ({cause}).") from error
