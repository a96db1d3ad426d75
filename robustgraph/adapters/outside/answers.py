"""Reads what an outside model returns, be it logits, probabilities, one column or only classes."""

from typing import Any, NamedTuple

import numpy as np

from robustgraph.errors import InputError

KINDS = ("logits", "probabilities", "classes")
_TINY = 1e-30
_LEAST_LOGIT = -1e30
_SLACK = 1e-2
"""Probabilities that a service has rounded add up only roughly."""


def as_array(name: str, output: Any, rows: int) -> np.ndarray:
    """Returns one row a node. A single column has no second axis."""
    if hasattr(output, "detach"):  # a tensor, perhaps of a type that NumPy lacks
        output = (output.double() if output.is_floating_point() else output).detach().cpu()
    wanted = f"It must return one row of scores, or one class, for each of {rows:,}."
    try:
        array = np.asarray(output)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} returned a {type(output).__name__} that is no array. {wanted}") from error
    if array.ndim not in (1, 2) or len(array) != rows or not array.size:
        raise InputError(f"{name} returned a {type(output).__name__} of shape {array.shape}. {wanted}")
    return array[:, 0] if array.shape[1:] == (1,) else array


class Answers(NamedTuple):
    """What the output means. It is settled once, on the clean graph, so that no edit can change it."""

    kind: str
    class_names: tuple[str, ...]
    by_name: bool = False
    """Whether a class comes as its name. Otherwise it is its place among the names."""

    @classmethod
    def of(cls, output: np.ndarray, class_names: tuple[str, ...], kind: str | None) -> "Answers":
        count, numeric = len(class_names), output.dtype.kind in "biuf"
        whole = numeric and bool(np.all(output == np.round(output.astype(float))))
        unit = numeric and bool(np.all((output >= 0) & (output <= 1)))
        if kind is None and output.ndim == 1:
            is_class = not numeric or output.dtype.kind != "f" or (whole and not unit)
            kind = "classes" if is_class else "probabilities" if unit else "logits"
            kind = "classes" if whole and count > 2 else kind
        elif kind is None:
            kind = "probabilities" if unit and np.allclose(output.sum(axis=1), 1, atol=_SLACK) else "logits"
        by_place = whole and bool(np.all((output >= 0) & (output < count)))
        return cls(kind, class_names, kind == "classes" and not by_place)

    def checked(self, name: str, output: np.ndarray) -> np.ndarray:
        """Returns float32 numbers for `logits`, or raises with what is wrong."""
        count = len(self.class_names)
        if self.kind == "classes" and output.ndim == 1:
            return self._one_hot(name, output)
        columns = 1 if output.ndim == 1 else output.shape[1]
        if columns != count and (columns, count) != (1, 2):
            raise InputError(
                f"{name} returned {columns:,} scores a row, but there are {count:,} classes. It must return "
                "one column a class, or for two classes the second one's alone."
            )
        if output.dtype.kind not in "biuf":
            raise InputError(f"{name} returned a table of {output.dtype}, where scores are numbers.")
        # The logarithm of a probability of 0 is the one infinity that means something.
        if bad := np.count_nonzero((np.isnan(output) | np.isposinf(output)).reshape(len(output), -1).any(1)):
            raise InputError(
                f"{name} returned NaN or infinity in {bad:,} of {len(output):,} rows. Edits can leave a node "
                "without any edge, so look for a division by its degree."
            )
        return np.clip(output, _LEAST_LOGIT, -_LEAST_LOGIT).astype(np.float32)

    def logits(self, numbers: Any, xp: Any = np) -> Any:
        """Turns the result of `checked` into one logit a class. With `jax.numpy` it is differentiable."""
        if numbers.ndim == 1:
            first = 1 - numbers if self.kind == "probabilities" else xp.zeros_like(numbers)
            numbers = xp.stack([first, numbers], axis=1)
        return xp.log(xp.maximum(numbers, _TINY)) if self.kind == "probabilities" else numbers

    def _one_hot(self, name: str, output: np.ndarray) -> np.ndarray:
        known = self.class_names if self.by_name else tuple(map(str, range(len(self.class_names))))
        places = {text: place for place, text in enumerate(known)}
        numeric = output.dtype.kind in "biuf"
        values, inverse = np.unique(output.astype(float if numeric else str), return_inverse=True)
        texts = [f"{value:.15g}" if numeric else str(value) for value in values]
        if unknown := [text for text in texts if text not in places]:
            raise InputError(
                f"{name} returned the class {unknown[0]!r}, which is neither a class's name nor a number "
                f"from 0 to {len(known) - 1}."
            )
        return np.eye(len(known), dtype=np.float32)[[places[text] for text in texts]][inverse]
