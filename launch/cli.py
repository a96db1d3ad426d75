"""The `robustgraph` command: finds the subcommand, and turns the user's mistakes into short messages."""

import gc
import importlib
import importlib.util
import io
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from absl import flags

from launch.flag_names import as_flags
from robustgraph.errors import InputError, unknown_name
from robustgraph.plugins import load_plugin

COMMANDS = {
    "audit": "attack a graph, train defences on it, certify them, and write a report",
    "train": "train one method, and save the model and its predictions",
    "predict": "classify a graph's nodes with a saved model",
    "attack": "run one attack, and save its flips",
    "certify": "certify a smoothed model's predictions against edited edges",
    "expose": "find the fewest edits that change each of a saved model's predictions",
    "tune": "search a method's hyperparameters on validation data",
    "reproduce": "rerun a table of the SFR-GNN or the RES paper",
    "list": "show the methods, attacks, data sets and tables",
}
_HELP = {"-h", "--help", "--helpfull", "--helpshort"}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal or pipe has ± and β
    # `python -m` looks in the working directory first, where a user's attacks.py would hide our package.
    if sys.path[0] == os.getcwd() != str(Path(__file__).parents[1]):  # noqa: PTH109
        sys.path.append(sys.path.pop(0))
    # Imports and tracing make millions of objects that live on, which Python would scan again and again.
    gc.set_threshold(100_000, 20, 100)
    # On a CPU this compiles an eighth sooner, and the programs are no slower. It would slow an accelerator's.
    if not any(map(importlib.util.find_spec, ("jax_plugins", "libtpu"))):
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
    status = run(sys.argv[1:] if argv is None else argv, whole_process=True)
    gc.freeze()
    sys.exit(status)


def main_of(command: str) -> NoReturn:
    """Runs `python -m launch.<command>`."""
    main([command, *sys.argv[1:]])


def run(argv: Sequence[str], whole_process: bool = False) -> int:
    """Runs a command line, and returns its exit status. With the `whole_process`, it may use threads."""
    values = flags.FlagValues()
    try:
        return _dispatch(argv, values, whole_process)
    except (InputError, flags.Error, OSError) as error:
        print(f"robustgraph: {as_flags(str(error), values)}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        print("robustgraph: out of memory. Use a smaller graph, model or block of pairs.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "robustgraph: interrupted. audit, attack, tune and reproduce resume when you repeat them.",
            file=sys.stderr,
        )
        return 130


def _dispatch(argv: Sequence[str], values: flags.FlagValues, whole_process: bool) -> int:
    if not argv or argv[0] in (*_HELP, "help"):
        listed = "\n".join(f"  {name:11}{summary}" for name, summary in COMMANDS.items())
        print(
            f"Usage: robustgraph COMMAND [--flag=value ...]\n\n{listed}\n\n"
            "robustgraph COMMAND --help lists its flags."
        )
        return 0
    name, *arguments = argv
    if name not in COMMANDS:
        raise unknown_name("command", name, COMMANDS)
    command = importlib.import_module(f"launch.{name}")
    command.define_flags(values)
    flags.DEFINE_multi_string(
        "plugin", [], "A Python file that registers your own methods, attacks or metrics. May repeat.", values
    )
    if _HELP.intersection(arguments):
        print(_help(name, command.__doc__ or "", values))
        return 0
    try:
        arguments = values.read_flags_from_files(arguments)
    except UnicodeError:
        raise InputError("The --flagfile is not text. Write one flag a line.") from None
    _, *extra = values([name, *arguments])
    if extra:
        raise InputError(
            f"Unexpected argument {extra[0]!r}. Write flags as --name=value, and lists with commas."
        )
    if name != "list":
        from robustgraph.auditing import rehearsal

        rehearsal.ALLOWED.set(whole_process)
        _cache_compilations()
        if (place := (values.coordinator, values.hosts, values.host)) != (None, None, None):
            from launch import hosts

            hosts.join(*place)
    for plugin in values.plugin:
        load_plugin(os.path.expanduser(plugin))  # noqa: PTH111
    typed = [part for part in arguments if part.lstrip("-").partition("=")[0] != "overwrite"]
    results = command.run(values, shlex.join(["robustgraph", name, *typed]))
    if results is not None and results.folder is not None:  # of several hosts, only the first has one
        from robustgraph.report import as_text

        print(as_flags(as_text(results.content, shutil.get_terminal_size((160, 24)).columns), values))
        report = results.folder / "report.html"
        print(f"\nWrote {results.folder}" + (f". Open {report}" if name == "audit" else ""))
    if results is None or not results.exit_status:
        return 0
    print(f"robustgraph: {as_flags(results.failure, values)}", file=sys.stderr)
    return results.exit_status


def _help(name: str, summary: str, values: flags.FlagValues) -> str:
    lines = [f"Usage: robustgraph {name} [--flag=value ...]", "", summary.strip(), ""]
    for flag in (values[flag_name] for flag_name in values):
        default = (
            f" (default: {flag.default_unparsed})" if flag.default_unparsed not in (None, False, []) else ""
        )
        lines.append(flags.text_wrap(flag.help + default, 110, " " * 24, f"  --{flag.name:20}"))
    return "\n".join([*lines, f"  --{'flagfile':20}Read more flags from this file, one a line."])


def _cache_compilations() -> None:
    """Turns on JAX's persistent cache, since compiling a small fit takes longer than running it."""
    import jax

    from robustgraph.data.download import cache_folder

    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or str(cache_folder() / "compiled")
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
