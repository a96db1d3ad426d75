"""An encoder that reads degree statistics, and can still be trained under the noise of RES."""

import dataclasses
from collections.abc import Callable

import jax
from jaxtyping import PRNGKeyArray

from res_jax.encoder import NO_NOISE, Embeddings, Encoder, Noise, Probed
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.models.degree_features import Parts, WithDegrees
from robustgraph.models.layers import Params
from robustgraph.models.training import History


@dataclasses.dataclass(frozen=True)
class EncoderWithDegrees(WithDegrees, Probed):
    """The statistics are part of the encoder, so the probe is fitted on those of each noisy graph."""

    base: Encoder

    def split(self, params: Params) -> Parts:
        own, scaling = super().split(params["encoder"])
        return Parts(params | {"encoder": own}, scaling)

    def joined(self, parts: Parts) -> Params:
        return parts.own | {"encoder": super().joined(parts._replace(own=parts.own["encoder"]))}

    def pretrain(self, key: PRNGKeyArray, graph: Graph, *, noise: Noise = NO_NOISE) -> tuple[Params, History]:
        """The noise lowers every degree, so those of later graphs are standardised by a noisy one's."""
        own, history = self.base.pretrain(key, self.shown(self.scaling(graph.adjacency), graph), noise=noise)
        noisy = noise.test(jax.random.fold_in(key, 2**30), graph.adjacency)
        return super().joined(Parts(own, self.scaling(noisy))), history

    def of_edges(self, encoder: Params, graph: Graph) -> Callable[[Edges], Embeddings]:
        (own, scaling), prepared = super().split(encoder), self.prepare(None, graph.inputs)
        return lambda edges: self.base.encode(
            own, self.base.project(own, self.inputs(scaling, prepared, edges)), edges
        )
