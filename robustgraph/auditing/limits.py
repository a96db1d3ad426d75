"""Refuses work that cannot fit in memory, and says how long the rest will take, before it starts."""

import math
from collections.abc import Sequence

import jax
import numpy as np

from robustgraph import devices, hyperparameters, registry
from robustgraph.auditing.named import Named
from robustgraph.auditing.subjects import Subject
from robustgraph.data.dataset import Dataset
from robustgraph.errors import InputError
from robustgraph.memory import GIB, available_memory
from robustgraph.models.gcn import GCN
from robustgraph.models.method import Method
from robustgraph.settings import is_built_in
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Attack
from robustgraph.threats.threat import Threat

_BYTES_AN_EDGE = 120
_COPIED_UP_TO = 2**21
"""A method keeps further copies of a graph for speed, which count for little beside more edges than this."""
_MUCH_FASTER = 5


def _size(count: float) -> str:
    return f"{count / GIB:,.1f} GiB" if count >= GIB else f"{count / 2**20:,.2f} MiB"


def _largest_setting(method: Subject, names: tuple[str, ...], least: int) -> int:
    settings = hyperparameters.flattened(hyperparameters.as_dict(method))
    found = (value for path, value in settings.items() if path.split(".")[-1] in names)
    return max([least, *(value for value in found if isinstance(value, int))])


def _width(method: Subject, dataset: Dataset) -> int:
    return _largest_setting(method, ("hidden", "width"), max(16, dataset.num_classes))


def _graph_memory(method: Subject, dataset: Dataset) -> int:
    """Estimates the indexed graph, with its features as the method reads them."""
    settings, whole = hyperparameters.as_dict(method), 4 * dataset.num_nodes * dataset.features.shape[1]
    # `size` counts only the stored entries of a sparse matrix. A user's model gets dense features.
    sparse = (is_built_in(method) or settings.get("sparse_features")) and dataset.task == "nodes"
    if dataset.task == "graphs":
        whole *= 2  # batches hold copies of their graphs' features
    edges = dataset.num_edges + min(dataset.num_edges, _COPIED_UP_TO)
    return _BYTES_AN_EDGE * edges + (min(24 * dataset.features.size, whole) if sparse else whole)


def method_memory(method: Subject, dataset: Dataset) -> int:
    """Estimates a fit's bytes: about 16 activations a node, 8 copies of the weights, the indexed graph."""
    network = 4 * _width(method, dataset) * (16 * dataset.num_nodes + 8 * dataset.features.shape[1])
    return network + _graph_memory(method, dataset) + method.memory(dataset.sizes)


def prediction_memory(method: Subject, dataset: Dataset) -> int:
    """Estimates the bytes of predicting: 8 activations a node, the weights, the indexed graph.

    A method that votes holds activations and counts for each thread, and the counts on the host.
    """
    width, threads = _width(method, dataset), devices.threads() if method.traits.random else 1
    network = 4 * width * (8 * dataset.num_nodes * threads + dataset.features.shape[1])
    votes = 24 * (threads + 1) * dataset.num_items * dataset.num_classes if method.traits.random else 0
    return network + votes + _graph_memory(method, dataset) + method.memory(dataset.sizes)


def attack_memory(attack: Attack, dataset: Dataset, victim: Subject | None = None) -> int:
    """Estimates an attack's bytes. One that aims at `victim` also holds a gradient through it."""
    nodes = dataset.num_nodes
    if dataset.graph_index is not None:
        # One graph of this size has as many pairs as the test graphs have.
        nodes = math.ceil(np.linalg.norm(np.bincount(dataset.graph_index)[dataset.split.test]))
    own = attack.memory(dataset.sizes._replace(nodes=nodes))
    if victim is None or not attack.victim_loss:
        return own
    if attack.modes[0] != "poisoning":
        return own + method_memory(victim, dataset)
    # A meta-gradient holds a training step, its derivative, and 2 √epochs checkpoints of the optimiser.
    weights = 4 * _width(victim, dataset) * dataset.features.shape[1]
    checkpoints = math.ceil(2 * math.sqrt(_largest_setting(victim, ("epochs",), 200)))
    return own + 2 * method_memory(victim, dataset) + 4 * weights * checkpoints


def fits(attack: Attack, dataset: Dataset, victim: Subject | None = None) -> bool:
    return attack_memory(attack, dataset, victim) <= available_memory()


def _spared_by_sharding(dataset: Dataset) -> float:
    return _BYTES_AN_EDGE * dataset.num_edges * (1 - 1 / jax.device_count())


def shards(dataset: Dataset, method: Method) -> bool:
    """Whether a fit is too large for one device, but fits when all of them share the edges."""
    spared = _spared_by_sharding(dataset)
    excess = method_memory(method, dataset) - available_memory()
    return 0 < excess <= spared and dataset.task == "nodes" and is_built_in(method)


