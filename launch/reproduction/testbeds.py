"""The data sets of one table, each loaded once, and the testbeds on which its cases share clean models."""

import dataclasses
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from launch.reproduction.design import Case
from robustgraph import Accuracy, Dataset, InputError, load_dataset
from robustgraph.auditing.testbed import Testbed
from robustgraph.files import PathLike
from robustgraph.fingerprints import fingerprint
from robustgraph.threats.budget import budget_for


@dataclasses.dataclass(eq=False)
class Testbeds:
    cases: Sequence[Case]
    seeds: list[int]
    data_dir: PathLike | None
    _datasets: dict[str, Dataset | InputError] = dataclasses.field(default_factory=dict)
    _digests: dict[str, str] = dataclasses.field(default_factory=dict)
    _forms: dict[Any, Dataset] = dataclasses.field(default_factory=dict)
    _shared: dict[Any, Testbed] = dataclasses.field(default_factory=dict)
    _lock: Any = dataclasses.field(default_factory=threading.Lock)

    def dataset(self, name: str) -> Dataset:
        """Loads a data set, or raises the same error each time without trying again."""
        if name not in self._datasets:
            try:
                dataset = load_dataset(name, self.data_dir)
                # RES gives accuracies for every collection, however rare a class is.
                self._datasets[name] = (
                    dataset.replace(metric=Accuracy()) if dataset.task == "graphs" else dataset
                )
            except InputError as error:
                self._datasets[name] = error
        if isinstance(found := self._datasets[name], InputError):
            raise found
        return found

    def formed(self, case: Case) -> Dataset:
        """Returns the data set in the form that the case attacks."""
        loaded, key = self.dataset(case.dataset), (case.dataset, case.made_on)
        if case.made_on and key not in self._forms:
            self._forms[key] = case.made_on.of(loaded, loaded)
        return self._forms.get(key, loaded)

    def budget(self, case: Case) -> int:
        return case.flips_a_target or budget_for(case.rate, self.dataset(case.dataset).edges_at_stake)

    def most_flips(self, name: str) -> int:
        return max(self.budget(case) for case in self.cases if case.dataset == name)

    def digest(self, name: str) -> str:
        """Stands for all the testbeds of one data set."""
        if name not in self._digests:
            self._digests[name] = fingerprint(self.dataset(name), self.most_flips(name), self.seeds)
        return self._digests[name]

    def of(self, case: Case, dataset: Dataset, nodes: np.ndarray | None = None, tag: Any = None) -> Testbed:
        """Returns a testbed on a form of the case's data set, which scores `nodes`, or else the test nodes.

        Those with the same form, split and `tag` share their clean models. One data set's models are kept.
        """
        nodes = dataset.split.test if nodes is None else nodes
        with self._lock:
            self._shared = {key: kept for key, kept in self._shared.items() if key[0] == case.dataset}
            first = self._shared.setdefault(
                (case.dataset, case.made_on, dataset.name, dataset.split.train.tobytes(), tag),
                Testbed(dataset, nodes, self.seeds, self.most_flips(case.dataset)),
            )
        same = np.array_equal(first.nodes, nodes)
        return first if same else dataclasses.replace(first, dataset=dataset, nodes=nodes)
