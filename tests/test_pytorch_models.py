"""Unchanged PyTorch Geometric models as victims, checked against plain PyG."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import directed_dataset, tiny_dataset

import robustgraph as rg
from launch import api

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric.nn")
utils = pytest.importorskip("torch_geometric.utils")

DATASET = tiny_dataset(60)
KEY = jax.random.key(0)
AIMED = {"attack": "prbcd", "settings": {"prbcd.steps": 8, "prbcd.roundings": 2}}


class TwoLayers(torch.nn.Module):
    def __init__(self, layer, **options):
        super().__init__()
        self.first, self.second = layer(90, 8, **options), layer(8, 3, **options)

    def forward(self, x, edge_index):
        hidden = torch.nn.functional.dropout(self.first(x, edge_index).relu(), 0.2, self.training)
        return self.second(hidden, edge_index).log_softmax(dim=1)


class Propagated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.propagation = torch.nn.Linear(90, 3), pyg.APPNP(3, 0.2, cached=True)

    def forward(self, x, edge_index):
        return self.propagation(self.linear(x), edge_index)


class Reordering(TwoLayers):
    def forward(self, x, edge_index):
        return super().forward(x, utils.sort_edge_index(utils.add_self_loops(edge_index)[0]))


class DetachedWeights(pyg.GCN):
    def forward(self, x, edge_index, edge_weight=None):
        return super().forward(x, edge_index, None if edge_weight is None else edge_weight.detach())


class Detached(TwoLayers):
    def forward(self, x, edge_index):
        output = super().forward(x, edge_index)
        return output if self.training else output.detach()


class Backwards(TwoLayers):
    """Its answers are honest, and its gradient points the wrong way."""

    def forward(self, x, edge_index):
        output = super().forward(x, edge_index)
        return output if self.training else 2 * output.detach() - output


class DropoutLeftOn(TwoLayers):
    def forward(self, x, edge_index):
        return super().forward(torch.nn.functional.dropout(x, 0.1), edge_index)


class Remembering(TwoLayers):
    def forward(self, x, edge_index):
        return super().forward(x, vars(self).setdefault("kept", edge_index))


class InPlace(TwoLayers):
    def forward(self, x, edge_index):
        return super().forward(x.clone().mul_(2) if self.training else x.mul_(2), edge_index)


def gin(inputs, outputs):
    return pyg.GINConv(torch.nn.Sequential(torch.nn.Linear(inputs, outputs), torch.nn.BatchNorm1d(outputs)))


def sequential():
    first, second = (pyg.GCNConv(90, 8), "x, edge_index -> x"), (pyg.SAGEConv(8, 3), "x, edge_index -> x")
    return pyg.Sequential("x, edge_index", [first, torch.nn.ReLU(), second])


WEIGHTS, LAYERS = "its argument edge_weight", "the messages of its layers"
MODELS = {
    "gcn": (lambda: pyg.GCN(90, 8, 2, 3), WEIGHTS),
    "cached gcn": (lambda: TwoLayers(pyg.GCNConv, cached=True), LAYERS),
    "sage that ignores edge_weight": (lambda: pyg.GraphSAGE(90, 8, 2, 3), LAYERS),
    "gat": (lambda: TwoLayers(pyg.GATConv, heads=2, concat=False), LAYERS),
    "gatv2": (lambda: TwoLayers(pyg.GATv2Conv), LAYERS),
    "gin": (lambda: TwoLayers(gin), LAYERS),
    "cached appnp": (Propagated, LAYERS),
    "mean of weighted messages": (lambda: TwoLayers(pyg.GraphConv, aggr="mean"), LAYERS),
    "sequential": (sequential, LAYERS),
    "reordered arcs": (lambda: Reordering(pyg.SAGEConv), LAYERS),
    "detached weights": (lambda: DetachedWeights(90, 8, 2, 3), LAYERS),
    "features changed in place": (lambda: InPlace(pyg.GCNConv), LAYERS),
    "minimum": (lambda: TwoLayers(pyg.SAGEConv, aggr="min"), None),
    "detached output": (lambda: Detached(pyg.GCNConv), None),
    "wrong gradient": (lambda: Backwards(pyg.GCNConv), None),
}


def arguments(data):
    return data.x.clone(), data.edge_index, *([] if data.edge_weight is None else [data.edge_weight])


def trained(build, dataset=DATASET, given=None):
    """The module is left in training mode, as a user's loop leaves it."""
    torch.manual_seed(0)
    model, data = build(), rg.to_pyg(dataset)
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(15):
        optimiser.zero_grad()
        output = model(*(given or arguments(data)))
        torch.nn.functional.cross_entropy(output[data.train_mask], data.y[data.train_mask]).backward()
        optimiser.step()
    return model


def plain_output(build, model, dataset):
    """Loads the weights into a new module, which has no cache yet."""
    fresh = build()
    fresh.load_state_dict(model.state_dict())
    with torch.no_grad():
        return fresh.eval()(*arguments(rg.to_pyg(dataset))).numpy()


def plain_accuracy(build, model, dataset):
    test = dataset.split.test
    return np.mean(plain_output(build, model, dataset).argmax(axis=1)[test] == dataset.classes[test])


