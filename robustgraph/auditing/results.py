"""What a job returns, and the `results.json` that holds it."""

import dataclasses
import json
import platform
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robustgraph import report
from robustgraph.auditing import gate, migration
from robustgraph.errors import InputError, counted
from robustgraph.files import PathLike
from robustgraph.notes import Note, from_json

if TYPE_CHECKING:
    import numpy as np

    from robustgraph.certifier import Proof
    from robustgraph.data.dataset import Dataset
    from robustgraph.data.storage import SavedModel
    from robustgraph.threats.perturbation import Perturbation

FORMAT_VERSION = 2


def versions() -> dict[str, str]:
    packages = ("robustgraph", "jax", "jaxlib", "optax", "numpy")
    return {name: metadata.version(name) for name in packages} | {"python": platform.python_version()}


def describe_dataset(dataset: "Dataset") -> dict[str, Any]:
    from robustgraph.data.identity import data_digest  # it loads JAX, which stored results do not need

    carried = dataset.edge_features
    inserted = carried and carried.describe_inserted()
    return {
        "name": dataset.name,
        "task": dataset.task,
        "graphs": 1 if dataset.graph_index is None else dataset.num_items,
        "nodes": dataset.num_nodes,
        "edges": dataset.num_edges,
        "features": dataset.features.shape[1] if dataset.has_features else 0,
        **({} if dataset.has_features or dataset.task != "nodes" else {"featureless": dataset.featureless}),
        "classes": dataset.num_classes,
        "directed": dataset.directed,
        "weighted": dataset.weighted,
        "inserted_weight": dataset.inserted_weight,
        **({} if carried is None else {"edge_features": len(carried.columns), "inserted_edge": inserted}),
        "fingerprint": data_digest(dataset),
        "own_ids": dataset.node_ids is not None,
    } | {name: len(part) for name, part in dataset.split._asdict().items()}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The outcome of one job. It prints as a table, and shows as a page in a notebook.

    Attributes:
      content: everything in `results.json`.
      folder: where the files were written, if anywhere.
      model: from `train`.
      predictions: each node's or graph's class name, from `train`, `predict`, `certify` and `expose`.
      embeddings: one row a node or graph, from `train` and `predict` if asked for.
      probabilities: one column a class, from `train` and `predict` if asked for.
      perturbation: from `attack` and `expose`.
      certificates: from `certify` and `expose`, the rule's `Proof`, such as a `res_jax.Certificates`.
    """

    content: dict[str, Any]
    folder: Path | None = None
    model: "SavedModel | None" = None
    predictions: "np.ndarray | None" = None
    perturbation: "Perturbation | None" = None
    certificates: "Proof | None" = None
    embeddings: "np.ndarray | None" = None
    probabilities: "np.ndarray | None" = None

    @property
    def rows(self) -> list[dict[str, Any]]:
        return self.content["rows"]

    @property
    def notes(self) -> list[Note]:
        return from_json(self.content)

    @property
    def exit_status(self) -> int:
        """1 if a cell crashed, 2 if none could be run or the gate was refused, 3 if it was missed, else 0."""
        return self._outcome()[0]

    @property
    def failure(self) -> str | None:
        """Why `exit_status` is not 0, in one line."""
        return self._outcome()[1]

    def _outcome(self) -> tuple[int, str | None]:
        missing = [row for row in self.rows if row.get("status", "done") != "done"]
        if crashed := [row for row in missing if row["status"] == "failed"]:
            status, what, row = 1, f"{len(crashed):,} of {counted(len(self.rows), 'cell')} failed", crashed[0]
        elif missing and len(missing) == len(self.rows):
            status, what, row = 2, "No cell could be run", missing[0]
        else:
            return gate.outcome(self.content.get("gate", []))
        first = f"The first is {row['method']} on {row['dataset']}: {row['reason']}"
        return status, " ".join(f"{what}. {first}".split())

    def assert_meets(
        self, *require: str, baseline: "Results | PathLike | None" = None, tolerance: float | None = None
    ) -> None:
        """Asserts that an audit passes its own gate, and these requirements and this baseline too.

        Raises:
          AssertionError: with the reason, on a miss.
          InputError: if there is nothing to check, a requirement names no row, or the baseline does not fit.
        """
        __tracebackhide__ = True  # pytest then points at the caller
        if self.content["command"] != "audit":
            raise InputError(
                f"Only an audit has a gate, and these are the results of {self.content['command']}."
            )
        added = gate.Gate.of(require, content_of(baseline), tolerance).checks(self.content)
        if not (checks := [*self.content.get("gate", []), *added]):
            raise InputError("There is nothing to check. Give a requirement or a `baseline`.")
        status, reason = gate.outcome(checks)
        if status:
            raise (AssertionError if status == gate.MISSED else InputError)(reason)

    def __repr__(self) -> str:
        return report.as_text(self.content)

    def _repr_html_(self) -> str:
        return report.for_notebook(self.content)


def results_file(path: PathLike) -> Path:
    return Path(path) / "results.json" if Path(path).is_dir() else Path(path)


def content_of(results: "Results | PathLike | None") -> dict[str, Any] | None:
    if results is None:
        return None
    return (results if isinstance(results, Results) else load_results(results)).content


def load_results(path: PathLike) -> Results:
    """Opens a `results.json`, or the one in a folder."""
    file = results_file(path)
    try:
        content = json.loads(file.read_bytes())
        version, _ = int(content["format_version"]), content["rows"]
        content = migration.from_version_1(content) if version == 1 else content
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is missing, damaged or not a file of results.") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {version}, which is newer than this robustgraph. Upgrade."
        )
    return Results(content, file.parent)
