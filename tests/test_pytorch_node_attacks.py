"""A PyTorch model is attacked through its own gradient in the features, in the user's units."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import quick
from profile_helpers import DATA

import attacks
import robustgraph as rg
from launch import api
from robustgraph.data.units import Decoder

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric.nn")


class Scaled(torch.nn.Module):
    """Calls an account a fraud if the mean amount around it is high. It scales x in place."""

    def __init__(self):
        super().__init__()
        self.mean = pyg.SimpleConv("mean", "self_loop")

    def forward(self, x, edge_index):
        evidence = self.mean(x.sub_(575).div_(50), edge_index)[:, :1]
        return torch.cat([evidence, -evidence], dim=1)


def test_its_gradient_reaches_the_features_as_our_models_read_them():
    graph, key = DATA.graph(), jax.random.key(0)
    victim = rg.examine(rg.from_torch(Scaled()), graph, DATA.class_names, Decoder(DATA))
    slopes, _ = victim.input_gradient(graph, key, lambda scores: jnp.sum(scores[:, 0] - scores[:, 1]))
    nudged = graph.replace(features=graph.features.at[3, 0].add(0.1))
    rise = np.sum(-np.diff(victim.scores(nudged, key) - victim.scores(graph, key)))
    assert 0.1 * slopes[3, 0] == pytest.approx(rise, rel=1e-2) and rise > 0 and not slopes[:, 1:].any()


@pytest.mark.parametrize(
    ("attack", "scenario"),
    [
        (quick(attacks.Inject()), api.Scenario(inject=4, inject_degree=3)),
        (attacks.Feature(steps=12), api.Scenario(mutable=["amount"], feature_budget=7)),
    ],
)
def test_it_is_attacked_without_a_copy(attack, scenario):
    results = api.attack(DATA, attack, model=Scaled(), scenario=scenario)
    assert "copied-victim" not in [note.kind for note in results.notes]
    assert results.rows[0]["accuracy_mean"] < results.rows[0]["clean_accuracy"] - 0.05
