"""Turns certificates into the curves, columns and file that `certify` and `audit` share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robustgraph.auditing.named import Named
from robustgraph.certifier import Certifier, Edits, Proof, Tradeoff
from robustgraph.data.csv_files import write_csv
from robustgraph.data.dataset import Dataset
from robustgraph.errors import counted
from robustgraph.files import PathLike
from robustgraph.graphs.graph import Labelled
from robustgraph.metrics import certified
from robustgraph.notes import Note
from robustgraph.report import tables

_MOST_RADII = 1000


def _described(edits: Edits) -> str:
    parts = [counted(count, noun) for count, noun in zip(edits, ("edit", "deletion"), strict=True) if count]
    return " and ".join(parts) or "no edits"


def summary(
    certifier: Named[Certifier],
    runs: Sequence[Proof],
    test: Labelled,
    edits: Edits | None = None,
    class_names: Sequence[str] = (),
) -> dict[str, Any]:
    """Returns the certified accuracy at radius 0, 1, ... and the no-edge control, as means over runs.

    Where `test` has another metric, every figure is its `certified_metric`, which "metric" names. With
    `class_names`, "by_class" holds each class's certified recall against edits of any kind.
    """

    def curve(deletions: bool) -> list[float]:
        top = max((run.deletion_radius if deletions else run.insertion_radius).max() for run in runs)
        radii = range(min(top + 2, _MOST_RADII))
        return [mean(Edits(0, radius) if deletions else Edits(radius)) for radius in radii]

    def mean(edits: Edits) -> float:
        return float(np.mean([certified.share(test, counts) for counts in safe(edits)]))

    def safe(edits: Edits) -> list[np.ndarray]:
        return [(run.prediction[nodes] == classes) & run.holds(edits)[nodes] for run in runs]

    nodes, classes = np.asarray(test.nodes), np.asarray(test.classes)
    made, insertions = certifier.value.described(runs[0]), curve(deletions=False)
    sizes = np.bincount(classes)
    found = [np.bincount(classes, np.mean(safe(Edits(radius)), axis=0)) for radius in range(len(insertions))]
    controls = [certified.share(test, run.no_edge_prediction[nodes] == classes) for run in runs]
    return made | {
        "rule": made.get("rule", certifier.name),
        "asked": edits and {"edits": _described(edits), "certified": mean(edits)},
        "metric": certified.certified_metric(test).name,
        "insertions": insertions,
        "by_class": {
            name: [float(counts[number] / size) for counts in found]
            for number, (name, size) in enumerate(zip(class_names, sizes, strict=False))
            if size
        },
        "deletions": curve(deletions=True),
        "abstained": float(np.mean([run.insertion_radius[nodes] < 0 for run in runs])),
        "no_edge_accuracy": float(np.mean(controls)),
    }


def columns(summary: dict[str, Any]) -> dict[str, Any]:
    """Returns what a certified method adds to its row."""
    at = {f"certified_at_{radius}": tables.certified_at(summary, radius) for radius in tables.RADII}
    classes = {name: {"insertions": curve} for name, curve in summary["by_class"].items()}
    each = {
        f"certified_at_{radius}_by_class": {
            name: tables.certified_at(own, radius) for name, own in classes.items()
        }
        for radius in tables.RADII
        if classes
    }
    asked = {"certified": summary["asked"]["certified"]} if summary["asked"] else {}
    proved = {name: value for name, value in summary.get("proved", {}).items() if name.startswith("proved_")}
    control = {"no_edge_accuracy": summary["no_edge_accuracy"], "certified_metric": summary["metric"]}
    return at | asked | proved | control | each


def floors(test: Labelled, proved_accuracy: Callable[[Labelled], float]) -> dict[str, float]:
    """Returns a row's `proved_accuracy`, and the same for the certified metric if that is another."""
    column = certified.certified_metric(test).column
    return {
        f"proved_{column}": certified.floor(test, proved_accuracy),
        "proved_accuracy": proved_accuracy(test),
    }


def notes(name: str, summary: dict[str, Any]) -> list[Note]:
    """Says where the certificates are worth no more than a model without edges."""
    beta, control = summary.get("beta"), summary["no_edge_accuracy"]
    kind, what = ("proof-does-not-pay", "proof") if beta is None else ("smoothing-does-not-pay", "smoothing")
    verdict = f"the {what} does not beat ignoring the edges."
    if proved := summary.get("proved"):
        text = f"Against {counted(proved['budget'], 'flip')} in all, {verdict}"
        return [Note(kind, text)] * (control >= proved["accuracy"])
    if asked := summary["asked"]:
        return [Note(kind, f"Against {asked['edits']}, {verdict}")] * (control >= asked["certified"])
    if beta is not None and beta <= 0.5:
        return [
            Note("beta-too-low", f"At β = {beta:g} no insertion can be certified. That takes β above 0.5.")
        ]
    text = (
        f"{name} with no edges at all cannot be moved by edits after training, and is at least as accurate "
        f"as its certificates at radius 1. On this graph {verdict}"
    )
    return [Note(kind, text)] * (control >= tables.certified_at(summary, 1))


def tradeoff_table(tradeoff: Tradeoff, edits: Edits) -> tables.Table:
    return tables.Table(
        f"Estimated certified {tradeoff.metric} (%) against {_described(edits)}, on the validation labels",
        [*(f"β = {beta:g}" for beta in tradeoff.certified), "no edges"],
        [[tables.percent(share) for share in (*tradeoff.certified.values(), tradeoff.no_edges)]],
    )


def tradeoff_note(tradeoff: Tradeoff, edits: Edits) -> Note:
    if tradeoff.pays:
        return Note(
            "beta-chosen",
            f"β = {tradeoff.beta:g} was chosen on the validation labels, where it beats ignoring the edges.",
        )
    return Note.warning(
        "smoothing-does-not-pay",
        f"against {_described(edits)}, no β beats ignoring the edges on the validation labels. "
        f"β = {tradeoff.beta:g} came closest. With `beta=1` the model sees no edge, and withstands any "
        "edit after training.",
    )


def listing(
    certifier: Certifier, class_names: Sequence[str], proof: Proof, edits: Edits | None = None
) -> dict[str, Any]:
    """Returns the columns of `certificates.csv`, but for the ids."""
    asked = {"certified": proof.holds(edits).astype(int)} if edits else {}
    return {"prediction": np.array(class_names, object)[proof.prediction]} | certifier.columns(proof) | asked


def radii(listed: dict[str, Any] | None, class_names: Sequence[str]) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns each item's certified class and radius from a `listing`, if it has radii."""
    if listed is None or "insertion_radius" not in listed:
        return None
    numbers = {name: number for number, name in enumerate(class_names)}
    return np.array([numbers.get(name, -1) for name in listed["prediction"]]), np.array(
        listed["insertion_radius"]
    )


def write(path: PathLike, dataset: Dataset, listing: dict[str, Any]) -> None:
    write_csv(path, {"node": dataset.item_ids} | listing)
