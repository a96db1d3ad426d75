"""A fingerprint changes with whatever could change a figure, and with nothing else."""

import threading

import numpy as np
import pytest
from command_helpers import DATASET

import robustgraph as rg
from launch.flag_names import as_flags
from robustgraph.auditing.named import Named
from robustgraph.fingerprints import OpaqueError, fingerprint

SOURCE = """
import jax
import robustgraph as rg

SCALE = 1.0

def helper(x):
    return SCALE * x

def init(key, features, edges, num_classes):
    return jax.numpy.zeros((features.shape[1], num_classes))

def apply(params, features, edges, key=None):
    return helper(rg.propagate(edges, features @ params))

method = rg.from_functions(init, apply, epochs=5)
"""


def own_method(source=SOURCE):
    exec(source, namespace := {"__name__": "mine"})
    return namespace["method"]


def test_a_users_code_counts_by_what_it_does():
    same = fingerprint(own_method())
    assert fingerprint(own_method("# a comment\n\n" + SOURCE + "UNUSED = 1")) == same
    for old, new in (("1.0", "2.0"), ("SCALE * x", "SCALE + x"), ("zeros", "ones"), ("epochs=5", "epochs=6")):
        assert fingerprint(own_method(SOURCE.replace(old, new))) != same


def test_data_counts_by_its_content():
    values = [
        np.zeros(4),
        np.zeros(4, int),
        np.zeros((2, 2)),
        [0, 0],
        [[0], 0],
        "0",
        0,
        0.0,
        DATASET,
        rg.GCN(),
    ]
    values += [DATASET.replace(pairs=DATASET.pairs[1:]), rg.GCN(hidden=3)]
    assert len(set(map(fingerprint, values))) == len(values)
    assert fingerprint(DATASET.replace(pairs=DATASET.pairs[::-1])) == fingerprint(DATASET)


def test_what_cannot_be_read_is_never_taken_for_the_same():
    method = own_method(SOURCE.replace("1.0", "__import__('threading').Lock()"))
    with pytest.raises(OpaqueError):
        fingerprint(threading.Lock())
    assert Named("mine", method).digest != Named("mine", method).digest


def test_a_command_shows_arguments_as_its_flags():
    text = "Pass `overwrite=True`, `rates=[0, 0.1]`, `settings`, `directed=False`, `id=COLUMN` or `other=1`."
    assert as_flags(text, {"overwrite", "rates", "set", "directed", "id"}) == (
        "Pass --overwrite, --rates=0,0.1, --set, --nodirected, --id=COLUMN or `other=1`."
    )
