"""What a job returns, and the `results.json` that holds it."""

import dataclasses
import json
import platform
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robustgraph.auditing import migration
from robustgraph.errors import InputError, counted
from robustgraph.files import PathLike
from robustgraph.notes import Note, from_json
from robustgraph.report import tables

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
    return {
        "name": dataset.name,
        "task": dataset.task,
        "graphs": 1 if dataset.graph_index is None else dataset.num_items,
        "nodes": dataset.num_nodes,
        "edges": dataset.num_edges,
        "features": dataset.features.shape[1] if dataset.has_features else 0,
        "classes": dataset.num_classes,
        "directed": dataset.directed,
        "weighted": dataset.weighted,
        "inserted_weight": dataset.inserted_weight,
        "own_ids": dataset.node_ids is not None,
    } | {name: len(part) for name, part in dataset.split._asdict().items()}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The outcome of one job. It prints as a table, and shows as a page in a notebook.

    Attributes:
      content: everything in `results.json`.
      folder: where the files were written, if anywhere.
      model: from `train`.
      predictions: each node's or graph's class name, from `train`, `predict` and `certify`.
      embeddings: one row a node or graph, from `train` and `predict` if asked for.
      probabilities: one column a class, from `train` and `predict` if asked for.
      perturbation: from `attack`.
      certificates: from `certify`, its rule's `Proof`. That of smoothing is a `res_jax.Certificates`.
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
        """1 if a cell crashed, 2 if no cell could be run, and otherwise 0."""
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
            return 0, None
        first = f"The first is {row['method']} on {row['dataset']}: {row['reason']}"
        return status, " ".join(f"{what}. {first}".split())

    def __repr__(self) -> str:
        return tables.as_text(self.content)

    def _repr_html_(self) -> str:
        from robustgraph import report

        return report.for_notebook(self.content)


def load_results(path: PathLike) -> Results:
    """Opens a `results.json`, or the one in a folder."""
    file = Path(path) / "results.json" if Path(path).is_dir() else Path(path)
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
