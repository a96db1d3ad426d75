"""The one runner behind every job. It computes each cell once, and writes the job's files and results."""

import abc
import datetime
import functools
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np

from robustgraph.auditing import rehearsal, results
from robustgraph.auditing.executor import Executor
from robustgraph.auditing.named import Named
from robustgraph.auditing.store import Store, file_name
from robustgraph.data.csv_files import write_csv
from robustgraph.data.dataset import Dataset
from robustgraph.files import PathLike, replacing, write_text
from robustgraph.fingerprints import OUR_PACKAGES, fingerprint, package_source
from robustgraph.notes import Note, to_json
from robustgraph.settings import is_built_in

T = TypeVar("T")
Content = dict[str, Any]


class Cell(abc.ABC, Generic[T]):
    """A piece of work, as a frozen dataclass of all its inputs. Equal cells are computed once."""

    @property
    def lasts(self) -> bool:
        """Whether a later run may take its outcome from the folder."""
        return True

    @abc.abstractmethod
    def compute(self) -> dict[str, Any]:
        """Does the work, and returns the outcome in values that JSON holds, or in arrays."""

    @abc.abstractmethod
    def read(self, stored: dict[str, Any]) -> T:
        """Turns what `compute` returned, now or in an earlier run, into the cell's record."""


class Destination(NamedTuple):
    """Where a job's files go.

    Attributes:
      folder: the output folder. Without it or a `parent`, nothing is written and nothing resumes.
      parent: where to make a folder that is named after the run, if there is no `folder`.
      inputs: files that the job reads, and so must neither replace nor delete.
      command_line: what started the job, for the results.
    """

    folder: PathLike | None = None
    overwrite: bool = False
    parent: PathLike | None = None
    inputs: tuple[PathLike, ...] = ()
    command_line: str | None = None

    @classmethod
    def of(cls, out: "Out", overwrite: bool, *read: Any) -> "Destination":
        """Builds it from a job's arguments. Those of `read` that are paths count as inputs."""
        given = out if isinstance(out, Destination) else cls(out)
        paths = tuple(path for path in read if isinstance(path, str | Path))
        return given._replace(overwrite=overwrite or given.overwrite, inputs=given.inputs + paths)


Out = PathLike | Destination | None


def code_digest() -> str:
    """Changes with any line of our code, and with the versions of the libraries that compute the figures."""
    return fingerprint([package_source(name) for name in OUR_PACKAGES], results.versions())


def _plain(value: Any) -> Any:
    """Returns `value` as it would come back from a JSON file, so that fresh and stored cells are alike."""
    return json.loads(json.dumps(value, default=lambda part: np.asarray(part).tolist()))


