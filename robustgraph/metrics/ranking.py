"""The metrics that judge how the positive class is ranked against the rest, whatever the threshold."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from robustgraph.metrics.decisions import BalancedAccuracy, MacroF1
from robustgraph.metrics.metric import Classes, Metric, Scores, namespace

_RIVALS = 32


class Ranking(Metric):
    """Ranks the nodes by their log-odds of being positive."""

    needs_positive = True

    def log_odds(self, scores: Any) -> Any:
        xp = namespace(scores)
        others = xp.delete(scores, self.positive, axis=-1)
        rest = others[..., 0] if others.shape[-1] == 1 else xp.logaddexp.reduce(others, axis=-1)
        return scores[..., self.positive] - rest

    def ranks(self, scores: Any) -> Any:
        """Counts the nodes below each. Unlike log-odds, these are never infinite."""
        xp, odds = namespace(scores), self.log_odds(scores)
        return xp.searchsorted(xp.sort(odds), odds)

    def class_weights(self, sizes: Array) -> Array:
        positive = jnp.arange(len(sizes)) == self.positive
        return 1 / jnp.maximum(jnp.where(positive, sizes, sizes.sum() - sizes[self.positive]), 1)

    def margins(self, logits: Scores, classes: Classes) -> Array:
        return jnp.where(classes == self.positive, 1, -1) * self.log_odds(logits)

    def rivals(self, logits: Scores, classes: Classes) -> Array:
        """Evenly spaced quantiles stand for the other side. Without one, the threshold does."""
        margins, positive = self.margins(logits, classes), classes == self.positive

        def quantiles(side: Array) -> Array:
            places = ((jnp.arange(_RIVALS) + 0.5) / _RIVALS * side.sum()).astype(jnp.int32)
            return jnp.where(side.any(), jnp.sort(jnp.where(side, margins, jnp.inf))[places], 0)

        is_positive = jnp.arange(logits.shape[-1])[:, None] == self.positive
        return jnp.where(is_positive, quantiles(~positive), quantiles(positive))


def _mean_over(values: Any, chosen: Any, defined: Any) -> Any:
    xp = namespace(values)
    return xp.where(defined, xp.where(chosen, values, 0).sum() / xp.maximum(chosen.sum(), 1), xp.nan)


class RocAuc(Ranking):
    """The chance that a positive outranks a negative. A tie counts a half."""

    def value(self, predicted: Any, scores: Any, classes: Any) -> Any:
        xp, ranks, positive = namespace(scores), self.ranks(scores), classes == self.positive
        negatives = xp.sort(xp.where(positive, len(ranks), ranks))
        beaten = (xp.searchsorted(negatives, ranks) + xp.searchsorted(negatives, ranks, side="right")) / 2
        shares = beaten / xp.maximum((~positive).sum(), 1)
        return _mean_over(shares, positive, positive.any() & ~positive.all())

    def for_decisions(self) -> Metric:
        return BalancedAccuracy(self.positive)


class AveragePrecision(Ranking):
    """The mean, over the positives, of the precision among the nodes ranked at least as high."""

    def value(self, predicted: Any, scores: Any, classes: Any) -> Any:
        xp, ranks, positive = namespace(scores), self.ranks(scores), classes == self.positive
        found = len(ranks) - xp.searchsorted(xp.sort(xp.where(positive, ranks, -1)), ranks)
        return _mean_over(found / (len(ranks) - ranks), positive, positive.any() & ~positive.all())

    def for_decisions(self) -> Metric:
        return MacroF1(self.positive)
