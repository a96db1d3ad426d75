"""A linen module that takes a `jraph.GraphsTuple`, called as our functions call a model."""

from typing import Any

import jraph
from flax import linen
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.adapters.calling import Inputs, rows
from robustgraph.adapters.flax_modules import FlaxModel, linen_variables
from robustgraph.adapters.wrapped import wrap
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.graphs_tuples import to_graphs_tuple
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params
from robustgraph.models.method import Method
from robustgraph.models.training import State


class JraphModel(FlaxModel):
    """Makes `model(variables, features, edges, key=None)` of a linen module that takes a `GraphsTuple`.

    The module returns one row a node, or a `GraphsTuple` whose `nodes` are those. With a key it is in
    training, and gets `train`, `training` or `deterministic` if it takes one. `like` and `reads_weights` are
    those of `to_graphs_tuple`.
    """

    usage = "__call__(self, graphs)"
    reads_edge_features = False

    def __init__(
        self, module: linen.Module, like: jraph.GraphsTuple | None = None, *, reads_weights: bool = False
    ) -> None:
        if not isinstance(module, linen.Module):
            raise InputError(f"JraphModel takes a linen module; got a {type(module).__name__}.")
        super().__init__(module, (module, like, reads_weights))
        self._like, self.differentiable = like, reads_weights

    def __call__(
        self, variables: Params, features: Matrix, edges: Edges, key: PRNGKeyArray | None = None
    ) -> Float[Array, "nodes width"]:
        variables = linen_variables(variables)
        if key is not None and (state := self.split(variables)[1]):
            raise InputError(
                f"A plain function cannot update the module's {', '.join(state)}. Train it through `method`."
            )
        return self.call(variables, features, edges, key)[0]

    def method(self, params: Params = None, **training_settings: Any) -> Method:
        """Returns the `Method` that audits and certificates take. The arguments are `from_flax`'s."""
        return wrap(self, None if params is None else linen_variables(params), False, True, training_settings)

    def with_fields(self, **changes: Any) -> "JraphModel":
        return JraphModel(self._source.clone(**changes), self._like, reads_weights=self.differentiable)

    def inputs(self, features: Inputs, edges: Edges) -> tuple[Any, ...]:
        return (to_graphs_tuple(Graph(rows(features), edges), self._like, reads_weights=self.differentiable),)

    def call(
        self, variables: Params, features: Inputs, edges: Edges, key: PRNGKeyArray | None
    ) -> tuple[Any, State]:
        output, state = super().call(variables, features, edges, key)
        nodes: Any = output.nodes if isinstance(output, jraph.GraphsTuple) else output
        wanted = edges.num_nodes + (self._like is None)
        if getattr(nodes, "shape", ())[:1] != (wanted,):
            raise InputError(
                f"The module must return one row for each of the {wanted} nodes that it is given."
            )
        return nodes[: edges.num_nodes], state