def check_memory(dataset: Dataset, work: Sequence[Named[Subject | Attack]], flips: int = 0) -> None:
    """Raises with the estimate, and with the methods or attacks that would fit. `flips` may add edges.

    The methods in `work` are the victims of its attacks.
    """
    available, inserted = available_memory(), _BYTES_AN_EDGE * min(flips, dataset.num_nodes**2 // 2)
    victims = [part.value for part in work if isinstance(part.value, Subject)] or [None]

    def needs(part: Subject | Attack) -> int:
        if isinstance(part, Attack):
            return max(attack_memory(part, dataset, victim) for victim in victims)
        return method_memory(part, dataset) + inserted

    for name, part in ((part.name, part.value) for part in work):
        if needs(part) > available:
            entries = (
                registry.entries("attack") if isinstance(part, Attack) else registry.entries(dataset.task)
            )
            others = {other: entry.build() for other, entry in entries.items()}
            fitting = [
                other
                for other, built in others.items()
                if needs(built) <= available
                and dataset.task in getattr(built, "tasks", [dataset.task])
                and getattr(built, "edits", None) == getattr(part, "edits", None)
            ]
            advice = (
                f"With their defaults these would fit: {', '.join(fitting)}."
                if fitting
                else "Use a smaller graph or budget."
            )
            raise _too_large(name, needs(part), dataset, advice)


def check_saved(dataset: Dataset, name: str, method: Subject) -> None:
    """Raises if a trained model cannot predict on the graph, or be certified on it if it is smoothed."""
    needs, available = prediction_memory(method, dataset), available_memory()
    if shards(dataset, GCN()):
        needs -= _spared_by_sharding(dataset)
    if needs > available:
        raise _too_large(name, needs, dataset, "Use a smaller graph, or a machine with more memory.")


def _too_large(name: str, needs: float, dataset: Dataset, advice: str) -> InputError:
    return InputError(
        f"{name} needs about {_size(needs)} on {dataset.num_nodes:,} nodes and "
        f"{dataset.num_edges:,} edges, but there are {_size(available_memory())}. {advice}"
    )


def fit_seconds(method: Subject, sizes: Sizes) -> float:
    """Roughly estimates one fit on two CPU cores, without compiling."""
    return method.seconds(sizes) if method.traits.retrains else 0.0


def attack_seconds(
    attack: Attack, sizes: Sizes, budget: int, victim: Subject | None = None, targets: int = 1
) -> float:
    """Roughly estimates one call of an attack on two CPU cores. A targeted one runs for each of `targets`."""
    seconds = attack.seconds(sizes, budget) * targets if budget else 0.0
    if victim is None or not attack.victim_loss:
        return seconds
    if not attack.reaches(victim.traits.uses_edges):
        return 0.0
    dearer = max(victim.seconds(sizes) / GCN().seconds(sizes), 1)
    # Evasion only runs the victim, while a dear fit owes much of its cost to its loss and its epochs.
    passes = dearer if attack.modes[0] == "poisoning" else math.sqrt(dearer)
    passes *= getattr(victim, "relaxed_samples", 1)
    # A search makes fewer queries of a dearer victim.
    adapts = attack.modes[0] == "evasion" and not attack.needs_gradient
    return seconds * (min(passes, 2) if adapts else passes)


def faster_methods(method: Subject, dataset: Dataset) -> list[str]:
    """Names the methods that fit in memory and train many times faster, the fastest first."""
    most, available = fit_seconds(method, dataset.sizes) / _MUCH_FASTER, available_memory()
    built = {name: entry.build() for name, entry in registry.entries(dataset.task).items()}
    times = {
        name: fit_seconds(other, dataset.sizes)
        for name, other in built.items()
        if other.traits.uses_edges and method_memory(other, dataset) <= available
    }
    return [name for name in sorted(times, key=times.__getitem__) if times[name] <= most]


def faster_attacks(attack: Attack, threat: Threat, dataset: Dataset) -> list[str]:
    """Names the attacks that suit `threat`, fit in memory and are many times faster at its budget.

    Those that aim at the victim come first, and then the slowest, as they tend to be the strongest.
    """
    most, found = attack.seconds(dataset.sizes, threat.budget) / _MUCH_FASTER, []
    for name, entry in registry.entries("attack").items():
        other = entry.build()
        try:
            other.check(threat, dataset.task)
        except InputError:
            continue
        if other.edits != attack.edits or other.edge_refusal(dataset.directed, dataset.weighted):
            continue
        if (seconds := other.seconds(dataset.sizes, threat.budget)) <= most and fits(other, dataset):
            found.append((not other.victim_loss, -seconds, name))
    return [name for *_, name in sorted(found)]
