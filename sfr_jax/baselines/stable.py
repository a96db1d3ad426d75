"""STABLE: learns embeddings without labels, mends the graph with them, and runs a GCN on both."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.coins import survivors
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.similarity import cosines, feature_sets, jaccard, nearest, passes, search_memory
from robustgraph.graphs.sparse import Matrix, Sparse, row_sums, scaled
from robustgraph.models.gcn import GCN
from robustgraph.models.layers import Params, glorot_layer, prelu, unit_rows
from robustgraph.models.method import Logits, Method, Traits, compiled
from robustgraph.models.optimizers import AdamTrained, adam
from robustgraph.models.training import History, State, train
from robustgraph.settings import option
from robustgraph.sizes import Sizes

Embeddings = Float[Array, "nodes width"]


class StableStages(NamedTuple):
    """What each stage of a fit of `STABLE` saw."""

    encoder: History
    classifier: History


@dataclasses.dataclass(frozen=True)
class STABLE(AdamTrained):
    """Li et al., KDD 2022, with the authors' settings for Cora under a 10% attack.

    1. Edges of low Jaccard similarity are dropped, and two views each restore a random share of them.
    2. A one-layer encoder learns to tell true from shuffled nodes, against the views' summaries.
    3. The given graph loses the edges whose ends' embeddings differ, and each node gains its nearest ones.
    4. A GCN runs on the embeddings, and weighs each entry of that graph by (d_i d_j)^α.

    Steps 1, 3 and 4 run again on whatever graph the model is given. The search of step 3 is quadratic in the
    nodes. Every seed trains its own encoder, where the authors' ten runs share one.
    """

    network: GCN = GCN()
    width: int = option(512, at_least=1)
    encoder_epochs: int = option(10_000, at_least=0)
    encoder_patience: int = option(20, at_least=1)
    encoder_rate: float = option(1e-3, above=0)
    self_weight: float = option(2.0, above=0)
    restored_share: float = option(0.2, at_least=0, at_most=1)
    jaccard_threshold: float = option(0.03, at_least=0, at_most=1)
    cosine_threshold: float = option(0.1, at_least=-1, at_most=1)
    neighbours: int = option(7, at_least=1)
    """k. As in the authors' code, a node that is itself a candidate takes one of its own k places."""
    alpha: float = option(0.3, at_least=-3, at_most=3)
    """At -0.5 the weights are a GCN's. Otherwise each row is scaled to sum to 1."""
    softness: float = option(0.0, at_least=0)
    """Above 0, both thresholds become sigmoids of this width. That is the relaxed form."""

    def seconds(self, sizes: Sizes) -> float:
        return 8 * sizes.coras

    def forward_seconds(self, sizes: Sizes) -> float:
        return 0.09 * sizes.coras

    def memory(self, sizes: Sizes) -> int:
        return search_memory(sizes)

    @property
    def traits(self) -> Traits:
        return Traits(needs_features=True, slow=True)

    def relaxed(self) -> Method:
        return dataclasses.replace(self, softness=self.softness or 0.003)

    def _kept(self, sets: Array, adjacency: Edges) -> Array:
        softness = self.softness if self.jaccard_threshold else 0
        return passes(jaccard(sets, adjacency.pairs), self.jaccard_threshold, softness)

    def _encode(self, encoder: Params, projected: Array, operator: Matrix) -> Embeddings:
        return prelu(encoder["slope"], operator @ projected + encoder["bias"][None])

    def contrastive_loss(
        self, encoder: Params, key: PRNGKeyArray, features: Matrix, pruned: Matrix, views: list[Matrix]
    ) -> Array:
        projected = features @ encoder["weight"]
        summary = sum(jax.nn.sigmoid(self._encode(encoder, projected, view).mean(axis=0)) for view in views)
        direction, bias = encoder["judge"]["weight"] @ summary, len(views) * encoder["judge"]["bias"][0]
        true, shuffled = (
            self._encode(encoder, rows, pruned) @ direction + bias
            for rows in (projected, projected[jax.random.permutation(key, len(projected))])
        )
        return jnp.mean(jax.nn.softplus(-true) + jax.nn.softplus(shuffled)) / 2

    def mended(self, embeddings: Embeddings, adjacency: Edges) -> Sparse:
        """Returns the operator of steps 3 and 4, which is not symmetric."""
        count, own = adjacency.num_nodes, jnp.arange(adjacency.num_nodes, dtype=jnp.int32)
        similarity = cosines(unit_rows(embeddings), adjacency.pairs)
        pruned = adjacency.times(passes(similarity, self.cosine_threshold, self.softness, strictly=True))
        candidates = pruned.degrees() > 1.5
        near = nearest(jax.lax.stop_gradient(embeddings), self.neighbours, among=candidates)
        wanted = jnp.arange(near.nodes.shape[1])[None] < (self.neighbours - candidates)[:, None]
        gained = wanted & jnp.isfinite(near.similarity)

        senders, receivers, weights = pruned.arcs()
        twice = (gained[receivers] & (near.nodes[receivers] == senders[:, None])).any(axis=1)
        added = Sparse.from_table(gained.astype(weights.dtype), near.nodes, count)
        looped = Sparse(
            jnp.concat([weights * ~twice, added.values, jnp.ones(count, weights.dtype)]),
            jnp.concat([receivers, added.rows, own]),
            jnp.concat([senders, added.columns, own]),
            (count, count),
        )
        powers = row_sums(looped) ** self.alpha
        weighted = scaled(looped, powers, powers)
        if self.alpha != -0.5:
            weighted = scaled(weighted, 1 / row_sums(weighted), jnp.ones(count))
        assert isinstance(weighted, Sparse)
        return weighted

    def _embed(self, encoder: Params, prepared: Any, adjacency: Edges) -> Embeddings:
        sets, projected = prepared
        pruned = adjacency.times(self._kept(sets, adjacency))
        return self._encode(encoder, projected, normalize(pruned, self.self_weight))

    def prepare(self, params: Params, features: Matrix) -> Any:
        return feature_sets(features), features @ params["encoder"]["weight"]

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        embeddings, gcn = self._embed(params["encoder"], prepared, adjacency), self.network
        projected = gcn.prepare(params["classifier"], embeddings)
        return gcn.network(params["classifier"], projected, self.mended(embeddings, adjacency), None)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, StableStages]:
        layer_key, judge_key, train_key, gcn_key, *view_keys = jax.random.split(key, 6)
        adjacency = graph.adjacency.indexed()
        kept = self._kept(feature_sets(graph.features), adjacency)
        pruned = normalize(adjacency.times(kept), self.self_weight)
        restored = (survivors(view_key, adjacency, 1 - self.restored_share) for view_key in view_keys)
        views = [
            normalize(adjacency.times(jnp.maximum(kept, back)), self.self_weight + 1) for back in restored
        ]

        def loss(encoder: Params, state: State, key: PRNGKeyArray) -> tuple[Array, State]:
            return self.contrastive_loss(encoder, key, graph.features, pruned, views), state

        start = glorot_layer(layer_key, graph.num_features, self.width)
        start |= {"slope": jnp.float32(0.25), "judge": glorot_layer(judge_key, self.width, self.width)}
        encoder, _, first = train(
            train_key,
            loss,
            start,
            adam(self.encoder_rate, eps_root=self.eps_root),
            self.encoder_epochs,
            patience=self.encoder_patience,
            name="encoder",
        )
        embeddings = self._embed(encoder, self.prepare({"encoder": encoder}, graph.features), adjacency)
        operator, gcn = self.mended(embeddings, adjacency).indexed(), self.network
        classifier, second = gcn.fit_on(
            gcn_key, graph.replace(features=embeddings), labels, operator, gcn.prepare
        )
        return {"encoder": encoder, "classifier": classifier}, StableStages(first, second)
