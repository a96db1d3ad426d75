"""The supervised classifier of whole graphs selects its epoch on the validation graphs."""

import dataclasses

import numpy as np
import pytest
from helpers import KEY, softmax, tiny_collection

from robustgraph import GraphClassifier, PooledNetwork

DATASET = tiny_collection()
METHOD = GraphClassifier(PooledNetwork("gcn", 4, 1), epochs=12, learning_rate=0.05, batch_size=3, keep="loss")


def test_the_weights_are_those_of_the_epoch_with_the_lowest_validation_loss():
    graph, honest = DATASET.graph(), DATASET.labels()
    # With wrong validation labels, training ends up doing harm there.
    misled = honest.replace(val=honest.val.replace(classes=(honest.val.classes + 1) % 3))
    kept = []
    for labels in (honest, misled):
        params, history = METHOD.fit(KEY, graph, labels)
        chances = softmax(np.asarray(METHOD.apply(params, graph)))[labels.val.nodes, labels.val.classes]
        assert np.isfinite(history.val_loss).sum() == METHOD.epochs < len(history.loss)
        assert -np.log(chances).mean() == pytest.approx(np.nanmin(history.val_loss), rel=1e-4)
        kept.append(history.kept_epoch)
    assert kept[1] < kept[0]
    assert GraphClassifier().keep != "last"
    _, history = dataclasses.replace(METHOD, keep="last").fit(KEY, graph, misled)
    assert history.kept_epoch == len(history.loss)
