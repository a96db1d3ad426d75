"""Tests an outside model on one graph, so that a model which only looks robust never passes for it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from robustgraph.adapters.outside.answers import Answers
from robustgraph.adapters.outside.calls import Inputs, Meter
from robustgraph.adapters.outside.model import Features, OutsideModel, dense_features
from robustgraph.errors import InputError
from robustgraph.fingerprints import fingerprint
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.copies import Copier
from robustgraph.graphs.graph import Graph
from robustgraph.metrics.metric import margin
from robustgraph.notes import Note

_ROUNDING = 1e-3
"""Answers that differ by less than this share of a typical score count as the same."""
_STRAY_ROWS = 0.02
"""Rounding alone can tip a tree's threshold, or a close class, in a few rows."""
_CANDIDATES = 2000


def examine(
    model: OutsideModel,
    graph: Graph,
    class_names: Sequence[str],
    to_units: Callable[[Any], np.ndarray] = dense_features,
    max_queries: int | None = None,
    edge_rows: np.ndarray | None = None,
) -> OutsideModel:
    """Returns the model as a victim on this graph, with a gradient if it has one that real edits bear out.

    The jobs call this themselves. It takes about a dozen queries, and raises if the model only looks robust.

    Args:
      class_names: in the order of the model's columns.
      to_units: makes `x` from the graph's features, as a NumPy or SciPy matrix.
      max_queries: the most calls that the model may get from now on.
      edge_rows: the row of `edge_attr` for each kind of edge. By default they are the graph's own.
    """
    kinds, reads = graph.adjacency.kinds, model.caller.takes("edge_attr")
    if kinds is not None and reads:
        model = model.replace(edge_rows=np.asarray(kinds.features if edge_rows is None else edge_rows))
    else:
        model = model.replace(edge_rows=None)
    model = model.replace(
        meter=Meter(max_queries), features=Features(to_units), clean=graph, relaxation=None, _retrainings={}
    )
    first = model.output(model.inputs(graph), graph.num_items, jax.random.key(0))
    answers = Answers.of(first, tuple(class_names), model.returns)
    model = model.replace(answers=answers)
    exam = _Exam(model, graph, answers.logits(answers.checked(model.name, first)))
    notes = [*model.caller.notes(model.name), *exam.check_noise()]
    if kinds is not None and not reads:
        text = f"{model.name} takes no keyword edge_attr, so the edges' features play no part in it."
        notes.append(Note("edge-features-unread", text))
    edited, fault = exam.after_rewiring()
    if not fault and not model.random and not exam.follows_its_rows():
        fault = exam.stored_edges()
        notes += [_holds_rows(model.name)] * (not fault)
    if fault and model.retrain is None:
        raise InputError(f"{model.name} {fault}")
    model = model.replace(stores_graph=bool(fault), behaviour=fingerprint(exam.clean, edited))
    model = model.replace(graphs_apart=exam.scores_graphs_apart())
    if model.uses_edges and not fault:
        model, told = exam.with_gradient(model)
        notes.append(told)
    return model.replace(notes=tuple(notes))


def _holds_rows(name: str) -> Note:
    return Note.self_check(
        "holds-rows",
        f"{name} answers differently when the nodes are numbered differently, so it holds something for each "
        "node. An embedding does no harm. Anything that was computed from the edges beforehand is out of "
        "every attack's reach, and makes the model look safer than it is: compute it inside the call.",
    )


