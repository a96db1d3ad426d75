"""A decision threshold as a bias on the logits, carried in the parameters of any model."""

from jaxtyping import Array, Float

from robustgraph.models.layers import Params

_OWN, _BIAS = "unbiased", "logit_bias"


def attach(params: Params, bias: Float[Array, "classes"]) -> Params:
    return {_OWN: params, _BIAS: bias}


def split(params: Params) -> tuple[Params, Float[Array, "classes"] | None]:
    """Returns what a method's own hooks take, and the bias to add to their logits, if there is one."""
    if isinstance(params, dict) and params.keys() == {_OWN, _BIAS}:
        return params[_OWN], params[_BIAS]
    return params, None
