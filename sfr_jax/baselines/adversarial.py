"""Adversarial training of any differentiable method, against flips under local budgets."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from robustgraph import hyperparameters
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Edges, Graph, Labelled, Labels
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Method, Traits, Wrapper, compiled
from robustgraph.models.optimizers import AdamTrained, adam
from robustgraph.models.training import History, State, Validation, train
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.local_attack import LocalAttack
from robustgraph.threats.objectives import LOSSES

_STATISTICS = {"running", "batch_stats"}
"""Our name and flax's for the parameters that are measured and not learnt."""


def _tanh_margin(logits: Logits, classes: Int[Array, "nodes"], weights: Any) -> Float[Array, ""]:
    return jnp.average(LOSSES["tanh-margin"](logits, classes), weights=weights)


def _learnt_part(params: Params) -> tuple[list[Array], Callable[[list[Array]], Params]]:
    """Returns the arrays that an optimiser may move, and the function that puts new ones in their places."""
    leaves, tree = jax.tree.flatten_with_path(params)
    learnt = [
        jnp.issubdtype(leaf.dtype, jnp.floating) and not _STATISTICS & {getattr(x, "key", "") for x in path}
        for path, leaf in leaves
    ]

    def joined(weights: list[Array]) -> Params:
        new = iter(weights)
        return tree.unflatten(
            [next(new) if moves else x for (_, x), moves in zip(leaves, learnt, strict=True)]
        )

    return [leaf for (_, leaf), moves in zip(leaves, learnt, strict=True) if moves], joined


