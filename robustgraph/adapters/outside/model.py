"""The victim that runs outside JAX. Its scores always come from a plain call on the edges that are there."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import PRNGKeyArray

from robustgraph.adapters.outside.answers import KINDS, Answers, as_array
from robustgraph.adapters.outside.calls import Caller, Inputs, Meter, Relaxation, users_code
from robustgraph.errors import InputError, unknown_name
from robustgraph.fingerprints import fingerprint
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs import sparse
from robustgraph.graphs.graph import Graph
from robustgraph.notes import Note
from robustgraph.sizes import Sizes
from robustgraph.threats.victim import Abilities, ScoreLoss, Victim, check_gradient, check_mode

_FOR_SCORING, _FOR_A_GRADIENT = 10, 200


def dense_features(features: Any) -> np.ndarray:
    return np.array(features.toarray() if scipy.sparse.issparse(features) else features, np.float32)


@dataclasses.dataclass(eq=False)
class Features:
    """Makes `x` from a graph's features, and keeps the latest, which all edits of its edges share."""

    to_units: Callable[[Any], np.ndarray] = dense_features
    _leaves: tuple[Any, ...] = ()
    _x: Any = None

    @property
    def pull_back(self) -> Callable[[Any, np.ndarray], np.ndarray] | None:
        """Takes the graph's features and a gradient in `x` to one in those, if `to_units` says how."""
        if self.to_units is dense_features:
            return lambda features, slopes: slopes
        return getattr(self.to_units, "pull_back", None)

    def of(self, graph: Graph) -> np.ndarray:
        leaves = tuple(jax.tree.leaves(graph.features))
        if list(map(id, leaves)) != list(map(id, self._leaves)):
            self._leaves, self._x = leaves, self.to_units(sparse.on_host(graph.features))
        return self._x


