"""`certify` over several seeds, and its plots."""

import numpy as np
import pytest
from command_helpers import DATASET, SETTINGS

import robustgraph as rg
from launch import api


def test_several_seeds_are_the_single_runs_pooled(tmp_path):
    options = {"method": "gcn", "settings": SETTINGS, "beta": 0.7, "samples": 50}
    both = api.certify(DATASET, seed=3, seeds=2, out=tmp_path, **options)
    singles = [api.certify(DATASET, seed=seed, **options) for seed in (3, 4)]
    (row,), rows = both.rows, [single.rows[0] for single in singles]
    accuracies = [one["accuracy_mean"] for one in rows]
    assert (row["seeds"], row["accuracy_by_seed"]) == (2, accuracies)
    assert (row["accuracy_mean"], row["accuracy_std"]) == pytest.approx(
        (np.mean(accuracies), np.std(accuracies))
    )
    for name in ("certified_at_0", "certified_at_1", "no_edge_accuracy", "unsmoothed_accuracy"):
        assert row[name] == pytest.approx(np.mean([one[name] for one in rows]))
    assert (singles[0].certificates.votes_top != singles[1].certificates.votes_top).any()
    np.testing.assert_array_equal(both.certificates.votes_top, singles[0].certificates.votes_top)
    assert (tmp_path / "plots/certified-insertions.png").read_bytes().startswith(b"\x89PNG")

    with pytest.raises(rg.InputError, match="go with no `model`"):
        api.certify(DATASET, model=both.model, seeds=2)
    with pytest.raises(rg.InputError, match="seeds"):
        api.certify(DATASET, seeds=0, **options)
