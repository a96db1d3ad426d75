"""Where an attack on features gets its slopes: from the victim if it has them, and else from a GCN."""

import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Graph, Labelled, Labels
from robustgraph.graphs.sparse import Sparse
from robustgraph.models.gcn import GCN
from robustgraph.notes import Note
from robustgraph.threats.attack import Knowledge
from robustgraph.threats.method_victim import MethodVictim
from robustgraph.threats.objectives import Objective
from robustgraph.threats.victim import Scores, Victim, jit_unless_on_host

_OTHER_QUERIES = 8
_COPY = GCN(hidden=64, dropout=0.0, weight_decay=1e-5, keep="last")


class Guide(struct.PyTreeNode):
    """An objective, and its targets' typical margin before any edit.

    A saturating loss is flat at a confident node, so margins count in units of that `scale`.
    """

    objective: Objective
    scale: Float[Array, ""]

    @classmethod
    def on(cls, key: PRNGKeyArray, graph: Graph, objective: Objective) -> Self:
        typical = np.median(np.abs(margins(objective, scores(objective, key, graph))))
        return cls(objective, jax.device_put(np.float32(typical if typical > 0 else 1)))

    @property
    def victim(self) -> Victim:
        return self.objective.victim

    def scores(self, key: PRNGKeyArray, graph: Graph) -> Scores:
        return self.victim.relaxed().scores(graph, key)

    def slopes(
        self, key: PRNGKeyArray, build: Callable[..., Graph], at: tuple[Any, ...], temperature: Any
    ) -> Any:
        """Returns the loss's gradient in each argument of `build`. In JAX this works under `jit`."""

        def loss(scores: Scores) -> Float[Array, ""]:
            return self.objective.of_scores(scores / (self.scale * temperature))

        if not self.victim.abilities.on_host:
            return jax.tree.map(finite, jax.grad(lambda at: loss(self.scores(key, build(*at))))(at))
        graph = build(*at)
        in_features, in_weights = self.victim.input_gradient(graph, key, loss) or (None, None)
        if isinstance(graph.features, Sparse):
            in_features = jnp.asarray(in_features)[graph.features.rows, graph.features.columns]
        back = jax.vjp(lambda at: _numbers(build(*at)), at)[1]
        return jax.tree.map(finite, back((in_features, in_weights))[0])

    def harm(self, key: PRNGKeyArray, graph: Graph, temperature: float) -> tuple[float, float]:
        """Returns the harm to the exact victim, and its loss. Logits that are not finite show no harm."""
        error, loss = map(float, _harm(self, key, graph, np.float32(temperature)))
        return (error, loss) if np.isfinite(loss) else (-np.inf, -np.inf)


def _numbers(graph: Graph) -> tuple[Any, Array]:
    features = graph.features
    return features.values if isinstance(features, Sparse) else features, graph.adjacency.weights


@jit_unless_on_host
def _harm(guide: Guide, key: PRNGKeyArray, graph: Graph, temperature: Any) -> tuple[Array, Array]:
    aim, found = guide.objective, jnp.asarray(guide.victim.scores(graph, key))
    error = aim.metric.harm(*aim.goal.restated(found[aim.targets.nodes], aim.targets.classes))
    return error, aim.of_scores(found / (guide.scale * temperature))


_scores = jit_unless_on_host(lambda objective, key, graph: objective.victim.scores(graph, key))


def scores(objective: Objective, key: PRNGKeyArray, graph: Graph) -> np.ndarray:
    return np.asarray(_scores(objective, key, graph))


def margins(objective: Objective, every_score: np.ndarray) -> np.ndarray:
    """Returns how far each target is from the attacker's goal."""
    return np.asarray(objective.goal.margin(every_score[objective.targets.nodes], objective.targets.classes))


def affordable(victim: Victim, wanted: int, least: int) -> int:
    """Lowers a number of rounds, each of which asks the victim once, to what its ration of queries allows."""
    most = victim.abilities.most_queries
    return wanted if not most else min(wanted, max(most - _OTHER_QUERIES, least))


def finite(slopes: Array) -> Array:
    return jnp.where(jnp.isfinite(slopes), slopes, 0)


def with_gcn(objective: Objective, key: PRNGKeyArray, graph: Graph, labels: Labels, gcn: GCN) -> Objective:
    """Returns the objective against a GCN that the attacker trains on `labels`."""
    return objective.replace(victim=MethodVictim(gcn, gcn.fit(key, graph, labels)[0]))


def _has_slopes(key: PRNGKeyArray, graph: Graph, objective: Objective, queries: int | None) -> bool:
    able = objective.victim.abilities
    if not able.on_host:
        return able.gradient
    if queries is None or (able.most_queries or math.inf) < queries + _OTHER_QUERIES:
        return False
    found = objective.victim.input_gradient(graph, key, lambda scores: jnp.sum(scores[:, 0]))
    return found is not None and bool(np.any(found[0]))


def guide_for(
    key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, queries: int | None = None, copy: bool = False
) -> tuple[Guide, list[Note]]:
    """A victim without slopes in its features is copied by a GCN, which learns its answer for every node.

    One on the host is its own guide only for an attack that can ask it `queries` times from there.
    """
    objective, victim, notes = knowledge.objective, knowledge.victim, []
    assert objective is not None
    if copy or not _has_slopes(key, graph, objective, queries):
        answers = Labelled.select(scores(objective, key, graph).argmax(axis=1), np.arange(graph.num_nodes))
        seen = graph if victim.abilities.uses_edges else graph.without_edges()
        objective = with_gcn(
            objective, key, seen, Labels(answers, answers, knowledge.labels.num_classes), _COPY
        )
        if not victim.abilities.uses_edges:
            objective = objective.replace(victim=_Edgeless(**vars(objective.victim)))
        text = (
            "the attack had no gradient in the victim's features, so a GCN that learnt its answers "
            "proposed the edits, and the victim only judged them. A stronger attack may exist."
        )
        notes.append(Note.warning("copied-victim", text))
    return Guide.on(key, graph, objective), notes


class _Edgeless(MethodVictim):
    def scores(self, graph: Graph, key: PRNGKeyArray) -> Scores:
        return super().scores(graph.without_edges(), key)
