"""Propagation over weighted arcs, and its gradients in the weights and the features, against PyG's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, directed_dataset

import robustgraph as rg

torch, nn = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

DATA = directed_dataset()
DATA = DATA.replace(weights=DATA.weights + 1)  # below a degree of 1, Dir-GNN departs from PyG on purpose
X = np.random.default_rng(0).normal(size=(DATA.num_nodes, 4)).astype(np.float32)


def gcn_conv(layer, x, arcs, weights):
    conv = nn.GCNConv(*layer["weight"].shape)
    conv.load_state_dict({"lin.weight": layer["weight"].T, "bias": layer["bias"]})
    return conv(x, arcs, weights)


def linear(layer, x):
    return x @ layer["weight"] + layer["bias"]


def propagation(_, x, *edges):
    return nn.APPNP(1, 0.0)(x, *edges)


def gcn(params, x, *edges):
    return gcn_conv(params["second"], gcn_conv(params["first"], x, *edges).relu(), *edges)


def appnp(params, x, *edges):
    return nn.APPNP(3, 0.1)(linear(params["second"], linear(params["first"], x).relu()), *edges)


def dir_gnn(params, x, arcs, weights):
    """PyG's DirGNNConv takes no weights, so its two directions are each a GCNConv on normalised ones."""
    leaving, entering = (torch.zeros(len(x)).index_add(0, ends, weights) for ends in arcs)
    weights, (layer,) = weights * (leaving[arcs[0]] * entering[arcs[1]]).rsqrt(), params["layers"]
    sides = []
    for weight, bias, own in zip(
        layer["weight"].chunk(2, 1), layer["bias"].chunk(2), (arcs.flip(0), arcs), strict=True
    ):
        conv = nn.GCNConv(*weight.shape, normalize=False)
        conv.load_state_dict({"lin.weight": weight.T, "bias": bias})
        sides.append(conv(x, own, weights))
    return linear(params["head"], (0.7 * sides[0] + 0.3 * sides[1]).relu())


@pytest.mark.parametrize(
    ("method", "peer", "directed"),
    [
        (None, propagation, True),
        (None, propagation, False),
        (rg.GCN(hidden=5), gcn, True),
        (rg.APPNP(hidden=5, hops=3), appnp, True),
        (rg.DirGNN(hidden=5, layers=1, alpha=0.7), dir_gnn, True),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_outputs_and_gradients_match_pytorch_geometric(method, peer, directed):
    graph = DATA.replace(features=X, columns=(), directed=directed).graph()
    edges, rng = graph.adjacency, np.random.default_rng(1)
    shapes = method and jax.eval_shape(lambda: method.init(KEY, graph, 3))
    params = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32), shapes)

    def ours(weights, x):
        arcs = edges.replace(weights=weights)
        out = method.apply(params, rg.Graph(x, arcs)) if method else rg.propagate(arcs, x)
        return jnp.sin(out).sum(), out

    (in_weights, in_x), out = jax.jit(jax.grad(ours, (0, 1), has_aux=True))(edges.weights, X)
    present = np.asarray(edges.weights) > 0
    weights, x = (
        torch.tensor(value, requires_grad=True) for value in (np.asarray(edges.weights)[present], X)
    )
    arcs = torch.tensor(np.asarray(edges.pairs)[present].T).long()
    listed = (arcs, weights) if directed else (torch.hstack([arcs, arcs.flip(0)]), weights.repeat(2))
    expected = peer(jax.tree.map(torch.tensor, params), x, *listed)
    expected.sin().sum().backward()
    for found, wanted in ((out, expected.detach()), (in_weights[present], weights.grad), (in_x, x.grad)):
        assert wanted.abs().max() > 0.01
        np.testing.assert_allclose(found, wanted, atol=2e-5)
