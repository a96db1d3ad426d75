"""Users' own models of whole graphs, in PyG, in flax and as a black box, and lists of PyG's graphs."""

import sys
from pathlib import Path

import jax
import jraph
import numpy as np
import pandas as pd
import pytest
from command_helpers import succeed
from flax import linen
from helpers import KEY
from sklearn.metrics import balanced_accuracy_score

import robustgraph as rg
from launch import api
from robustgraph import report
from robustgraph.data import units

MODEL = """
import torch
from torch_geometric.data import Batch
from torch_geometric.nn import GINEConv, global_add_pool

import robustgraph as rg


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.atoms, self.head = torch.nn.Linear(2, 8), torch.nn.Linear(8, 2)
        self.layer = GINEConv(torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()), edge_dim=3)

    def forward(self, x, edge_index, edge_attr, batch):
        return self.head(global_add_pool(self.layer(self.atoms(x / 8), edge_index, edge_attr / 4), batch))


def net(dataset):
    torch.manual_seed(0)
    model, data = Net(), Batch.from_data_list([one for one in rg.to_pyg(dataset) if one.split == "train"])
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(60):
        optimizer.zero_grad()
        logits = model(data.x, data.edge_index, data.edge_attr, data.batch)
        torch.nn.functional.cross_entropy(logits, data.y).backward()
        optimizer.step()
    torch.save(model.state_dict(), "weights.pt")
    return model
"""


def chains(count=36):
    """Returns three tables of chains with one ring. The active ones have more double bonds."""
    rng, atoms, bonds = np.random.default_rng(0), [], []
    graphs = pd.DataFrame({"id": [f"M{number:03}" for number in range(count)]})
    graphs["label"] = np.where(np.arange(count) % 2, "inert", "active")
    graphs["split"] = np.resize(["train", "train", "train", "train", "val", "val", *["test"] * 6], count)
    for name, label in zip(graphs["id"], graphs["label"], strict=True):
        size = rng.integers(5, 8)
        atoms += [(name, f"a{atom}", rng.choice([12, 14]), 3 - (atom > 2)) for atom in rng.permutation(size)]
        for u, v in [(0, 2), *((atom, atom + 1) for atom in range(size - 1))]:
            double = rng.random() < (0.8 if label == "active" else 0.1)
            bonds.append((name, f"a{u}", f"a{v}", *(("double", 13) if double else ("single", 15))))
    atoms = pd.DataFrame(atoms, columns=["graph", "id", "mass", "valence"])
    return graphs, atoms, pd.DataFrame(bonds, columns=["graph", "source", "target", "bond", "length"])


def test_a_pyg_model_gets_a_standard_audit_whose_flips_replay_in_plain_pyg(tmp_path, monkeypatch):
    pytest.importorskip("torch_geometric")
    import torch

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    graphs, atoms, bonds = tables = chains()
    for name, table in zip(("graphs", "nodes", "edges"), tables, strict=True):
        table.to_csv(f"{name}.csv", index=False)
    Path("chemistry.py").write_text(MODEL)
    flags = "--graphs=graphs.csv --nodes=nodes.csv --edges=edges.csv --edge_features=bond,length"
    flags += " --model=chemistry.py:net --max_degree=valence --inserted_edge=any --rates=0,0.3"
    flags += " --set=anneal.effort=0.1,prbcd.steps=5,prbcd.roundings=2"
    monkeypatch.setattr(report, "files", lambda *_: {})
    results = succeed(tmp_path / "out", "audit", *flags.split(), "--metric=balanced-accuracy")
    assert "the messages of its layers" in str(results["notes"])
    rows = [row for row in results["rows"] if row["method"] == "net"]
    clean, attacked = (row["balanced_accuracy_mean"] for row in rows)

    exec(MODEL, names := {})
    (model := names["Net"]()).load_state_dict(torch.load("weights.pt"))
    tested = graphs[graphs["split"] == "test"]

    def replayed(flips):
        assert set(flips["graph"]) <= set(tested["id"])
        predicted = []
        for name in tested["id"]:
            own, edges = atoms[atoms["graph"] == name].reset_index(), {}
            for row in pd.concat([bonds, flips]).query("graph == @name").itertuples():
                pair = frozenset(own.index[own["id"].isin([row.source, row.target])])
                assert (pair in edges) == (row.change == "remove")
                if not edges.pop(pair, None):
                    edges[pair] = [row.bond == "double", row.bond == "single", row.length]
            arcs = torch.tensor([*map(list, edges)]).reshape(-1, 2).long().T
            assert (np.bincount(arcs.ravel(), minlength=len(own)) <= own["valence"]).all()
            x, rows = (torch.tensor(np.float32(of)) for of in (own[["mass", "valence"]], [*edges.values()]))
            logits = model(x, torch.hstack([arcs, arcs.flip(0)]), rows.reshape(-1, 3).repeat(2, 1), None)
            predicted.append(logits.argmax().item())
        return balanced_accuracy_score(tested["label"] == "inert", predicted)

    tried = [pd.read_csv(path) for path in Path("out/flips").iterdir()]
    assert {"add", "remove"} == set(pd.concat(tried)["change"])
    assert min(map(replayed, tried)) == pytest.approx(attacked) and attacked < clean - 0.2


