"""What the search maximises: a soft count of the turned targets, and the exact metric that picks a winner."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from robustgraph.metrics.metric import Metric
from robustgraph.threats.goals import Goal
from robustgraph.threats.objectives import Objective

Rows = Float[Array, "*items classes"]
Items = Int[Array, "*items"]
Values = Float[Array, "*items"]
_OUT_OF_THE_RACE = 1e6


class Softness(NamedTuple):
    """The shape of the soft count, in units of the victim's usual margin."""

    tau: Float[Array, ""] | float
    """The width of the step at a margin of 0."""
    slope: Float[Array, ""] | float
    """The weight of a long slope towards the step, which rewards bringing a target closer to it."""


class Tally(struct.PyTreeNode):
    """The targets and what they are judged by."""

    items: Int[Array, "targets"]
    classes: Int[Array, "targets"]
    metric: Metric = struct.field(pytree_node=False)
    goal: Goal = struct.field(pytree_node=False)

    @classmethod
    def of(cls, objective: Objective) -> Self:
        items, classes = (
            np.asarray(x, np.int32) for x in (objective.targets.nodes, objective.targets.classes)
        )
        return cls(jax.device_put(items), jax.device_put(classes), objective.metric, objective.goal)

    @jax.jit
    def harm(self, scores: Rows) -> Float[Array, ""]:
        """Returns the exact shortfall of the metric. Scores that are not finite show no harm."""
        rows = scores[self.items]
        harm = self.metric.harm(*self.goal.restated(rows, self.classes))
        return jnp.where(jnp.isfinite(rows).all(), harm, -jnp.inf)

    def aim(self, scores: Rows, unit: float) -> "Aim":
        """Returns the soft count around these scores. It depends on them only if the metric ranks nodes."""
        return _aim(self, scores, np.float32(unit))


class Aim(struct.PyTreeNode):
    """The soft count, as arrays over all nodes. Those that are no targets weigh 0.

    A metric that ranks moves each node's step to the middle of the other class, and blurs it by their spread.
    """

    classes: Int[Array, "items"]
    weights: Float[Array, "items"]
    shift: Float[Array, "items"]
    blur: Float[Array, "items"]
    unit: Float[Array, ""]
    metric: Metric = struct.field(pytree_node=False)
    goal: Goal = struct.field(pytree_node=False)

    def margin(self, rows: Rows, items: Items) -> Values:
        """Returns how far each of `items` is from being turned, given its row of scores."""
        return self.metric.margins(*self.goal.restated(rows, self.classes[items])) + self.shift[items]

    def ways(self, rows: Rows, items: Items, count: int) -> tuple[Array, Array]:
        """Returns the margins against the `count` closest rivals, and their gradients, along a first axis."""
        found = []
        for _ in range(count):
            margins, pull = jax.vjp(lambda rows: self.margin(rows, items), rows)
            found.append((margins, pull(jnp.ones_like(margins))[0]))
            rows = rows - _OUT_OF_THE_RACE * (found[-1][1] < 0)
        return jax.tree.map(lambda *parts: jnp.stack(parts), *found)

    def soft(self, margins: Values, items: Items, softness: Softness) -> Values:
        """Returns each node's share of the count. It is flat past the step, so no flip is wasted there."""
        x = margins * (1 / (softness.tau * self.unit + self.blur[items]))
        ahead = jnp.maximum(margins, 0)
        step = x * jax.lax.rsqrt(1 + x * x)
        return -0.5 * self.weights[items] * (step + softness.slope * ahead / (self.unit + ahead))

    def each(self, scores: Rows, softness: Softness) -> Values:
        items = jnp.arange(len(scores))
        return self.soft(self.margin(scores, items), items, softness)

    @jax.jit
    def closeness(self, scores: Rows) -> Float[Array, ""]:
        """Returns a soft count of one fixed shape, to break ties in the exact metric."""
        return jnp.sum(self.each(scores, Softness(0.1, 1.0)))

    @jax.jit
    def margins(self, scores: Rows) -> Values:
        return self.margin(scores, jnp.arange(len(scores)))


@jax.jit
def _aim(tally: Tally, scores: Rows, unit: Array) -> Aim:
    rows, classes = tally.goal.restated(scores[tally.items], tally.classes)
    surrogate = tally.metric.surrogate(rows, classes)
    low, middle, high = (surrogate.rivals[:, k * surrogate.rivals.shape[1] // 4][classes] for k in (1, 2, 3))

    def spread(values: Array) -> Array:
        return jnp.zeros(len(scores), values.dtype).at[tally.items].set(values)

    weights, shift, blur = map(spread, (surrogate.weights[classes], middle, high - low))
    return Aim(spread(tally.classes), weights, shift, blur, unit, tally.metric, tally.goal)


def leads(scores: np.ndarray) -> np.ndarray:
    """Returns how far each row's best class is ahead of the next."""
    top = np.partition(scores, -2, axis=1)
    return np.nan_to_num(top[:, -1] - top[:, -2])


def usual_margin(scores: np.ndarray) -> float:
    """Returns the scale of a victim's scores, so that one with large logits does not look robust."""
    gaps = leads(scores)
    return float(np.median(gaps) or gaps.mean() or 1)
