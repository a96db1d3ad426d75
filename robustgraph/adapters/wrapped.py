"""The Method around a user's model, whichever library that model is written in."""

import abc
import dataclasses
from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.core import Tracer
from jaxtyping import PRNGKeyArray

from robustgraph.adapters.calling import Inputs
from robustgraph.errors import InputError, unknown_name
from robustgraph.fingerprints import fingerprint
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.graph_index import Collection
from robustgraph.graphs.sparse import dense
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Traits, check_graph, compiled
from robustgraph.models.optimizers import differentiable
from robustgraph.models.supervised import Focus, Supervised, TrainingPass
from robustgraph.models.training import History, State
from robustgraph.settings import option


class _Static:
    """Holds anything in a field of a Method, which `jit` must hash and compare."""

    def __init__(self, identity: Hashable, label: str) -> None:
        self._identity, self._label = identity, label

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and isinstance(other, _Static) and self._identity == other._identity

    def __repr__(self) -> str:
        return self._label


class Model(_Static, abc.ABC):
    """A user's model. Its variables are its trainable weights together with its state."""

    differentiable = True
    """Whether gradients reach the edge weights."""
    reads_edge_features = True
    """Whether it is given them."""

    def __init__(self, *parts: Any) -> None:
        """Models are equal if their `parts` are. A part that has no hash equals only itself."""
        self._parts = parts  # keeps each id in use
        try:
            hash(parts)
            identity = parts
        except TypeError:
            identity = tuple(map(id, parts))
        super().__init__(identity, getattr(parts[0], "__qualname__", type(parts[0]).__qualname__))

    def fingerprinted(self) -> Any:
        return self._parts

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, features: Inputs, edges: Edges, num_classes: int) -> Params:
        """Draws the variables."""

    @abc.abstractmethod
    def call(
        self, variables: Params, features: Inputs, edges: Edges, key: PRNGKeyArray | None
    ) -> tuple[Any, State]:
        """Returns the output and the next state. `key` is None outside training."""

    @abc.abstractmethod
    def split(self, variables: Params) -> tuple[Params, State]:
        """Separates what the optimiser updates from what the model updates itself."""

    @abc.abstractmethod
    def join(self, weights: Params, state: State) -> Params:
        """Undoes `split`."""