@pytest.mark.parametrize("name", MODELS)
def test_a_gradient_is_used_only_where_it_is_right(name):
    (build, route), graph = MODELS[name], DATASET.graph()
    model = trained(build)
    victim = rg.examine(rg.from_torch(model), graph, DATASET.class_names)
    assert (victim.relaxation and victim.relaxation.route) == route
    assert ("cache-off" in {note.kind for note in victim.notes}) == name.startswith("cached")

    flips = DATASET.perturbation([*DATASET.pairs[:9], (0, 59), (1, 58)])
    expected = plain_output(build, model, DATASET.perturbed(flips))
    np.testing.assert_array_equal(victim.scores(flips.apply(graph), KEY), expected)
    np.testing.assert_allclose(victim.prepared(graph).scores(flips.apply(graph), KEY), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["gcn", "sage that ignores edge_weight", "gat"])
def test_the_gradient_in_weighted_arcs_matches_finite_differences(name):
    dataset = directed_dataset(60)
    build = (lambda: pyg.GAT(90, 8, 2, 3)) if name == "gat" else MODELS[name][0]
    graph = dataset.graph()
    victim = rg.examine(rg.from_torch(trained(build, dataset)), graph, dataset.class_names)
    weights = 0.8 * np.asarray(graph.adjacency.weights)
    direction = weights * np.random.default_rng(0).normal(size=len(weights))
    _, slopes = victim.gradient(graph.with_weights(weights), KEY, lambda logits: jnp.sum(logits[:, 0]))
    up, down = (
        victim.relaxed_scores(graph.with_weights(weights + step * direction), KEY)[:, 0].sum(dtype=float)
        for step in (2e-3, -2e-3)
    )
    assert slopes @ direction == pytest.approx((up - down) / 4e-3, rel=0.03)


@pytest.mark.parametrize(
    "name", ["cached gcn", "sage that ignores edge_weight", "gat", "gin", "cached appnp"]
)
def test_the_flips_give_the_reported_accuracy_in_plain_pyg(name, tmp_path):
    build = MODELS[name][0]
    model = trained(build)
    state, noise = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    (row,) = api.attack(DATASET, model=model, budget=12, out=tmp_path, **AIMED).rows

    assert torch.equal(noise, torch.get_rng_state())
    assert all(layer.training and not layer._forward_pre_hooks for layer in model.modules())
    assert all(torch.equal(value, state[key]) for key, value in model.state_dict().items())
    assert all(parameter.requires_grad for parameter in model.parameters())
    assert any(getattr(layer, "cached", False) for layer in model.modules()) == name.startswith("cached")

    attacked = DATASET.perturbed(rg.read_flips(tmp_path / "flips.csv", DATASET))
    assert row["clean_accuracy"] == plain_accuracy(build, model, DATASET)
    assert row["accuracy_mean"] == plain_accuracy(build, model, attacked) < row["clean_accuracy"]


def test_a_weighted_graph_is_attacked_through_its_weights():
    dataset, build = directed_dataset(60), MODELS["gcn"][0]
    model = trained(build, dataset)
    results = api.attack(dataset, model=model, budget=12, **AIMED)
    (row,), attacked = results.rows, dataset.perturbed(results.perturbation)
    assert row["accuracy_mean"] == plain_accuracy(build, model, attacked) < row["clean_accuracy"] - 0.1


@pytest.mark.parametrize(
    ("build", "keywords", "message"),
    [
        (lambda: DropoutLeftOn(pyg.GCNConv), {}, "dropout is probably left on"),
        (lambda: Remembering(pyg.GCNConv), {}, "adjacency of its own"),
        (MODELS["detached output"][0], AIMED, "no gradient"),
    ],
)
def test_a_module_that_would_only_look_robust_is_refused(build, keywords, message):
    with pytest.raises(rg.InputError, match=message):
        api.attack(DATASET, model=trained(build), budget=3, **keywords)


def test_noise_that_is_meant_follows_the_seed():
    model = rg.from_torch(trained(lambda: DropoutLeftOn(pyg.GCNConv)), random=True)
    runs = [api.predict(DATASET, model=model, seed=seed, probabilities=True) for seed in (1, 1, 2)]
    first, again, other = (run.probabilities for run in runs)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_module_is_poisoned_by_transfer_and_smoothed():
    build, seen = MODELS["cached gcn"][0], []

    def retrain(x, edge_index):
        seen.append(edge_index.shape[1])
        return trained(build, given=(x, edge_index))

    model = rg.from_torch(trained(build), retrain=retrain)
    results = api.attack(DATASET, "dice", model=model, budget=30)
    (row,), poisoned = results.rows, DATASET.perturbed(results.perturbation)
    assert (row["mode"], seen) == ("poisoning", [2 * poisoned.num_edges])
    assert row["accuracy_mean"] == plain_accuracy(build, trained(build, poisoned), poisoned)
    with pytest.raises(rg.InputError, match="by transfer"):
        api.attack(DATASET, "meta-pgd", model=model, budget=3)

    brief = {"prbcd.steps": 3, "prbcd.roundings": 1}
    audit = api.audit(
        DATASET, model=model, attack="prbcd", settings=brief, budgets=[0, 60], beta=0.6, samples=30
    )
    clean, attacked = audit.rows
    assert attacked["accuracy_mean"] < clean["accuracy_mean"] and clean["certified_at_0"] > 0
