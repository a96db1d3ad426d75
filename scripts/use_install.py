"""What scripts/check-installs runs in each fresh environment, which has nothing but the project in it.

It runs the Python examples of the pages that it is given. Then it uses the dependencies that those and an
audit leave out, so that their lower bounds are proved too.
"""

import re
import sys
from pathlib import Path

import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd

import robustgraph as rg


def run_examples(page: Path) -> None:
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert blocks, f"{page} has no examples"
    for block in blocks:
        # The blank lines make a traceback point into the page.
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(page), "exec"), namespace)


def read_every_format() -> None:
    ids = [f"n{index}" for index in range(20)]
    nodes = pd.DataFrame({"id": ids, "label": ["a", "b"] * 10, "size": np.sin(np.arange(20))})
    edges = pd.DataFrame({"source": ids[:-1], "target": ids[1:]})
    for suffix, write in (("parquet", pd.DataFrame.to_parquet), ("xlsx", pd.DataFrame.to_excel)):
        write(nodes, f"nodes.{suffix}", index=False)
        write(edges, f"edges.{suffix}", index=False)
    graph = nx.from_pandas_edgelist(edges)
    nx.set_node_attributes(graph, nodes.set_index("id").to_dict("index"))
    nx.write_graphml(graph, "graph.graphml")
    for dataset in (
        rg.read_dataset("edges.parquet", "nodes.parquet"),
        rg.read_dataset("edges.xlsx", "nodes.xlsx"),
        rg.read_dataset("graph.graphml"),
        rg.from_networkx(graph),
    ):
        assert (dataset.num_nodes, dataset.num_edges, dataset.num_classes) == (20, 19, 2), dataset


def store_half_precision() -> None:
    weights = jnp.arange(3, dtype=jnp.bfloat16)
    rg.save_model("half.safetensors", rg.SavedModel("net", {}, {"weights": weights}, ("a", "b"), (), {}))
    loaded = rg.load_model("half.safetensors").params["weights"]
    assert loaded.dtype == weights.dtype and (loaded == weights).all()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        run_examples(Path(name))
    read_every_format()
    store_half_precision()
