"""GCL-Jaccard: GRACE on the edges whose ends share enough features."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Array

from res_jax.encoder import NO_NOISE, Embeddings, Noise, StepLoss
from res_jax.encoders.grace import Grace
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.similarity import cosines, feature_sets, filter_remarks, jaccard, passes
from robustgraph.graphs.sparse import Matrix, dense
from robustgraph.models.layers import Params, unit_rows
from robustgraph.models.method import Method, Traits
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class GCLJaccard(Grace):
    """Keeps an edge only if its similarity is above `threshold`, in training and on any later graph."""

    similarity: str = option("jaccard", choices=("jaccard", "cosine"))
    threshold: float = option(0.03, at_least=-1, at_most=1)
    softness: float = option(0.0, at_least=0)
    """Above 0, the step at the threshold becomes a sigmoid of this width. That is the relaxed form."""

    @property
    def traits(self) -> Traits:
        # The third hop's features decide which edges count towards the second hop's degrees.
        return super().traits._replace(needs_features=True, hops=3)

    def memory(self, sizes: Sizes) -> int:
        rows = 8 * sizes.nodes * sizes.features * (self.similarity == "cosine")
        return super().memory(sizes) + rows

    def relaxed(self) -> Method:
        return dataclasses.replace(self, softness=self.softness or abs(self.threshold) / 10)

    def signatures(self, features: Matrix) -> Array:
        return feature_sets(features) if self.similarity == "jaccard" else unit_rows(dense(features))

    def filtered(self, signatures: Array, adjacency: Edges) -> Edges:
        similarities = (jaccard if self.similarity == "jaccard" else cosines)(signatures, adjacency.pairs)
        return adjacency.times(passes(similarities, self.threshold, self.softness, strictly=True))

    def remarks(self, features: Any, pairs: np.ndarray) -> list[str]:
        graph = Graph.create(features, pairs)
        kept = self.filtered(self.signatures(graph.features), graph.adjacency)
        return filter_remarks(graph.adjacency.weights, kept.weights)

    def project(self, encoder: Params, features: Matrix) -> Any:
        return self.signatures(features), super().project(encoder, features)

    def encode(self, encoder: Params, projected: Any, adjacency: Edges) -> Embeddings:
        return super().encode(encoder, projected[1], self.filtered(projected[0], adjacency))

    def objective(self, graph: Graph, noise: Noise = NO_NOISE) -> StepLoss:
        kept = self.filtered(self.signatures(graph.features), graph.adjacency)
        return super().objective(graph.replace(adjacency=kept), noise)
