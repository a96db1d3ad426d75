"""The one way to tell whether two things are the same: data by its content, and code by what it does."""

import dataclasses
import dis
import functools
import hashlib
import importlib.util
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

OUR_PACKAGES = ("robustgraph", "sfr_jax", "res_jax", "attacks", "launch")
_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes)
_METHODS = (types.FunctionType, property, functools.cached_property, staticmethod, classmethod)


class OpaqueError(TypeError):
    """A value holds something whose content cannot be read, such as an open connection."""


def sha256(*chunks: Any) -> str:
    """Hashes buffers end to end. Stored formats use it directly, since their digests must never change."""
    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.hexdigest()


def file_sha256(path: Path) -> str:
    """Returns the `sha256` of a file, without holding it in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def git_blob_id(path: Path) -> str:
    """Returns the name under which git keeps a file, which is all that some sources publish of it."""
    return hashlib.sha1(b"blob %d\0" % path.stat().st_size + path.read_bytes()).hexdigest()


def salted(salt: bytes, text: bytes, rounds: int, size: int) -> bytes:
    """Returns `size` bytes from which `text` can be found only by guessing, at `rounds` hashes a guess."""
    # The salt is HMAC's key, since keys are padded with zeros: as one, "a" would equal "a\0".
    return hashlib.pbkdf2_hmac("sha256", salt, text, rounds, size)


def fingerprint(*values: Any) -> str:
    """Returns 16 hexadecimal digits that change whenever `values` do, and agree between processes.

    Code from an installed package counts by all the source of that package. Any other code counts by its
    instructions and by every global, default and enclosed value that it names, followed to the end. What
    code reads only when it runs, such as a file or an environment variable, is not seen.

    Raises:
      OpaqueError: if some part cannot be read.
    """
    hasher = hashlib.sha256()
    try:
        for chunk in _chunks(values, {}):
            data = chunk.encode(errors="backslashreplace") if isinstance(chunk, str) else chunk
            hasher.update(len(data).to_bytes(8, "little"))
            hasher.update(data)
    except RecursionError as error:
        raise OpaqueError("The value nests too deeply.") from error
    return hasher.hexdigest()[:16]


@functools.cache
def package_source(name: str) -> str:
    """Returns a digest of all the Python files of a top-level package, without importing it."""
    spec = None if name in sys.stdlib_module_names else importlib.util.find_spec(name)
    if spec is None:
        return name
    roots = spec.submodule_search_locations
    files = (
        [file for root in roots for file in Path(root).rglob("*.py")] if roots else [Path(str(spec.origin))]
    )
    return sha256(*(file.read_bytes() for file in sorted(files)))[:16]


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def _library(module: str | None) -> str | None:
    """Returns the top-level package of a module that is ours or installed, and None for a user's own."""
    top = (module or "").partition(".")[0]
    if top == "__main__" or top not in sys.modules:
        return None
    found = vars(sys.modules[top])
    where = found.get("__file__") or next(iter(found.get("__path__", ())), "")
    installed = where.startswith(_library_folders()) or top in sys.builtin_module_names
    return top if installed or top in OUR_PACKAGES else None


def _chunks(value: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[Any]:
    """Yields the text and buffers that make up `value`. `seen` numbers the code that has been followed."""
    yield type(value).__name__
    if type(value) in _PLAIN:
        yield repr(value)
    elif isinstance(value, np.ndarray | np.generic | jax.Array):
        if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        array = np.asarray(value)
        yield f"{array.dtype}{array.shape}"
        yield (
            repr(array.tolist()) if array.dtype == object else np.ascontiguousarray(array).ravel().view("u1")
        )
    elif isinstance(value, set | frozenset):
        yield from sorted(map(fingerprint, value))
    elif id(value) in seen:
        yield str(seen[id(value)][0])
    else:
        # Equal data must count alike whether or not it is one object, so only code is numbered.
        if callable(value) or isinstance(value, types.ModuleType):
            seen[id(value)] = len(seen), value
        parts = _parts(value)
        yield str(len(parts))
        for part in parts:
            yield from _chunks(part, seen)


def _parts(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value)
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if scipy.sparse.issparse(value):
        matrix = value.tocsr()
        return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable]
    if isinstance(value, types.FunctionType):
        return _function_parts(value)
    if isinstance(value, type | types.ModuleType):
        return _namespace_parts(value)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if hasattr(value, "fingerprinted"):
        return [type(value), value.fingerprinted()]
    if dataclasses.is_dataclass(value):
        return [type(value), {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}]
    if hasattr(type(value), "__get__") and hasattr(value, "__wrapped__"):  # as from jax.jit or staticmethod
        return [value.__wrapped__]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception as error:  # an object may refuse in any way
        raise OpaqueError(f"A {type(value).__name__} cannot be read.") from error
    if isinstance(reduced, str):
        return [reduced, getattr(value, "__module__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _function_parts(function: types.FunctionType) -> list[Any]:
    enclosed = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    if package := _library(function.__globals__.get("__name__")):
        # A library's decorator or transform may enclose the user's function.
        return [package_source(package), function.__module__, function.__code__.co_qualname, enclosed]
    steps, scope = list(_instructions(function.__code__)), function.__globals__
    read = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    named = {name: scope[name] for name in read if name in scope}
    try:
        imported = [importlib.import_module(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
    except (ImportError, ValueError) as error:
        raise OpaqueError(f"{function.__name__} imports a module that cannot be found.") from error
    return [function.__code__, function.__defaults__, function.__kwdefaults__, enclosed, named, imported]


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _instructions(inner)


def _namespace_parts(value: type | types.ModuleType) -> list[Any]:
    is_class = isinstance(value, type)
    package = _library(value.__module__ if is_class else value.__name__)
    if package and not (is_class and "<locals>" in value.__qualname__):
        return [package_source(package), value.__module__ if is_class else "", value.__name__]
    members = {
        name: member
        for name, member in vars(value).items()
        if isinstance(member, _METHODS) or not name.startswith(("__", "_abc_"))
    }
    return [value.__name__, value.__bases__ if is_class else (), members]
