"""Saves a benchmark's tables as a results.json, which `scripts/results_pages.py keep` stores for a page."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from launch.reproduction import records
from robustgraph.auditing.runner import Destination, Runner
from robustgraph.files import PathLike


def spread(shares: ArrayLike) -> str:
    """Returns their mean in percent, and their standard deviation if there are several."""
    values = 100 * np.asarray(shares, float)
    return f"{values.mean():.1f}" + f" ± {values.std():.1f}" * (values.size > 1)


def save(path: PathLike, tables: Mapping[str, Sequence[Mapping[str, Any]]], keys: int = 1) -> None:
    """Writes the tables, each a title and its lines. Call it again as they grow, and nothing is lost.

    Args:
      tables: each line maps the names of its columns to what the page should print.
      keys: how many of the first columns name a line. Once stored, a line replaces that of an earlier run.
    """
    script = Path(sys.argv[0])
    command_line = shlex.join(["python", f"{script.resolve().parent.name}/{script.name}", *sys.argv[1:]])
    rows = [
        {"table": title, "line": " ".join(map(str, list(line.values())[:keys]))}
        | {"columns": list(line), "texts": [str(value) for value in line.values()]}
        for title, lines in tables.items()
        for line in lines
    ]
    runner = Runner("benchmark", Destination(command_line=command_line), None, {})
    records.write(path, records.of(runner.content(rows)))
