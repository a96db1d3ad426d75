"""A wrapper forwards every hook of `Method`, whichever hooks there are."""

import dataclasses
import inspect

import pytest

import res_jax
import sfr_jax
from res_jax import RES, Flip, Grace, Smoothed, as_smoothed
from res_jax.degree_encoder import EncoderWithDegrees
from robustgraph import GCN, Method, Traits, WithDegrees, Wrapper
from robustgraph.sizes import Sizes

HOOKS = [
    name
    for name, member in vars(Method).items()
    if not name.startswith("_")
    and not isinstance(member, property)
    and not getattr(member, "__final__", False)
]
ESTIMATES = ("memory", "seconds")
VOTING = {
    "forward",
    "votes",
    "averaged",
    "typical_logits",
    "forward_seconds",
    "local_updates",
    "in_training",
    "tally",
}
DEGREES = (VOTING - {"averaged"}) | {
    *("fit", "prepare", "with_bias", "with_degrees", "embedder", "unwrapped", "teacher"),
    *("adapted_to", "remarks"),
}
# What each wrapper exists to change. A new wrapper must be listed, and a new hook is forwarded by all.
OWN = {
    Wrapper: (set(), set()),
    Smoothed: (VOTING | {"with_beta"}, {"local", "random", "tallies", "smoothed"}),
    RES: (VOTING | {"with_beta", "fit"}, {"local", "random", "tallies", "smoothed", "trains_with_noise"}),
    **dict.fromkeys((WithDegrees, EncoderWithDegrees), (DEGREES, {"uses_edges", "local", "hops", "tallies"})),
    sfr_jax.Adversarial: ({"fit", "teacher", "memory", "seconds"}, {"slow"}),
    Flip: (
        VOTING | {"fit"},
        {"local", "random", "tallies", "trains_with_noise", "takes_direction", "takes_weights", "hops"},
    ),
}


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def test_every_method_around_a_base_is_a_wrapper_and_is_tested_here():
    for package in (res_jax, sfr_jax):
        [getattr(package, name) for name in package.__all__]
    ours = [kind for kind in descendants(Method) if kind.__module__.split(".")[0].endswith(("_jax", "graph"))]
    assert {kind for kind in ours if "base" in kind.__dataclass_fields__} == set(OWN)
    assert all(issubclass(kind, Wrapper) for kind in OWN)
    assert {"fit", "teacher", "relaxed", "memory"} < set(HOOKS)


@pytest.mark.parametrize(
    ("wrapper", "hook"), [(kind, hook) for kind in OWN for hook in HOOKS if hook not in OWN[kind][0]]
)
def test_a_hook_reaches_the_base_and_its_answer_comes_back(wrapper, hook):
    answer, calls = 7 if hook in ESTIMATES else Grace(epochs=7), []
    spy = type("Spy", (Grace,), {hook: lambda self, *arguments: calls.append(arguments) or answer})
    count = len(inspect.signature(getattr(Method, hook)).parameters) - 1
    arguments = tuple(
        Sizes(*[0] * len(Sizes._fields)) if hook in ESTIMATES else object() for _ in range(count)
    )
    found = getattr(wrapper(spy()), hook)(*arguments)
    assert calls == [arguments]
    if hook in ("relaxed", "averaged", "with_beta", "with_degrees", "adapted_to", "provable_form"):
        assert (type(found), found.base) == (wrapper, answer)
    else:
        assert found == answer


@pytest.mark.parametrize("wrapper", OWN)
def test_every_trait_is_forwarded(wrapper):
    marked = Traits._make(object() for _ in Traits._fields)._replace(
        hops=2, smoothed=0, stores_graph=0, task="nodes"
    )
    found = wrapper(type("Spy", (Grace,), {"traits": marked})()).traits
    changed = {name for name in Traits._fields if getattr(found, name) is not getattr(marked, name)}
    assert changed == OWN[wrapper][1]


def test_a_smoothed_method_learns_from_its_plain_teacher():
    teacher = Smoothed(sfr_jax.SFRPlus()).teacher()
    assert teacher is not None
    assert teacher == sfr_jax.SFRPlus().teacher()


def test_wrappers_nest():
    nested = Wrapper(Smoothed(Flip(Grace(epochs=3))))
    assert nested.unwrapped() == Grace(epochs=3) == Grace(epochs=3).unwrapped()
    assert nested.traits.smoothed
    assert nested.with_beta(0.7) == Wrapper(dataclasses.replace(nested.base, beta=0.7))


def test_only_smoothing_has_a_beta_to_set():
    assert (GCN().with_beta(0.7), Flip().with_beta(0.7)) == (GCN(), Flip())
    assert as_smoothed(GCN()) == Smoothed(GCN())
    assert as_smoothed(RES(Grace()), 0.7) == RES(Grace(), 0.7)