@dataclasses.dataclass(frozen=True, eq=False)
class OutsideModel(Victim):
    """What `from_torch` and `black_box` return. `examine` fills in the fields from `answers` on.

    Attributes:
      relaxation: the differentiable form that passed its test, if any.
      clean: the graph that it was examined on.
      edge_rows: the row of `edge_attr` for each kind of edge, if it gets any.
      graphs_apart: whether a graph of a collection gets the same answer whichever others it comes with.
      behaviour: a digest of its answers there, under which its attacks are stored.
      ration: the queries that one run of a search may make.
      quick: whether `scores` may come from the relaxation, as only a search's may.
    """

    caller: Caller
    label: str
    retrain: Callable[..., Any] | None = None
    returns: str | None = None
    random: bool = False
    uses_edges: bool = True
    meter: Meter = dataclasses.field(default_factory=Meter)
    features: Features = dataclasses.field(default_factory=Features)
    answers: Answers | None = None
    relaxation: Relaxation | None = None
    stores_graph: bool = False
    clean: Graph | None = None
    edge_rows: np.ndarray | None = None
    graphs_apart: bool = False
    behaviour: str = ""
    notes: tuple[Note, ...] = ()
    ration: int | None = None
    quick: bool = False
    _retrainings: dict[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.returns is not None and self.returns not in KINDS:
            raise unknown_name("`returns`", self.returns, KINDS)
        if self.retrain is not None and not callable(self.retrain):
            raise InputError(f"`retrain` must be a function; got a {type(self.retrain).__name__}.")

    @property
    def name(self) -> str:
        return self.label

    @property
    def abilities(self) -> Abilities:
        return Abilities(
            gradient=self.relaxation is not None,
            refits=self.retrain is not None,
            random=self.random,
            uses_edges=self.uses_edges,
            stores_graph=self.stores_graph,
            most_queries=self.ration,
            graphs_apart=self.graphs_apart,
        )

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def fingerprinted(self) -> Any:
        return self.behaviour or id(self), self.abilities

    def seconds(self, sizes: Sizes) -> float:
        return self.caller.seconds(sizes)

    @property
    def queries(self) -> int:
        return self.meter.count

    def rationed(self, runs: int) -> Self:
        """Each run leaves enough for scoring, and for a gradient attack if there can be one."""
        if self.meter.limit is None:
            return self
        share = (self.meter.limit - self.meter.count) // max(runs, 1)
        return self.replace(ration=max(share - _FOR_SCORING - _FOR_A_GRADIENT * self.abilities.gradient, 0))

    def inputs(self, graph: Graph) -> Inputs:
        pairs, weights = graph.adjacency.present()
        rows = None if self.edge_rows is None else self.edge_rows[graph.adjacency.host_kinds_of(pairs)]
        return Inputs.of(self._x(graph), graph, pairs, weights, rows).sorted()

    def _x(self, graph: Graph) -> np.ndarray:
        """Copies of a collection's graphs take their rows from the original."""
        origin = graph.graph_index and graph.graph_index.origin
        if origin is None or self.clean is None:
            return self.features.of(graph)
        return self.features.of(self.clean)[np.asarray(origin)]

    def output(self, inputs: Inputs, rows: int, key: PRNGKeyArray) -> np.ndarray:
        """Makes one query, and returns the answer as it came."""
        self.meter.tick(self.name)
        with users_code(self.name, inputs):
            if self.quick and self.relaxation is not None:
                found = self.relaxation(
                    inputs, np.ones(inputs.edge_index.shape[1], np.float32), self._seed(key)
                )
            else:
                found = self.caller(inputs, self._seed(key))
        return as_array(self.name, found, rows)

    def logits(self, inputs: Inputs, rows: int, key: PRNGKeyArray) -> np.ndarray:
        answers = self._answers()
        return answers.logits(answers.checked(self.name, self.output(inputs, rows, key)))

    def scores(self, graph: Graph, key: PRNGKeyArray) -> Any:
        return self.logits(self.inputs(graph), graph.num_items, key)

    def prepared(self, graph: Graph) -> Self:
        return self.replace(quick=self.relaxation is not None and self.relaxation.is_quicker)

    def relaxed_scores(self, graph: Graph, key: PRNGKeyArray) -> np.ndarray:
        """Returns the scores from which `gradient` starts."""
        assert self.relaxation is not None
        answers, (inputs, presence, _, _) = self._answers(), self._soft_inputs(graph)
        self.meter.tick(self.name)
        with users_code(self.name, inputs):
            output = self.relaxation(inputs, presence, self._seed(key))
        return answers.logits(answers.checked(self.name, as_array(self.name, output, graph.num_items)))

    def gradient(self, graph: Graph, key: PRNGKeyArray, loss: ScoreLoss) -> tuple[Any, Any]:
        check_gradient(self.name, self.abilities)
        value, in_weights, _ = self._slopes(graph, key, loss, in_x=False)
        return value, in_weights

    def input_gradient(self, graph: Graph, key: PRNGKeyArray, loss: ScoreLoss) -> tuple[Any, Any] | None:
        if self.relaxation is None or self.features.pull_back is None or not self.features.of(graph).size:
            return None
        _, in_weights, (in_x,) = self._slopes(graph, key, loss, in_x=True)
        return self.features.pull_back(sparse.on_host(graph.features), in_x), in_weights

    def _slopes(self, graph: Graph, key: PRNGKeyArray, loss: ScoreLoss, in_x: bool) -> tuple[Any, Any, Any]:
        assert self.relaxation is not None
        answers, (inputs, presence, listed, whole) = self._answers(), self._soft_inputs(graph)
        self.meter.tick(self.name)
        with users_code(self.name, inputs):
            output, pull_back = self.relaxation.with_slopes(inputs, presence, self._seed(key), in_x)
        numbers = jnp.asarray(as_array(self.name, output, graph.num_items), jnp.float32)
        value, in_output = jax.value_and_grad(lambda numbers: loss(answers.logits(numbers, jnp)))(numbers)
        with users_code(self.name, inputs):
            in_arcs, *others = pull_back(np.array(in_output))
        slopes = np.zeros(len(graph.adjacency.pairs), np.float32)
        slopes[listed] = in_arcs.reshape(-1, len(listed)).sum(axis=0) / whole
        return value, slopes, others

    def refit(self, key: PRNGKeyArray, graph: Graph) -> Self:
        check_mode(self.name, self.abilities, "poisoning")
        assert self.retrain is not None
        inputs, seed = self.inputs(graph), _number(key)
        with users_code("retrain", inputs):
            caller = self.caller.retrained(self.retrain, inputs, seed)
        trained = self.replace(caller=caller, relaxation=None, quick=False)
        # One that closes over the clean edges would pass for immune to poison.
        edges, learnt = (
            fingerprint(inputs.edge_index),
            fingerprint(seed, trained.scores(self.clean or graph, key)),
        )
        keeps_scores = self._answers().kind != "classes"
        if keeps_scores and self.uses_edges and self._retrainings.setdefault(learnt, edges) != edges:
            raise InputError(
                f"`retrain` gave the very same {self.name} for two different graphs, so poison cannot "
                "reach it. Train on the edge_index that it is given, or leave `retrain` out."
            )
        return trained

    def _soft_inputs(self, graph: Graph) -> tuple[Inputs, np.ndarray, np.ndarray, np.ndarray]:
        """Lists absent pairs too, and adds each arc's presence and each pair's slot and whole weight."""
        pairs, weights = np.asarray(graph.adjacency.pairs), np.asarray(graph.adjacency.weights)
        listed = np.flatnonzero(pairs[:, 0] != pairs[:, 1])  # padding joins a node to itself
        whole = self._whole_weights(graph, pairs[listed])
        kinds, rows = graph.adjacency.kinds, self.edge_rows
        rows = None if rows is None or kinds is None else rows[np.asarray(kinds.of_edge)[listed]]
        inputs = Inputs.of(self._x(graph), graph, pairs[listed], whole, rows)
        return inputs, np.resize(weights[listed] / whole, inputs.edge_index.shape[1]), listed, whole

    def _whole_weights(self, graph: Graph, pairs: np.ndarray) -> np.ndarray:
        """Returns what each pair weighs when it is fully present."""
        if self.clean is None or not graph.adjacency.weighted:
            return np.ones(len(pairs), np.float32)
        known, weights = self.clean.adjacency.present()
        places = pair_sets.positions(known, pairs, graph.adjacency.directed)
        return np.append(weights, graph.adjacency.inserted_weight)[places].astype(np.float32)

    def _answers(self) -> Answers:
        if self.answers is None:
            raise InputError(
                f"{self.name} has met no graph yet. Pass it to a job as `model`, or to robustgraph.examine."
            )
        return self.answers

    def _seed(self, key: PRNGKeyArray) -> int | None:
        return _number(key) if self.random else None


def _number(key: PRNGKeyArray) -> int:
    return int(jax.random.bits(key))