class Runner:
    """One run of a job."""

    def __init__(
        self,
        command: str,
        destination: Destination,
        dataset: Dataset | None,
        settings: Mapping[str, Any],
        files: Sequence[str] = (),
        parts: Sequence[Named] = (),
    ) -> None:
        """Claims the folder.

        Args:
          dataset: None for a job over several data sets, whose `settings` name a "table" instead.
          settings: all that tells this run from another, beside the graph and the code.
          files: the names that the job is sure to write beside its results.
          parts: the methods and attacks. Where the user's code in them changes, it is still the same run.
        """
        if dataset and dataset.metric:
            settings = {**settings, "metric": dataset.metric.name, "positive_index": dataset.metric.positive}
        self.command, self.dataset, self.settings = command, dataset, _plain(dict(settings))
        self._command_line, self._code = destination.command_line, code_digest()
        self._resumed: set[str] = set()
        self._records: dict[str, Any] = {}
        self._locks, self._stop = rehearsal.Locks(), threading.Event()
        # A user's code may not be safe in threads.
        self._rehearses = dataset and rehearsal.pays(dataset) and all(is_built_in(p.value) for p in parts)
        graph = dataset and dataset.content_key
        run = {"command": command, "graph": graph, "version": self._code} | self.settings
        digest, folder = fingerprint(json.dumps(run, sort_keys=True)), destination.folder
        if not folder and destination.parent is not None:
            subject = file_name(dataset.name if dataset else settings["table"])
            folder = Path(destination.parent, f"{command}-{subject}-{digest[:6]}")

        def open_store() -> Store | None:
            if folder is None:
                return None
            return Store(
                folder,
                run,
                ["results.json", "results.csv", *files],
                own_code=fingerprint([part.digest for part in parts]),
                inputs=destination.inputs,
                overwrite=destination.overwrite,
            )

        self._executor = Executor(digest, open_store)

    def has(self, cell: Cell) -> bool:
        """Says whether `run` would only look the cell up."""
        key = fingerprint(self._code, cell)
        return key in self._records or (
            cell.lasts and bool(self._executor.with_store(lambda store: bool(store.load(key))))
        )

    def run(self, cell: Cell[T]) -> T:
        """Returns a cell's record. It is computed unless the same code has met the same inputs before."""
        key = fingerprint(self._code, cell)
        with self._locks[key]:
            if self._stop.is_set():
                raise CancelledError
            if key not in self._records:
                self._records[key] = cell.read(self._outcome(key, cell))
        return self._records[key]

    def _outcome(self, key: str, cell: Cell) -> dict[str, Any]:
        stored = self._executor.with_store(lambda store: store.load(key)) if cell.lasts else None
        if stored is not None:
            self._resumed.add(key)
            return stored
        found = self._executor.agreed(_plain(cell.compute()))
        if cell.lasts:
            self._executor.with_store(lambda store: store.save(key, found))
        return found

    @property
    def resumed(self) -> int:
        """How many cells were taken from the folder."""
        return len(self._resumed)

    def rehearse(self, name: str, steps: Sequence[Callable[[], object]], costs: Sequence[float]) -> None:
        """Runs steps side by side, where that pays, for the sake of their cells: see `rehearsal`."""
        if self._rehearses:
            rehearsal.rehearse(name, steps, costs, self._stop)

    def agreed(self, value: T) -> T:
        """Returns one `value` for the whole run, such as a fresh seed, wherever the run is computed."""
        return self._executor.agreed(value)

    def write(self, name: str, writer: Callable[[Path], None]) -> None:
        """Has `writer` write a file into the folder, if there is one."""
        self._executor.with_store(lambda store: store.write(name, writer))

    def content(
        self, rows: list[dict[str, Any]], notes: Sequence[str] = (), sections: Mapping[str, Any] | None = None
    ) -> Content:
        """Returns what `results.json` would hold."""
        resumed = [
            Note("resumed", f"{self.resumed} finished cells were taken from the output folder.")
        ] * bool(self.resumed)
        return {
            "format_version": results.FORMAT_VERSION,
            "command": self.command,
            "command_line": self._command_line,
            "rows": rows,
            **to_json([*(self.dataset.notes if self.dataset else ()), *notes, *resumed]),
            "dataset": self.dataset and results.describe_dataset(self.dataset),
            **(sections or {}),
            "settings": self.settings,
            "date": datetime.date.today().isoformat(),
            "code": self._code,
            "versions": results.versions(),
            "device": f"{jax.default_backend()}: {jax.devices()[0].device_kind}",
        }

    def finish(
        self,
        rows: list[dict[str, Any]],
        notes: Sequence[str] = (),
        sections: Mapping[str, Any] | None = None,
        pages: Callable[[Content], Mapping[str, bytes]] = lambda content: {},
        **objects: Any,
    ) -> results.Results:
        """Writes `results.json`, `results.csv` and the files that `pages` makes from the former.

        `objects` go into the `Results` alone.
        """
        content = self.content(rows, notes, sections)

        def write_all(store: Store) -> None:
            columns = {name: [row.get(name) for row in rows] for row in rows for name in row}
            store.write("results.csv", lambda path: write_csv(path, columns))
            store.write("results.json", lambda path: write_text(path, json.dumps(content, indent=1) + "\n"))
            for name, page in pages(content).items():
                store.write(name, functools.partial(_write_bytes, page))
            store.finish()

        self._executor.with_store(write_all)
        store = self._executor.store
        return results.Results(content, store and store.folder, **objects)


def _write_bytes(content: bytes, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)
