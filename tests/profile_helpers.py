"""A small table of accounts with every kind of column, and a checker that reads only the files."""

import numpy as np
import pandas as pd

import robustgraph as rg

COUNT = 40
FEATURES = ["amount", "logins", "verified", "plan", "is_a", "is_b", "score"]
QUICK = {"gcn.epochs": 30}


def tables():
    rng = np.random.default_rng(0)
    bad = np.arange(COUNT) % 2
    team = rng.integers(0, 2, COUNT)
    nodes = pd.DataFrame(
        {
            "id": [f"u{number}" for number in range(COUNT)],
            "label": np.where(bad, "fraud", "honest"),
            "split": np.repeat(["train", "val", "test"], [14, 6, 20]),
            "amount": np.round(500 + 150 * bad + rng.normal(0, 80, COUNT), 2),
            "logins": rng.poisson(12 + 8 * bad),
            "verified": (rng.random(COUNT) < 0.75 - 0.5 * bad).astype(int),
            "plan": np.array(["free", "=pro", "équipe"])[(bad + (rng.random(COUNT) < 0.4)) % 3],
            "is_a": team,
            "is_b": 1 - team,
            "score": rng.normal(0.3 * bad, 0.2),
        }
    )
    pairs = {tuple(sorted(pair)) for pair in rng.integers(0, COUNT, (110, 2)).tolist()}
    pairs = np.array(sorted(p for p in pairs if p[0] != p[1] and (sum(p) % 2 == 0 or p[0] % 5 == 0)))
    return pd.DataFrame(nodes["id"].to_numpy()[pairs], columns=["source", "target"]), nodes


EDGES, NODES = tables()
DATA = rg.read_dataset(EDGES, NODES)


def table(path):
    """Reads one of our files as another program would."""
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    return frame.map(lambda cell: cell.removeprefix("'"))


def assert_valid(column, text):
    """The value is one that the column could hold."""
    real = NODES[column]
    if column == "plan":
        assert text in set(real)
        return
    assert real.min() <= float(text) <= real.max()
    if real.dtype.kind == "i":
        assert text.isdigit()
    if column == "amount":
        assert len(text.partition(".")[2]) <= 2


def edited_tables(folder):
    """Applies the files of an attack with pandas alone."""
    nodes, flips = NODES.astype(object), table(folder / "flips.csv")
    if (folder / "feature_edits.csv").exists():
        for node, column, _, new in table(folder / "feature_edits.csv").to_numpy():
            nodes.loc[nodes["id"] == node, column] = new
    if (folder / "injected.csv").exists():
        nodes = pd.concat([nodes, table(folder / "injected.csv")])
    assert set(flips["change"]) <= {"add"}
    return pd.concat([EDGES, flips[["source", "target"]]]), nodes.astype(str)
