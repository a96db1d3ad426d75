"""A perturbation's three parts, against dense matrices."""

import numpy as np
import pytest
from helpers import KEY, adjacency_matrix, tiny_collection, tiny_dataset

import robustgraph as rg
from attacks import Knowledge, Random, Threat

DATASET = tiny_dataset(24)
SPARSE = DATASET.graph()
DENSE = SPARSE.replace(features=SPARSE.features.todense())
FEATURES = np.asarray(DENSE.features)
ROWS = np.float32(np.arange(2 * 90).reshape(2, 90) % 7 == 0)


def whole(graph):
    set_column = int(FEATURES[3].argmax())
    edits = rg.FeatureEdits.create(graph, [3, 5], [set_column, 1], [0.0, 2.5])
    injected = rg.InjectedNodes.create(graph, ROWS, [(24, 0), (7, 24), (25, 24)])
    return DATASET.perturbation([DATASET.pairs[0], (0, 23)]).with_node_edits(edits, injected), set_column


@pytest.mark.parametrize("graph", [SPARSE, DENSE], ids=["sparse", "dense"])
def test_all_three_parts_are_applied(graph):
    perturbation, set_column = whole(graph)
    attacked = perturbation.apply(graph, DATASET.labels())

    features = np.vstack([FEATURES, ROWS])
    features[3, set_column], features[5, 1] = 0, 2.5
    flips = adjacency_matrix([DATASET.pairs[0], (0, 23), (24, 0), (7, 24), (25, 24)], 26)
    assert type(attacked.features) is type(graph.features)
    np.testing.assert_array_equal(attacked.features @ np.eye(90, dtype=np.float32), features)
    np.testing.assert_array_equal(
        attacked.adjacency.matrix().todense(), abs(adjacency_matrix(DATASET.pairs, 26) - flips)
    )
    assert (len(perturbation), perturbation.spent) == (6, rg.Budget(2, 2, 2, 3))


def test_a_budget_covers_only_what_is_within_each_of_its_limits():
    spent, limits = whole(DENSE)[0].spent, {"feature_edits": 2, "injected_nodes": 2, "injected_degree": 3}
    assert Threat(2, **limits).full_budget.covers(spent)
    for kind, limit in limits.items():
        assert not Threat(9, **limits | {kind: limit - 1}).full_budget.covers(spent)


def test_no_part_is_silently_lost(tmp_path):
    perturbation = whole(DENSE)[0]
    np.testing.assert_array_equal(
        DATASET.perturbed(perturbation).graph().features.todense(), perturbation.apply(DENSE).features
    )
    with pytest.raises(rg.InputError, match="2 feature edits"):
        rg.write_flips(tmp_path / "flips.csv", DATASET, perturbation)
    knowledge = Knowledge(DATASET.labels(), DATASET.test_labels())
    with pytest.raises(rg.InputError, match=r"only flips edges.*3 injected nodes"):
        Random()(KEY, DENSE, knowledge, Threat(2, injected_nodes=3, injected_degree=1))


def test_feature_edits_are_refused_on_other_features():
    with pytest.raises(rg.InputError, match="other features"):
        whole(DENSE)[0].apply(DENSE.replace(features=DENSE.features + 1))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rg.FeatureEdits.create(DENSE, [24], [0], [1]), "node must be an index from 0 to 23"),
        (lambda: rg.FeatureEdits.create(SPARSE, [0], [-1], [1]), "column must be an index from 0 to 89"),
        (lambda: rg.FeatureEdits.create(DENSE, [0, 0], [1, 1], [1, 2]), "only once"),
        (lambda: rg.FeatureEdits.create(DENSE, [0, 1], [1], [1]), "one length"),
        (lambda: rg.FeatureEdits.create(DENSE, [0], [1], [np.nan]), "finite"),
        (lambda: rg.InjectedNodes.create(DENSE, ROWS[:, :5], []), r"\(nodes, 90\)"),
        (lambda: rg.InjectedNodes.create(DENSE, ROWS, [(0, 1)]), "one is new"),
        (lambda: rg.InjectedNodes.create(DENSE, ROWS, [(0, 24), (24, 0)]), "distinct"),
        (lambda: rg.InjectedNodes.create(DENSE, ROWS, [(0, 26)]), "names node 26"),
        (lambda: rg.InjectedNodes.create(tiny_collection().graph(), ROWS[:, :4], []), "collection"),
    ],
)
def test_bad_edits_are_refused_with_their_cause(make, cause):
    with pytest.raises(rg.InputError, match=cause):
        make()
