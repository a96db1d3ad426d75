"""How an outside model is called: `model(x, edge_index)`, on the edges that are really there."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from robustgraph.errors import InputError, counted
from robustgraph.graphs.graph import Graph
from robustgraph.notes import Note
from robustgraph.plugins import users_traceback
from robustgraph.sizes import Sizes


class Inputs(NamedTuple):
    """The arguments of one call. `edge_index` holds both directions of an undirected edge."""

    x: np.ndarray
    edge_index: np.ndarray
    edge_weight: np.ndarray | None
    batch: np.ndarray | None
    edge_attr: np.ndarray | None

    @classmethod
    def of(
        cls, x: np.ndarray, graph: Graph, pairs: np.ndarray, weights: np.ndarray, rows: np.ndarray | None
    ) -> "Inputs":
        """Lists the arcs of `pairs` in their order, and then any reverses. `rows` are their features."""
        if not graph.adjacency.directed:
            pairs, weights = np.concatenate([pairs, pairs[:, ::-1]]), np.tile(weights, 2)
            rows = None if rows is None else np.tile(rows, (2, 1))
        batch = None if graph.graph_index is None else np.asarray(graph.graph_index.of_node, np.int64)
        arcs = np.ascontiguousarray(pairs.T, np.int64)
        return cls(x, arcs, weights.astype(np.float32) if graph.adjacency.weighted else None, batch, rows)

    def sorted(self) -> "Inputs":
        """Orders the arcs by sender, as PyG's own data sets do."""
        order = np.argsort(self.edge_index[0] * len(self.x) + self.edge_index[1], kind="stable")
        return self._with_arcs(order)

    def _with_arcs(self, places: np.ndarray) -> "Inputs":
        weights, rows = (None if of is None else of[places] for of in (self.edge_weight, self.edge_attr))
        arcs = np.take(self.edge_index, places, axis=1)
        return self._replace(edge_index=arcs, edge_weight=weights, edge_attr=rows)

    @property
    def _keywords(self) -> dict[str, np.ndarray]:
        given = {"edge_attr": self.edge_attr, "batch": self.batch}
        return {name: array for name, array in given.items() if array is not None}

    def given_to(
        self, function: Callable[..., Any], convert: Callable[[np.ndarray], Any], **more: Any
    ) -> Any:
        arguments = [
            convert(part) for part in (self.x, self.edge_index, self.edge_weight) if part is not None
        ]
        return function(*arguments, **{name: convert(part) for name, part in self._keywords.items()}, **more)

    @property
    def signature(self) -> str:
        weight = ", edge_weight" * (self.edge_weight is not None)
        return f"(x, edge_index{weight}{''.join(f', {name}={name}' for name in self._keywords)})"


@contextlib.contextmanager
def users_code(name: str, inputs: Inputs) -> Iterator[None]:
    """Turns an exception in the user's code into a message that shows their own frames."""
    try:
        yield
    except Exception as error:
        nodes, columns = inputs.x.shape
        unweighted = " `weight=''` leaves the weights out." * (inputs.edge_weight is not None)
        rows = inputs.edge_attr
        carried = "" if rows is None else f" with {counted(rows.shape[1], 'column')} in edge_attr"
        unnamed = " Name its columns in `edge_features`." * (rows is None and "edge_attr" in str(error))
        raise InputError(
            f"{name}{inputs.signature} failed on {nodes:,} nodes with {columns:,} feature columns and "
            f"{inputs.edge_index.shape[1]:,} arcs{carried}.{unweighted}{unnamed}\n{users_traceback(error)}"
        ) from error


class Relaxation(Protocol):
    """A form of the model in which each arc has a presence from 0 to 1. It only ever proposes edits."""

    @property
    def route(self) -> str:
        """What the gradient passes through, in words."""
        ...

    @property
    def is_quicker(self) -> bool:
        """Whether it beats the untouched model on a whole graph."""
        ...

    def __call__(self, inputs: Inputs, presence: np.ndarray, seed: int | None) -> np.ndarray: ...

    def with_slopes(
        self, inputs: Inputs, presence: np.ndarray, seed: int | None, in_x: bool = False
    ) -> tuple[np.ndarray, Callable[[np.ndarray], list[np.ndarray]]]:
        """Returns the output, and what pulls a gradient in that back to the presences and, if asked, to x."""
        ...


@dataclasses.dataclass(frozen=True, eq=False)
class Caller:
    """Runs a plain function. Each call gets its own NumPy arrays, which it may therefore change."""

    model: Any

    def __call__(self, inputs: Inputs, seed: int | None) -> Any:
        """`seed` is for a model that is meant to be random, where its noise can be seeded."""
        return inputs.given_to(self.model, np.copy)

    def takes(self, keyword: str) -> bool:
        try:
            parameters = inspect.signature(self._function).parameters
        except ValueError:  # compiled code may not tell
            return True
        return keyword in parameters or any(part.kind is part.VAR_KEYWORD for part in parameters.values())

    @property
    def _function(self) -> Callable[..., Any]:
        return self.model

    def retrained(self, retrain: Callable[..., Any], inputs: Inputs, seed: int) -> "Caller":
        if not callable(model := inputs.given_to(retrain, np.copy)):
            raise TypeError(f"It must return the trained model; got a {type(model).__name__}.")
        return Caller(model)

    def relaxations(self) -> Iterator[Relaxation]:
        """Yields the ways in which a gradient may be had. None is trusted before it is tested."""
        return iter(())

    def notes(self, name: str) -> list[Note]:
        return []

    def seconds(self, sizes: Sizes) -> float:
        """Estimates one call. It is never measured, or an attack's effort would depend on the clock."""
        return 0.001 + 0.01 * sizes.coras


@dataclasses.dataclass(eq=False)
class Meter:
    """Counts the calls of one model, and keeps them within a limit."""

    limit: int | None = None
    count: int = 0

    def tick(self, name: str) -> None:
        if self.limit is not None and self.count >= self.limit:
            raise InputError(
                f"{name} has had the {self.limit:,} queries that `max_queries` allows, and the job is not "
                "done. Allow more, or ask for fewer budgets or `samples`."
            )
        self.count += 1
