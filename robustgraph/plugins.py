"""Runs a Python file of the user's, for the names that it registers or the objects that it defines."""

import importlib.util
import sys
import traceback
import types
from pathlib import Path

from robustgraph.errors import InputError
from robustgraph.files import PathLike


def load_plugin(path: PathLike) -> types.ModuleType:
    """Runs the file as a module, whatever it is called and even if an earlier version of it was loaded.

    It can import the files beside it. They are looked for last, so they never hide an installed package.
    """
    file = Path(path).resolve()
    if file.suffix != ".py" or not file.is_file():
        raise InputError(f"{path} is not a Python file. Name one that exists and ends in .py.")
    spec = importlib.util.spec_from_file_location(f"robustgraph_plugin_{file.stem.replace('.', '_')}", file)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        # Compiled afresh, since cached bytecode misses an edit that keeps a file's size within one second.
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise InputError(f"{path} failed.\n{users_traceback(error)}") from error
    return module


def users_traceback(error: BaseException) -> str:
    """Returns the traceback of an error in the user's code, without our own frames."""
    summary = traceback.TracebackException.from_exception(error)
    ours = str(Path(__file__).parent)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(ours)]
    return "".join(summary.format(chain=False)).rstrip()
