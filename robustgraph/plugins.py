"""Runs a Python file of the user's, for the names that it registers or the objects that it defines."""

import importlib.util
import site
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from robustgraph.errors import InputError, unknown_name
from robustgraph.files import PathLike

NEEDS_TORCH = "A PyTorch model needs the extra torch. Run: pip install 'robustgraph[torch]'"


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
        raise _failure(path, error) from error
    return module


def load_name(source: str, name: str) -> Any:
    """Returns what a .py file defines, or a module that is installed or lies in the working directory."""
    if source.endswith(".py"):
        module = load_plugin(source)
    else:
        sys.path += {str(Path.cwd())} - set(sys.path)
        try:
            module = importlib.import_module(source)
        except Exception as error:
            raise _failure(f"Importing {source}", error) from error
    if not hasattr(module, name):
        own = (
            key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
        )
        raise unknown_name(f"name in {source}:", name, own)
    return getattr(module, name)


def _failure(what: PathLike, error: Exception) -> InputError:
    lacks_torch = isinstance(error, ModuleNotFoundError) and error.name in ("torch", "torch_geometric")
    return InputError(f"{what} failed.\n{users_traceback(error)}" + f"\n{NEEDS_TORCH}" * lacks_torch)


def users_traceback(error: BaseException) -> str:
    """Returns the traceback of an error in the user's code, without our frames or those of libraries."""
    summary = traceback.TracebackException.from_exception(error)
    ours = str(Path(__file__).parent)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(ours)]
    libraries = (*site.getsitepackages(), site.getusersitepackages())
    summary.stack[:] = [f for f in summary.stack if not f.filename.startswith(libraries)] or summary.stack
    return "".join(summary.format(chain=False)).rstrip()
