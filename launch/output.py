"""A run's output folder. It resumes the same run, and refuses to mix with any other."""

import hashlib
import json
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from launch import hosts, results
from robustgraph import Dataset, InputError, Perturbation, read_flips, write_flips
from robustgraph.data.csv_files import write_csv
from robustgraph.files import PathLike, write_text


class Invocation(NamedTuple):
    """A job's `out` when a command runs it. Without a folder, one under `results/` is named after the run."""

    folder: str | None
    command_line: str


Out = PathLike | Invocation | None


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def array_digest(arrays: Sequence[Any]) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).tobytes())
    return hasher.hexdigest()[:12]


def dataset_digest(dataset: Dataset) -> str:
    features = dataset.features
    stored = (
        (features.data, features.indices, features.indptr) if scipy.sparse.issparse(features) else [features]
    )
    graphs = [] if dataset.graph_index is None else [array_digest([dataset.graph_index]), *dataset.item_ids]
    ids = None if dataset.node_ids is None else dataset.ids.tolist()
    return digest(
        [
            array_digest([*stored, dataset.pairs, dataset.classes, *dataset.split]),
            ids,
            dataset.class_names,
            *graphs,
        ]
    )


def file_name(text: str) -> str:
    """Makes text safe as a file's name, and keeps different texts apart, even where names ignore case."""
    safe = re.sub(r"[^a-z0-9_.-]", "_", text.lower())[:100]
    return safe if safe == text else f"{safe}-{digest(text)[:6]}"


class Output:
    """Where a job's files go. Without a folder nothing is written, and nothing resumes.

    Of several hosts only the first has the folder, and the others follow what it finds there.
    """

    def __init__(
        self,
        out: Out,
        overwrite: bool,
        command: str,
        dataset: Dataset | None,
        settings: dict[str, Any],
        files: Sequence[str],
    ) -> None:
        """Claims the folder. `files` are glob patterns for what the job writes beside its results.

        A job over several data sets has no `dataset`, and its `settings` name a "table" instead.
        """
        self.command, self.dataset = command, dataset
        self.settings = json.loads(json.dumps(settings, default=lambda value: np.asarray(value).tolist()))
        self.command_line = out.command_line if isinstance(out, Invocation) else None
        self.resumed = 0
        self._cells: dict[str, dict[str, Any]] = {}
        self._flips: dict[str, Perturbation] = {}
        run = {
            "command": command,
            "graph": dataset and dataset_digest(dataset),
            "version": results.versions()["robustgraph"],
        }
        self._run = run = run | self.settings
        if isinstance(out, Invocation):
            subject = file_name(dataset.name if dataset else settings["table"])
            out = out.folder or Path("results", f"{command}-{subject}-{digest(run)[:6]}")
        self.folder = Path(out) if out is not None and hosts.is_first() else None

        def claim() -> None:
            try:
                if self.folder is not None:
                    _claim(self.folder, run, ["results.json", "results.csv", *files], overwrite)
            except OSError as error:
                raise InputError(
                    f"Cannot write to {self.folder}: {error.strerror}. Choose another --out."
                ) from error

        hosts.check_same(digest(run))
        hosts.from_first(claim)

    def write(self, name: str, writer: Callable[[Path], None]) -> None:
        if self.folder is not None:
            writer(self._path(name))

    def _path(self, name: str) -> Path:
        """Checks the claim at every use, since a second run may have started in the folder meanwhile."""
        assert self.folder is not None
        if _read_json(self.folder / "run.json") != self._run:
            raise InputError(f"{self.folder} was removed or taken by another run. Give each its own --out.")
        return self.folder / name

    def _has(self, file: str) -> bool:
        return hosts.from_first(lambda: self.folder is not None and self._path(file).exists())

    def has_cell(self, name: Sequence[Any]) -> bool:
        return self._has(f"cells/{digest(name)}.json")

    def cell(self, name: Sequence[Any], compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Returns a finished cell of this run, or computes and stores it."""
        key = digest(name)
        if key not in self._cells:
            stored = hosts.from_first(lambda: self.folder and _read_json(self._path(f"cells/{key}.json")))
            self._cells[key] = stored or hosts.agreed(compute())
            if stored:
                self.resumed += 1
            else:
                self.write(f"cells/{key}.json", lambda path: write_text(path, json.dumps(self._cells[key])))
        return self._cells[key]

    def flips(self, name: str, dataset: Dataset, compute: Callable[[], Perturbation]) -> Perturbation:
        """Returns a finished attack of this run, or runs and stores it."""
        file = f"flips/{file_name(name)}.csv"
        if name not in self._flips:
            if self._has(file):
                self._flips[name] = hosts.flips_from_first(
                    lambda: read_flips(self._path(file), dataset), dataset
                )
            else:
                made = compute()
                self._flips[name] = hosts.flips_from_first(lambda: made, dataset)
                self.write(file, lambda path: write_flips(path, dataset, self._flips[name]))
        return self._flips[name]

    def finish(
        self,
        rows: list[dict[str, Any]],
        notes: Sequence[str] = (),
        sections: dict[str, Any] | None = None,
        **objects: Any,
    ) -> results.Results:
        """Writes `results.json` and `results.csv`. `objects` go into the `Results` alone."""
        content = {
            "format_version": results.FORMAT_VERSION,
            "command": self.command,
            "command_line": self.command_line,
            "rows": rows,
            "notes": list(dict.fromkeys([*(self.dataset.notes if self.dataset else ()), *notes])),
            "dataset": self.dataset and results.describe_dataset(self.dataset),
            **(sections or {}),
            "settings": self.settings,
            "versions": results.versions(),
            "device": f"{jax.default_backend()}: {jax.devices()[0].device_kind}",
        }
        columns = {name: [row.get(name) for row in rows] for row in rows for name in row}
        self.write("results.csv", lambda path: write_csv(path, columns))
        self.write("results.json", lambda path: write_text(path, json.dumps(content, indent=1) + "\n"))
        return results.Results(content, self.folder, **objects)


def _read_json(path: Path) -> dict[str, Any] | None:
    """Returns None for a file that is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return content if isinstance(content, dict) else None


def _claim(folder: Path, run: dict[str, Any], files: Sequence[str], overwrite: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    earlier = _read_json(folder / "run.json")
    if earlier == run and not overwrite:
        return
    found = [path for pattern in files for path in folder.glob(pattern)]
    # A pattern such as plots/*.png is ours to clear only where the same job has been before.
    been_here = (earlier or {}).get("command") == run["command"] or (folder / "cells").is_dir()
    if not been_here and (foreign := [path for path in found if path.name not in files]):
        raise InputError(f"{foreign[0]} is in the way, and no earlier run wrote it. Choose another --out.")
    if not overwrite and (found or (earlier and earlier.get("command") != run["command"])):
        differing = [name for name in run if earlier and earlier.get(name) != run[name]]
        differing = ["command"] if "command" in differing else differing
        whose = f"a run that differs in {', '.join(differing)}" if differing else "another run"
        raise InputError(f"{folder} holds the results of {whose}. Choose another --out, or pass --overwrite.")
    for path in found:
        path.unlink()
    write_text(folder / "run.json", json.dumps(run, indent=1) + "\n")
