"""Writes three tables of invented molecules, of which about 3% are active, and two of untested ones.

An optional argument sets how many molecules have been tested.
"""

import sys

import numpy as np
import pandas as pd

ELEMENTS = {"C": (6, 4), "N": (7, 3), "O": (8, 2), "S": (16, 2)}  # the atomic number and the valence
rng = np.random.default_rng(0)


def molecule(name: str, active: bool) -> tuple[list[tuple], list[tuple]]:
    """Grows a tree atom by atom, and closes a ring. Active ones have more double bonds."""
    elements = ["C", *rng.choice(list(ELEMENTS), rng.integers(13, 20), p=[0.75, 0.15, 0.07, 0.03])]
    ids = [f"{element}{number}" for number, element in enumerate(elements, 1)]
    free, bonds = np.array([ELEMENTS[element][1] for element in elements]), {}
    for new in range(1, len(ids)):
        old = rng.choice(np.flatnonzero(free[:new]))
        has_room = min(free[old], free[new]) >= 2 and free[: new + 1].sum() > 4
        bonds[old, new] = 2 if has_room and rng.random() < (0.9 if active else 0.08) else 1
        free[[old, new]] -= bonds[old, new]
    if len(ring := np.sort(rng.permutation(np.flatnonzero(free))[:2])) == 2:
        bonds.setdefault(tuple(ring), 1)
    atoms = [(name, atom, element, *ELEMENTS[element]) for atom, element in zip(ids, elements, strict=True)]
    return atoms, [(name, ids[u], ids[v], ("single", "double")[order - 1]) for (u, v), order in bonds.items()]


def write(prefix: str, ids: list[str], active: np.ndarray) -> None:
    atoms, bonds = zip(*map(molecule, ids, active), strict=True)
    for name, rows, columns in (
        ("atoms", atoms, ["graph", "id", "element", "atomic_number", "valence"]),
        ("bonds", bonds, ["graph", "source", "target", "bond"]),
    ):
        table = pd.DataFrame([row for own in rows for row in own], columns=columns)
        table.to_csv(f"{prefix}{name}.csv", index=False)


numbers = np.arange(int(sys.argv[1]) if len(sys.argv) > 1 else 990)
active = numbers % 33 == 0
tested = {
    "id": [f"MOL-{number:04}" for number in numbers],
    "label": np.where(active, "active", "inactive"),
    "split": np.array(["train", "val", "test", "train", "train"])[numbers % 5],
}
pd.DataFrame(tested).to_csv("molecules.csv", index=False)
write("", tested["id"], active)
write("new_", [f"NEW-{number}" for number in range(1, 9)], np.arange(8) % 4 == 0)
