"""Nettack: the exactly best flip at one node, against a linear surrogate."""

import dataclasses

import jax
import numpy as np
import scipy.sparse
from jaxtyping import Array, Float, PRNGKeyArray

from attacks import degree_test
from attacks.meta_gradient import Weights
from robustgraph.errors import CannotAttackError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph, Labels
from robustgraph.graphs.propagation import normalize
from robustgraph.models.losses import cross_entropy
from robustgraph.models.method import compiled
from robustgraph.models.optimizers import adam
from robustgraph.models.training import State, Validation, train
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Attack, Info, Knowledge
from robustgraph.threats.ledger import Ledger


def logits_after_flips(
    edges: np.ndarray,
    y: Float[np.ndarray, "nodes classes"],
    u: int,
    weights: np.ndarray | None = None,
    inserted: float = 1.0,
) -> np.ndarray:
    """Returns in row v the logits (Â² Y)_u once the pair (u, v) is flipped. Row u holds them as they are.

    With Ã = A + I, its degrees d, p = Y / √d and q = Ã p, the logits are Σ_k Ã_uk q_k / (d_k √d_u). A flip
    changes only d_u and d_v, so all rows together cost one pass over the edges.
    """
    count = len(y)
    weights = np.ones(len(edges)) if weights is None else weights.astype(float)
    half = scipy.sparse.csr_array((weights, tuple(edges.T)), shape=(count, count))
    looped = half + half.T + scipy.sparse.eye_array(count)
    degree = looped @ np.ones((count, 1))
    linked = looped @ (np.arange(count) == u)[:, None].astype(float)
    linked[u] = 0
    change = np.where(linked == 0, inserted, -linked)
    change[u] = 0
    p = y / np.sqrt(degree)
    q = looped @ p

    degree_u, degree_v = degree[u] + change, degree + change
    p_u, p_v = y[u] / np.sqrt(degree_u), y / np.sqrt(degree_v)
    shift_u, shift_v = p_u - p[u], p_v - p
    share = linked / degree
    from_neighbours = (share * q).sum(axis=0) + (share * linked).sum() * shift_u + (looped @ share) * shift_v
    from_u = (q[u] + shift_u + linked * shift_v + change * p_v) / degree_u
    q_v = q + linked * shift_u + shift_v
    from_v = (linked + change) * (q_v + change * p_u) / degree_v - share * q_v
    return (from_neighbours + from_u + from_v) / np.sqrt(degree_u)


@dataclasses.dataclass(frozen=True)
class Nettack(Attack):
    """The direct structure attack of Zügner, Akbarnejad & Günnemann (KDD 2018).

    Each flip joins the target to another node, or parts them, whichever leaves the surrogate's margin lowest.
    It stops when no allowed flip lowers that margin.
    """

    scopes = ("targeted",)
    knows_test_labels = True
    keeps_connected = True
    greedy = True
    direct = True
    takes_goal = True

    hidden: int = option(16, at_least=1)
    epochs: int = option(200, at_least=1)
    degree_test: bool = True
    """Allow only flips that keep the degree distribution plausible."""

    def memory(self, sizes: Sizes) -> int:
        # The logits after every flip take some twenty arrays of float64.
        return 160 * sizes.nodes * sizes.classes + super().memory(sizes)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        return budget * 0.015 * sizes.coras * max(1, min(sizes.classes, 32) / 8)

    @compiled
    def study(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> Float[Array, "nodes classes"]:
        """Trains Â² X W1 W2 without bias, dropout or decay, and returns Y = X W1 W2."""
        init_key, train_key = jax.random.split(key)
        operator = normalize(graph.adjacency.indexed())

        def projected(weights: Weights) -> Array:
            return graph.features @ (weights.first @ weights.second)

        def logits(weights: Weights, nodes: Array) -> Array:
            return (operator @ (operator @ projected(weights)))[nodes]

        def loss(weights: Weights, state: State, _: PRNGKeyArray) -> tuple[Array, State]:
            return cross_entropy(logits(weights, labels.train.nodes), labels.train.classes), state

        start = Weights.draw(init_key, graph.num_features, self.hidden, labels.num_classes)
        validation = Validation(lambda weights, _: logits(weights, labels.val.nodes), labels.val, "loss")
        return projected(train(train_key, loss, start, adam(0.01), self.epochs, validation=validation).params)

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        target, label = int(knowledge.targets.nodes[0]), np.asarray(knowledge.targets.classes)[0]
        y, clean_degrees = np.asarray(knowledge.surrogate, np.float64), ledger.degrees.copy()
        pairs = np.column_stack([np.full(graph.num_nodes, target), np.arange(graph.num_nodes)])
        change = np.where(ledger.is_clean_edge(pairs), -1, 1)
        if not np.isfinite(y).all() or not np.ptp(y, axis=1).any():
            raise CannotAttackError(
                "Nettack cannot attack this graph, since its surrogate learnt nothing from the features. "
                "`attack='prbcd'` aims at the victim itself."
            )
        while ledger.remaining:
            edges = pair_sets.toggled(ledger.clean, ledger.flips)
            logits = logits_after_flips(edges, y, target, ledger.weights_of(edges), ledger.inserted_weight)
            logits, own = map(np.asarray, ledger.threat.goal.restated(logits, label))  # pyright: ignore[reportArgumentType]
            margins = logits[:, own] - np.delete(logits, own, axis=1).max(axis=1)
            allowed = ledger.allows(pairs)
            if not allowed.any():
                break
            if not (harmful := allowed & (margins < margins[target])).any():
                return {"spared": ledger.remaining}
            if self.degree_test:
                degrees = ledger.degrees
                harmful &= degree_test.passes(clean_degrees, degrees, degrees[target], degrees, change)
                if not harmful.any():
                    return {"barred_by_degree_test": ledger.remaining}
            ledger.take(pairs[[np.where(harmful, margins, np.inf).argmin()]])
        return {}