class Pretrained(_Static):
    """A snapshot of trained variables, compared by content. Traced ones have none, and equal no other."""

    def __init__(self, variables: Params) -> None:
        leaves, structure = jax.tree.flatten(variables)
        if any(isinstance(leaf, Tracer) for leaf in leaves):
            self.variables = jax.tree.unflatten(structure, leaves)
            super().__init__(object(), "traced parameters")
            return
        try:
            # Copied, since JAX may share memory with a NumPy array that its owner goes on to change.
            with jax.ensure_compile_time_eval():
                copies = [jnp.array(leaf) for leaf in leaves]
        except (TypeError, ValueError) as error:
            raise InputError(
                "params must be a pytree of numeric arrays, but holds something else."
            ) from error
        self.variables = jax.tree.unflatten(structure, copies)
        digest = fingerprint(str(structure), [np.asarray(copy) for copy in copies])
        super().__init__((structure, digest), f"trained parameters {digest}")

    def fingerprinted(self) -> str:
        return repr(self)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Wrapped(Supervised):
    """A user's model, trained as our supervised ones are. Its parameters are the model's variables.

    It is never declared local: batch norm or global attention would break that unnoticed.
    """

    model: Model
    pretrained: Pretrained | None = None
    """If given, `fit` returns these variables whatever the graph, so poisoning cannot reach the model."""
    sparse_features: bool = False
    """Hands over the features as the graph holds them, instead of always dense."""
    uses_edges: bool = True
    """The user's declaration, which `check_edge_weights` tests."""
    own_optimizer: optax.GradientTransformation | None = None
    """If given, it takes the place of Adam."""
    task: str = option("nodes", choices=("nodes", "graphs"))

    @property
    def traits(self) -> Traits:
        retrains = self.pretrained is None
        traits = Traits(self.model.differentiable, retrains=retrains, uses_edges=self.uses_edges)
        return traits._replace(task=self.task, reads_edge_features=self.model.reads_edge_features)

    def optimizer(self) -> optax.GradientTransformation:
        return super().optimizer() if self.own_optimizer is None else differentiable(self.own_optimizer)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.own_optimizer is None:
            return
        if not isinstance(self.own_optimizer, optax.GradientTransformation):
            raise InputError(
                f"`optimizer` must be an optax optimiser; got a {type(self.own_optimizer).__name__}."
            )
        for name in ("learning_rate", "weight_decay"):
            if getattr(self, name) != getattr(Supervised, name):
                raise InputError(f"`{name}` is Adam's, and would do nothing. Set it in your `optimizer`.")

    def prepare(self, params: Params, features: Inputs) -> Inputs:
        return features if self.sparse_features or isinstance(features, Collection) else dense(features)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        features, edges = self.prepare(None, graph.inputs), graph.adjacency
        variables = self.model.init(key, features, edges, num_classes)
        output = jax.eval_shape(lambda: self.model.call(variables, features, edges, None)[0])
        _checked(output, features, num_classes)
        return variables

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        output, _ = self.model.call(params, prepared, operator, dropout_key)
        return _checked(output, prepared)

    def training_pass(self, params: Params, prepared: Any, focus: Focus, key: PRNGKeyArray) -> TrainingPass:
        output, state = self.model.call(params, prepared, focus.operator, key)
        return TrainingPass(_checked(output, prepared)[focus.nodes], running=state)

    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        if self.pretrained is None:
            return self._train(key, graph, labels)
        variables, nothing = self.pretrained.variables, jnp.zeros(0)
        _checked(jax.eval_shape(self.apply, variables, graph), graph.inputs, labels.num_classes)
        return variables, History(nothing, nothing, nothing, jnp.int32(0), nothing)

    @compiled
    def _train(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        check_graph(self, graph)
        prepared = graph.replace(features=dense(graph.features)) if not self.sparse_features else graph
        return self.fit_on(key, prepared, labels, graph.adjacency.indexed(), self.prepare, parts=self.model)


def wrap(
    model: Model,
    variables: Params,
    sparse_features: bool,
    uses_edges: bool,
    settings: dict[str, Any],
    task: str = "nodes",
) -> Wrapped:
    """Returns the Method for `model`, which is already trained unless `variables` is None."""
    valid = [*(field.name for field in dataclasses.fields(Supervised)), "optimizer"]
    if unknown := [name for name in settings if name not in valid]:
        raise unknown_name("training setting", unknown[0], valid)
    if variables is not None and settings:
        raise InputError(f"A model given with params is not trained again. Drop {', '.join(settings)}.")
    pretrained = None if variables is None else Pretrained(variables)
    settings = {"own_optimizer" if name == "optimizer" else name: value for name, value in settings.items()}
    return Wrapped(
        model=model,
        pretrained=pretrained,
        sparse_features=sparse_features,
        uses_edges=uses_edges,
        task=task,
        **settings,
    )


def _checked(output: Any, inputs: Inputs, num_classes: int | None = None) -> Logits:
    """JAX would clamp the indices of missing rows, and a class without a logit would cost nothing."""
    shape = getattr(output, "shape", None)
    whole = isinstance(inputs, Collection)
    count, item = (inputs.owners.num_graphs, "graph") if whole else (inputs.shape[0], "node")
    if shape is None or len(shape) != 2 or shape[0] != count or num_classes not in (None, shape[1]):
        found = f"a {type(output).__name__}" if shape is None else f"an array of shape {shape}"
        raise InputError(
            f"The model returned {found}. It must return one logit for each {item} and class: "
            f"an array of shape ({count}, {num_classes or 'classes'})."
        )
    return output
