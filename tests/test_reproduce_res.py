"""RES's tables on tiny graphs: each control and variant is what its label says."""

import pytest
from helpers import quick, tiny_collection, tiny_dataset

from launch import api
from launch.reproduction import catalog, testbeds
from robustgraph import registry


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    datasets = {"synthetic": tiny_dataset(), "mutag": tiny_collection()}
    monkeypatch.setattr(testbeds, "load_dataset", lambda name, data_dir: datasets[name])


def test_the_ablations_remove_the_edges_that_their_names_say():
    experiment = catalog.experiment("res-ablation")
    cells = experiment.measurements(
        ["cora-planetoid"], {"res-grace": registry.method("res-grace")}, [0], {}, "paper"
    )
    methods = {cell.variant.label: cell.method for cell in cells}
    for views in range(3):
        for at_test in range(2):
            method = methods[f"RES_{views}S{at_test}S"]
            assert (method.noisy_views, method.training_beta, method.beta) == (views, 1, at_test)
    authors = methods["res-grace"].base
    assert (authors.temperature, authors.dropout, authors.epochs, authors.weight_decay) == (
        0.1,
        0.5,
        500,
        1e-5,
    )


def test_a_model_that_drops_every_edge_scores_as_its_control_under_attack():
    results = api.reproduce(
        "res-robustness",
        datasets="synthetic",
        methods={"res-dgi": quick(registry.method("res-dgi"))},
        rates=[0, 0.15],
        seeds=1,
        settings={"res-dgi.beta": 1.0},
    )
    rows = {row["attack"]: row for row in results.rows}
    assert {row["status"] for row in rows.values()} == {"done"} and rows["nettack"]["flips"] == 3 * 3
    assert rows["none"]["accuracy_mean"] == rows["no edges"]["accuracy_mean"]


@pytest.mark.exhaustive
def test_the_table_of_graphs_has_certificates_with_their_curves(tmp_path):
    method = quick(registry.method("res-graphcl", "graphs"))
    results = api.reproduce(
        "res-graphs", datasets="mutag", methods={"res-graphcl": method}, rates=[0], seeds=1, out=tmp_path
    )
    _, certified, control = results.rows
    assert certified["no_edge_accuracy"] == pytest.approx(control["accuracy_mean"])
    assert certified["insertions"][0] == pytest.approx(certified["accuracy_mean"])
    assert certified["certified_at_1"] > certified["certified_at_2"] == 0  # two insertions need β² > 1/2
    assert (tmp_path / "plots/mutag-insertions.svg").exists()