class _Exam:
    def __init__(self, model: OutsideModel, graph: Graph, clean: np.ndarray) -> None:
        self.model, self.graph, self.clean = model, graph, clean
        self.rng, self.key, self.noise = np.random.default_rng(0), jax.random.key(0), 0.0
        self.pairs, self.weights = graph.adjacency.present()
        index = graph.graph_index
        self.owners = np.zeros(graph.num_nodes, int) if index is None else np.asarray(index.of_node)
        self.absent = self._absent_pairs()
        self.tolerance = _ROUNDING * (float(np.median(np.abs(clean).max(axis=1))) or 1)

    def check_noise(self) -> list[Note]:
        name, gaps = self.model.name, self._gaps(self._on(self.graph), self.clean)
        if self.model.random:
            self.noise = float(gaps.mean())
            text = f"{name} is random. Noise blunts every attack, so a patient attacker may do more harm."
            return [Note.self_check("random-model", text)]
        if gaps.any():
            raise InputError(
                f"{name} gave two different answers on the same graph, and such noise blunts every attack. "
                "Its dropout is probably left on: F.dropout needs training=self.training. If it is meant to "
                "be random, give from_torch or black_box random=True."
            )
        return []

    def after_rewiring(self) -> tuple[np.ndarray, str | None]:
        """Moves half of the edges. Their number stays, since a cache may go by that."""
        count = min(-(-len(self.pairs) // 2), len(self.absent)) or None
        flips = np.concatenate([self.rng.permutation(self.pairs)[:count], self.absent[:count]])
        edited = self._after(flips)
        moved = self._gaps(edited, self.clean).mean() > 1.5 * self.noise
        if moved and not self.model.uses_edges:
            raise InputError(
                f"{self.model.name} has uses_edges=False, but its answers change with the edges."
            )
        if moved or not len(flips) or not self.model.uses_edges:
            return edited, None
        return edited, (
            "gave the same answers after half of the edges were moved, so it would look immune to every "
            "attack. It probably keeps an adjacency of its own: make it use the edge_index that it is given. "
            "If it is meant to ignore the edges, give from_torch or black_box uses_edges=False."
        )

    def follows_its_rows(self) -> bool:
        """Says whether renumbering the nodes only renumbers the answers."""
        inputs = self.model.inputs(self.graph)
        order = np.lexsort((self.rng.random(len(self.owners)), self.owners))
        renumbered = inputs._replace(x=inputs.x[order], edge_index=np.argsort(order)[inputs.edge_index])
        expected = self.clean[order] if inputs.batch is None else self.clean
        return bool(np.mean(self._gaps(self._call(renumbered.sorted()), expected) > 0) <= _STRAY_ROWS)

    def scores_graphs_apart(self) -> bool:
        """Says whether a few graphs get the same answers without the rest, and in one another's places."""
        if self.graph.task != "graphs" or self.model.random:
            return False
        count = -(-self.graph.num_items // 8)
        chosen = self.rng.permutation(self.graph.num_items)[:count]
        try:
            found = self.model.scores(Copier(self.graph).only(chosen), self.key)
        except InputError:  # it was made for this very collection
            return False
        return not self._gaps(found, self.clean[chosen]).any()

    def stored_edges(self) -> str | None:
        """Cuts some nodes off, and looks whether their features still reach their former neighbours."""
        if self.graph.task == "graphs" or not len(self.pairs):
            return None
        cut, near = np.zeros((2, self.graph.num_nodes), bool)
        cut[self.rng.choice(self.pairs[:, 0], max(self.graph.num_nodes // 50, 1))] = True
        lost = self.pairs[cut[self.pairs].any(axis=1)]
        near[lost] = True
        inputs = self.model.inputs(self._flipped(lost))
        changed = np.where(cut[:, None], inputs.x.max(axis=0) + inputs.x.min(axis=0) - inputs.x, inputs.x)
        gaps = self._gaps(self._call(inputs._replace(x=changed)), self._call(inputs))
        # A norm over the whole graph moves every node alike.
        at_neighbours, elsewhere = (gaps[part].sum() / max(part.sum(), 1) for part in (near & ~cut, ~near))
        if at_neighbours <= 2 * elsewhere:
            return None
        return (
            "still passes messages along edges that were removed, so it would look safer than it is. Some "
            "part of it keeps an adjacency of its own: make every layer use the edge_index that it is given."
        )

    def with_gradient(self, model: OutsideModel) -> tuple[OutsideModel, Note]:
        for relaxation in model.caller.relaxations():
            if self._points_right(relaxed := model.replace(relaxation=relaxation)):
                text = f"Real edits bear out the gradient of {model.name}, taken through {relaxation.route}."
                return relaxed, Note("gradient-route", text)
        text = (
            f"{model.name} has no gradient in the edges that real edits bear out. That does not make it "
            "robust: it can be attacked by a search, and by transfer from a surrogate."
        )
        return model, Note("no-gradient", text)

    def _points_right(self, relaxed: OutsideModel) -> bool:
        """An absent arc must count for nothing, and the steepest flips must hurt more than the flattest."""
        inserted, classes = self.graph.adjacency.inserted_weight, self.clean.argmax(axis=1)
        pairs = np.concatenate([self.pairs, self.absent[:_CANDIDATES]])
        whole = np.concatenate([self.weights, np.full(len(pairs) - len(self.pairs), inserted)])
        is_edge, flipped = np.arange(len(pairs)) < len(self.pairs), self.rng.random(len(pairs)) < 0.2

        def listing(present: np.ndarray) -> Graph:
            adjacency = self.graph.adjacency.with_pairs(pairs, (whole * present).astype(np.float32))  # pyright: ignore[reportArgumentType]
            return self.graph.replace(adjacency=adjacency)

        def loss(logits: Any) -> Any:
            return -jnp.mean(margin(jnp.asarray(logits), jnp.asarray(classes)))

        try:
            soft = relaxed.relaxed_scores(listing(is_edge ^ flipped), self.key)
            if not self._gaps(soft, self._after(pairs[flipped])).mean() <= 0:
                return False
            slopes = np.nan_to_num(relaxed.gradient(listing(is_edge), self.key, loss)[1], posinf=0, neginf=0)
        except InputError:  # a model may refuse a form of call that it was never meant for
            return False
        order, few = np.argsort(slopes * np.where(is_edge, -whole, whole)), np.clip(len(pairs) // 50, 1, 10)
        return bool(
            slopes.any() and loss(self._after(pairs[order[-few:]])) > loss(self._after(pairs[order[:few]]))
        )

    def _absent_pairs(self) -> np.ndarray:
        """Draws about as many as there are edges, each within one graph."""
        count, directed = self.graph.num_nodes, self.graph.adjacency.directed
        sizes, starts = np.bincount(self.owners), self.rng.integers(count, size=len(self.pairs) + 16)
        own = self.owners[starts]
        ends = (np.cumsum(sizes) - sizes)[own] + self.rng.integers(sizes[own])
        drawn = pair_sets.canonical(np.stack([starts, ends], axis=1), count, directed)
        return self.rng.permutation(drawn[~pair_sets.contains(self.pairs, drawn, directed)])

    def _gaps(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Returns how far each row differs beyond rounding."""
        return np.maximum(np.abs(first - second) - self.tolerance - _ROUNDING * np.abs(second), 0).max(axis=1)

    def _call(self, inputs: Inputs) -> np.ndarray:
        return self.model.logits(inputs, self.graph.num_items, self.key)

    def _on(self, graph: Graph) -> np.ndarray:
        return self._call(self.model.inputs(graph))

    def _flipped(self, flips: np.ndarray) -> Graph:
        return self.graph.replace(adjacency=self.graph.adjacency.flipped(flips))

    def _after(self, flips: np.ndarray) -> np.ndarray:
        return self._on(self._flipped(flips))