def double_bonds(x, edge_index, *, edge_attr, batch):
    """Calls a graph active if its bonds are short, and reads those lengths in the table's units."""
    assert set(edge_attr[:, 2]) <= {13, 15} and ((edge_attr[:, 2] == 13) == edge_attr[:, 0]).all()
    return np.bincount(batch[edge_index[0]], edge_attr[:, 2] - 14, batch.max() + 1) + 0.5


def test_a_black_box_is_certified_as_the_same_model_in_flax_is():
    class DoubleBonds(linen.Module):
        def __call__(self, features, edges, edge_attr, batch, num_graphs):
            senders, _, weights = edges.arcs()
            total = jraph.segment_sum(weights * (edge_attr[:, 2] - 14), batch[senders], num_graphs)
            return (total[:, None] + 0.5) * np.array([[0, 1]])

    dataset = rg.read_collection(*chains(), edge_features=["bond", "length"])
    method = rg.from_flax(DoubleBonds(), params={}, task="graphs")
    options = {"beta": 0.5, "samples": 60, "seed": 0}
    outside = api.certify(dataset, model=double_bonds, **options).certificates
    inside = api.certify(rg.unscaled(dataset), model=method, **options).certificates
    assert len(set(outside.prediction) - {-1}) == 2
    jax.tree.map(np.testing.assert_array_equal, outside.prediction, inside.prediction)


def test_a_flax_model_of_whole_graphs_learns_from_the_edges_features():
    class Net(linen.Module):
        weighs: bool = True

        @linen.compact
        def __call__(self, features, edges, edge_attr, batch, num_graphs):
            senders, _, weights = edges.arcs()
            messages = linen.Dense(2)(edge_attr) * (weights[:, None] if self.weighs else 1)
            return jraph.segment_sum(messages, batch[senders], num_graphs)

    dataset = rg.read_collection(*chains(), edge_features="bond")
    results = api.train(dataset, rg.from_flax(Net(), task="graphs", epochs=60, learning_rate=0.1))
    assert results.rows[0]["accuracy_mean"] > 0.8 and results.model.edge_columns[0].name == "bond"
    with pytest.raises(rg.InputError, match="weight 0 from an absent one"):
        rg.check_edge_weights(rg.from_flax(Net(False), task="graphs"), results.model.params, dataset.graph())
    with pytest.raises(rg.InputError, match="only with task='graphs'"):
        rg.from_flax(Net()).init(KEY, rg.Graph(dataset.features, dataset.graph().adjacency), 2)


def test_a_method_must_declare_that_it_reads_the_edges_features():
    class Silent(rg.GraphGINE):
        @property
        def traits(self):
            return super().traits._replace(reads_edge_features=False)

    graph, method = rg.read_collection(*chains(), edge_features="bond").graph(), Silent(rg.PooledGINE(4, 1))
    params = method.network.init(KEY, 2, 2) | {"out": {"weight": np.eye(4, 2), "bias": np.zeros(2)}}
    with pytest.raises(rg.InputError, match="without declaring it"):
        rg.check_edge_weights(method, params, graph)


@pytest.mark.parametrize("apart", [True, False])
def test_only_a_model_that_scores_graphs_apart_is_shown_copies(apart):
    def model(x, edge_index, edge_attr, batch):
        scores = double_bonds(x, edge_index, edge_attr=edge_attr, batch=batch) + np.bincount(batch, x[:, 0])
        return scores if apart else scores - scores.mean()

    dataset = rg.read_collection(*chains(), edge_features=["bond", "length"])
    given = units.Decoder(dataset), None, units.edge_rows(dataset)
    assert rg.examine(rg.black_box(model), dataset.graph(), "ab", *given).abilities.graphs_apart == apart


def test_one_hot_columns_that_no_label_vouches_for_are_refused():
    _, atoms, bonds = chains()
    new = rg.read_collection(None, atoms, bonds, labelled=False, edge_features=["bond", "length"])
    with pytest.raises(rg.InputError, match="Write 'bond' as numeric columns"):
        units.check_categories("mine", new, True)


def test_a_list_of_pygs_graphs_is_a_collection():
    geometric = pytest.importorskip("torch_geometric.data")
    dataset = rg.unscaled(rg.read_collection(*chains(12), edge_features=["bond", "length"]))
    graphs = rg.to_pyg(dataset)
    assert (graphs[3].id, graphs[4].split) == ("M003", "val") and graphs[3].validate()
    for given in (graphs, geometric.Batch.from_data_list(graphs)):
        found = rg.from_pyg(given)
        assert found.item_ids.tolist() == dataset.item_ids.tolist() and found.ids[:2].tolist() == ["0", "1"]
        parts = [(d.features, d.pairs, d.classes, d.graph_index, *d.split) for d in (found, dataset)]
        jax.tree.map(np.testing.assert_array_equal, *parts)
        rows = [units.edge_rows(d)[d.edge_features.of_edge] for d in (found, dataset)]
        np.testing.assert_array_equal(*rows)
    assert rg.from_pyg(graphs, edge_features="").edge_features is None
    for field, value, cause in (
        ("edge_attr", None, r"Graph 5 needs edge_attr of shape \(\d+, 3\); got none"),
        ("y", graphs[5].x[:, 0], "Graph 5 has . values in y"),
        ("edge_index", graphs[5].edge_index + 1, "no edge to any other"),
        ("id", "M001", "got 11 different"),
        ("split", "valid", "the split 'valid'"),
    ):
        setattr(damaged := graphs[5].clone(), field, value)
        with pytest.raises(rg.InputError, match=cause):
            rg.from_pyg([*graphs[:5], damaged, *graphs[6:]])
