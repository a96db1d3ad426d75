"""Work that test_devices.py runs on one device, on several, and on several hosts.

As a script it takes a folder for its results, and then the flags of one host.
"""

import gc
import os
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import res_jax
from launch import cli
from res_jax.sampling import Buffers
from res_jax.voting import count_votes
from robustgraph import GCN, devices, load_dataset, registry
from robustgraph.auditing import limits
from robustgraph.models.seeds import fit_seeds

SMALL = "--set=gcn.epochs=12,gcn.hidden=8"
AUDIT = ["audit", "--methods=gcn", "--attack=mettack", "--budgets=0,3", "--seeds=3", SMALL]
AUDIT += ["--set=mettack.steps=5"]


def functions(sharded):
    """Returns arrays that no number of devices may change, and how the edges were stored."""
    from helpers import (
        KEY,
        directed_dataset,
        quick,
        tiny_dataset,
    )  # starts JAX, which a host must not do before it joins

    dataset, method = tiny_dataset(200), GCN(epochs=12, hidden=8)
    whole, graph, labels = dataset.graph(), dataset.graph(sharded=sharded), dataset.labels()
    fitted = fit_seeds(method, range(9), whole, labels, batched=True)
    tight = Buffers(round(0.2 * dataset.num_edges), 200)  # about half of the samples overflow it
    sfr = quick(registry.method("sfr"))
    fit = sfr.fit.lower(sfr, KEY, graph, labels).compile()
    params, plus = fit(KEY, graph, labels)[0], quick(registry.method("sfr-plus"))

    def loss(weights):
        return jax.numpy.sum(sfr.apply(params, graph.with_weights(weights)) ** 2)

    arcs = directed_dataset(200).graph(sharded=sharded)
    turned = jax.jit(lambda edges: edges.undirected().matrix() @ edges.out_degrees()[:, None] / 100)
    shards = [part.addressable_shards[0].data.nbytes for part in jax.tree.leaves(graph.adjacency)]
    return {
        "logits of seeds": np.stack([method.apply(params, whole) for params in fitted]),
        "votes": count_votes(method, fitted[8], whole, KEY, 0.8, 75, buffers=tight),
        "sharded logits": np.asarray(sfr.apply(params, graph)),
        "sharded arcs": np.asarray(method.apply(method.fit(KEY, arcs, labels)[0], arcs)),
        "sharded arcs made undirected": np.asarray(turned(arcs.adjacency)),
        "sharded consensus": np.asarray(plus.apply(plus.fit(KEY, graph, labels)[0], graph)),
        "sharded gradient": devices.on_host(jax.grad(loss)(graph.adjacency.weights))[: dataset.num_edges],
        "sharded votes": res_jax.certify(KEY, res_jax.Smoothed(sfr), params, graph, 30).votes_top,
        "pairs on a device": graph.adjacency.pairs.addressable_shards[0].data.shape[0],
        "bytes on a device": sum(shards),
        "gathers": sum(fit.as_text().count(name) for name in ("all-gather", "all-to-all")),
    }


def commands(folder, flags=()):
    """Runs an audit twice, then certifies with too little memory for all the edges on one device."""
    assert cli.run([*AUDIT, f"--out={folder}/audit", *flags]) == 0
    assert cli.run([*AUDIT, f"--out={folder}/audit"]) == 0
    assert cli.run([*AUDIT, "--seed=1", f"--out={folder}/audit"]) == 2
    short = (limits.method_memory(GCN(), load_dataset("synthetic")) - 1000) / 2**30
    with mock.patch.dict(os.environ, {"ROBUSTGRAPH_MEMORY_GB": str(short)} if jax.device_count() > 1 else {}):
        assert cli.run(["certify", "--method=gcn", SMALL, "--samples=30", f"--out={folder}/certify"]) == 0


if __name__ == "__main__":
    jax.config.update("jax_disable_most_optimizations", True)
    gc.disable()  # collecting slows tracing, and this process is short-lived
    folder, flags = Path(sys.argv[1]), sys.argv[2:]
    if flags:
        commands(folder, flags)
        assert cli.run([*AUDIT, f"--seed={jax.process_index()}", f"--out={folder}/unequal"]) == 2
    else:
        commands(folder)
        np.savez(folder / "functions.npz", **functions(sharded=True))