def _refusal(traits: Traits) -> str | None:
    reasons = {
        "classifies whole graphs": traits.task != "nodes",
        "has no gradient in the edges": not traits.differentiable,
        "keeps its training graph, and so reads no attacked one": traits.stores_graph,
        "comes already trained": not traits.retrains,
        "is smoothed. Smooth last instead, as in smoothed-adversarial-gcn": traits.smoothed,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


@dataclasses.dataclass(frozen=True)
class Adversarial(Wrapper, AdamTrained):
    """Trains `base` on graphs that are attacked afresh at each epoch (Gosch et al., NeurIPS 2023).

    A clean fit of `base` first guesses the classes of the unlabelled nodes. Each epoch then attacks those and
    the training nodes, and takes a step on their mean tanh(-margin). The validation nodes are absent from
    that graph. They are attacked in their turn, and the epoch with their lowest loss is kept.

    The parameters and the dropout are those of `base`. docs/methods.md lists the paper's settings, which cost
    far more.
    """

    attack: LocalAttack = LocalAttack()
    epochs: int = option(200, at_least=0)
    warm_epochs: int = option(10, at_least=0)
    """Clean epochs to start from. With 0, or a base without `epochs`, it starts from the whole clean fit."""
    patience: int = option(0, at_least=0)
    validate_every: int = option(10, at_least=1)
    learning_rate: float = option(0.01, above=0)
    weight_decay: float = option(1e-3, at_least=0)
    """It applies to the matrices that have a gradient."""
    self_training: bool = True
    hides_validation: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if reason := _refusal(self.base.traits):
            raise InputError(
                f"Adversarial training does not apply to {type(self.base).__name__}: it {reason}."
            )

    @property
    def traits(self) -> Traits:
        return self.base.traits._replace(slow=True)

    def teacher(self) -> Method | None:
        return self.base if self.self_training else self.base.teacher()

    def _with_block(self, sizes: Sizes) -> Sizes:
        return sizes._replace(edges=sizes.edges + self.attack.partners * sizes.nodes)

    def memory(self, sizes: Sizes) -> int:
        block = self._with_block(sizes)
        return self.base.memory(block) + 400 * block.edges

    def seconds(self, sizes: Sizes) -> float:
        passes = self.epochs * (self.attack.attack_steps + 1) * (1 + 1 / self.validate_every)
        block = self._with_block(sizes)
        return self.base.seconds(sizes) + passes * (3 * self.base.forward_seconds(block) + 2e-7 * block.edges)

    def _start(self, key: PRNGKeyArray, graph: Graph, labels: Labels, clean: Params) -> Params:
        if not (self.warm_epochs and hyperparameters.has(self.base, "epochs")):
            return clean
        return hyperparameters.updated(self.base, {"epochs": self.warm_epochs}).fit(key, graph, labels)[0]

    def _targets(
        self, guesses: Array, known: Labelled, present: Bool[Array, "nodes"], count: int
    ) -> Labelled:
        """Returns every node with its class and its weight in the loss, which is 0 where it has no part."""
        given = jnp.ones(len(known)) if known.weights is None else known.weights
        sizes = jnp.bincount(known.classes, length=count)
        by_class = jnp.bincount(known.classes, given, length=count) / jnp.maximum(sizes, 1)
        weights = (by_class[guesses] * present * self.self_training).at[known.nodes].set(given)
        return Labelled(jnp.arange(len(guesses)), guesses.at[known.nodes].set(known.classes), weights)

    def _attacked(
        self,
        key: PRNGKeyArray,
        params: Params,
        graph: Graph,
        targets: Labelled,
        present: Bool[Array, "nodes"],
    ) -> Edges:
        noise_key, attack_key = jax.random.split(key)
        logits = self.base.relaxed().bind(jax.lax.stop_gradient(params), graph.inputs, noise_key)
        counts = True if targets.weights is None else targets.weights > 0
        attacked = jnp.zeros(graph.num_nodes, bool).at[targets.nodes].set(counts)

        def loss(edges: Edges) -> Array:
            return _tanh_margin(logits(edges)[targets.nodes], targets.classes, targets.weights)

        return self.attack(attack_key, loss, graph.adjacency, attacked, present)

    def _decayed(self, slope: Any, weight: Any) -> Array:
        return slope + self.weight_decay * (weight.ndim > 1) * jnp.any(slope != 0) * weight

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        clean_key, warm_key, guess_key, train_key, validation_key = jax.random.split(key, 5)
        everyone = jnp.ones(graph.num_nodes, bool)
        present = everyone.at[labels.val.nodes].set(not self.hides_validation)
        seen = graph.replace(adjacency=graph.adjacency.times(present[graph.adjacency.pairs].all(axis=1)))
        clean = self.base.fit(clean_key, graph, labels)[0]
        guesses = self.base.apply(clean, graph, guess_key).argmax(axis=1)
        targets = self._targets(
            guesses, labels.train, everyone.at[labels.val.nodes].set(False), labels.num_classes
        )
        weights, joined = _learnt_part(self._start(warm_key, graph, labels, clean))

        def loss(weights: list[Array], state: State, key: PRNGKeyArray) -> tuple[Array, State]:
            params, (attack_key, dropout_key) = joined(weights), jax.random.split(key)
            edges = self._attacked(attack_key, params, seen, targets, present)
            logits = self.base.relaxed().in_training(params, graph.features, edges, dropout_key)
            return _tanh_margin(logits, targets.classes, targets.weights), state

        def validation_logits(weights: list[Array], state: State) -> Logits:
            params = joined(weights)
            edges = self._attacked(validation_key, params, graph, labels.val, everyone)
            return self.base.apply(params, graph.replace(adjacency=edges), validation_key)[labels.val.nodes]

        decay = optax.stateless_with_tree_map(self._decayed)
        every = max(min(self.validate_every, self.epochs), 1)
        weights, _, history = train(
            train_key,
            loss,
            weights,
            optax.chain(decay, adam(self.learning_rate, eps_root=self.eps_root)),
            self.epochs,
            validation=Validation(validation_logits, labels.val, "loss", every, _tanh_margin),
            patience=self.patience,
            name="adversarial training",
        )
        return joined(weights), history
