"""The most neighbours that each atom of a molecule can have."""

import numpy as np

from robustgraph.data.dataset import Dataset
from robustgraph.graphs import pairs as pair_sets

VALENCES = {1: 1, 5: 3, 6: 4, 7: 3, 8: 2, 9: 1, 14: 4, 15: 5, 16: 6, 17: 1, 33: 5, 34: 6, 35: 1, 53: 1}
"""The greatest usual valence, by atomic number. Other elements, such as the metals, get no limit."""


def with_valences(dataset: Dataset, atomic_numbers: np.ndarray) -> Dataset:
    """Makes the valences the default of `max_degree`. An atom that has more neighbours may keep that many."""
    elements, places = np.unique(atomic_numbers, return_inverse=True)
    usual = np.array([VALENCES.get(element, np.inf) for element in elements.tolist()], np.float32)[places]
    limits = np.maximum(usual, pair_sets.degrees(dataset.pairs, dataset.num_nodes))
    return dataset.replace(set_aside={"valence": limits}, degree_column="valence")
