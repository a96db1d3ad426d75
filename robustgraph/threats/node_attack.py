"""The attacks that add nodes or edit features. Their base classes enforce the threat, as the ledger does."""

import abc
import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from robustgraph.errors import CannotAttackError, InputError
from robustgraph.graphs.graph import Graph
from robustgraph.graphs.sparse import as_indices, dense_rows, on_host
from robustgraph.threats.attack import Attack, Info, Knowledge
from robustgraph.threats.domain import FeatureDomain
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.node_edits import FeatureEdits, InjectedNodes
from robustgraph.threats.perturbation import Perturbation
from robustgraph.threats.threat import Threat
from robustgraph.threats.victim import Victim


@dataclasses.dataclass(frozen=True)
class NodeAttack(Attack):
    """An attack on a trained victim that flips no edge. Subclass `InjectionAttack` or `FeatureAttack`."""

    modes, scopes = ("evasion",), ("global",)
    knows_test_labels, victim_loss, takes_direction = True, "tanh-margin", True

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        return {}

    @abc.abstractmethod
    def extended(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger, threat: Threat
    ) -> tuple[Perturbation, Info]:
        """Returns `knowledge.base` with this attack's edits. `graph` and `ledger` are those after it."""

    def __call__(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, threat: Threat
    ) -> tuple[Perturbation, Info]:
        """Returns `knowledge.base`, if any, together with the new edits. `info["spared"]` is what is left."""
        knowledge, limit = self.checked(graph, knowledge, threat), threat.limit(self.edits)
        edges, train = graph.adjacency, knowledge.labels.train.nodes
        found = knowledge.base
        if found is None and threat.budget:
            raise InputError(
                f"{type(self).__name__} flips no edge, so its figure would ignore the threat's flips. Set "
                "its `budget` to 0, or give another attack's flips as the `base` of its Knowledge."
            )
        if found is None:
            found = Perturbation.create(
                (), edges.present_pairs(), graph.num_nodes, train, None, edges.directed
            )
        if found.injected is not None or found.spent.of(self.edits):
            raise InputError(
                "Edits are made in the order flips, feature edits, new nodes, and each kind once."
            )
        info: Info = {}
        if limit and self.reaches(knowledge.victim.abilities.uses_edges):
            # Constraints cap a node's room at the budget, which here has to cover edits of every kind.
            most = len(found) + limit * max(threat.injected_degree, 1)
            ledger = Ledger(graph, dataclasses.replace(threat, budget=most), False, knowledge.targets.nodes)
            ledger.check(found.pairs)
            ledger.adopt(found.pairs)
            domain = knowledge.domain or FeatureDomain.measure(on_host(graph.features))
            knowledge = knowledge._replace(base=found, domain=domain)
            found, info = self.extended(key, found.apply(graph), knowledge, ledger, threat)
        return found, {"notes": []} | info | {"shortfall": 0, "spared": limit - found.spent.of(self.edits)}


class Newcomers(NamedTuple):
    """What may be injected: `num_nodes` nodes of `degree` edges each, with rows from `domain`."""

    num_nodes: int
    degree: int
    room: np.ndarray
    """How many of them may link to each real node."""
    domain: FeatureDomain


@dataclasses.dataclass(frozen=True)
class InjectionAttack(NodeAttack):
    """Adds nodes, and links them to real ones. On a directed graph each arc starts at the new node."""

    edits = "nodes"

    @abc.abstractmethod
    def inject(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, allowed: Newcomers
    ) -> tuple[np.ndarray, np.ndarray, Info]:
        """Returns the new rows, their links as (row, real node), and diagnostics."""

    def extended(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger, threat: Threat
    ) -> tuple[Perturbation, Info]:
        base, domain = knowledge.base, knowledge.domain
        assert base is not None and domain is not None
        room = np.minimum(ledger.rules.room_for_links(), threat.injected_nodes).astype(int)
        limits = (constraint.injected_degree() for constraint in threat.all_constraints)
        if not (degree := min(threat.injected_degree, int(np.count_nonzero(room)), *limits)):
            raise CannotAttackError(
                "The threat lets no new node link to a real one, so no attack can act. Loosen "
                "`inject_degree`, `protected`, `node_budget`, `degree_share` or `max_degree`."
            )
        domain = domain.widened() if threat.injected_range == "global" else domain
        check_takes_new_nodes(knowledge.victim, graph, domain)
        allowed = Newcomers(threat.injected_nodes, degree, room, domain)
        rows, links, info = self.inject(key, graph, knowledge, allowed)
        used, sources = np.unique(links[:, 0], return_inverse=True)
        if not len(used):
            return base, info
        pairs = np.column_stack([graph.num_nodes + sources, links[:, 1]])
        injected = InjectedNodes.create(graph, domain.snapped(rows[used]), pairs)
        filled = np.count_nonzero((injected.features != domain.stored_range()[0])[:, domain.optional], axis=1)
        has_any = _ones_by_group(domain, domain.high[None]) > 0
        _insist(
            threat,
            nodes=len(used) <= allowed.num_nodes,
            degrees=injected.degrees.max() <= degree,
            links=(links[:, 1] < len(room)).all()
            and (np.bincount(links[:, 1], None, len(room)) <= room).all(),
            sparsity=filled.max() <= domain.most_filled,
            categories=(_ones_by_group(domain, injected.features) == has_any).all(),
        )
        return base.with_node_edits(base.feature_edits, injected), info


class Editable(NamedTuple):
    """What may be edited: a block of the feature matrix, with values as the model reads them."""

    nodes: np.ndarray
    columns: np.ndarray
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """The block now, and the valid ends between which each entry stays."""
    budget: int
    room: np.ndarray
    """How many cells may change in all, and at each of `nodes`."""
    domain: FeatureDomain
    rows: np.ndarray
    """The whole rows of `nodes`."""

    def snapped(self, block: np.ndarray) -> np.ndarray:
        """Rounds the entries that differ from `start` to valid values. A number and its mark go together."""
        moved, fields = block != self.start, self.domain.field[self.columns]
        between = moved & (block != self.low) & (block != self.high)
        for mark in np.flatnonzero(self.domain.is_mark[self.columns]):
            cell = fields == fields[mark]
            between[:, cell] |= (
                moved[:, [mark]] | (moved[:, cell].any(axis=1) & (block[:, mark] > 0))[:, None]
            )
        if not len(changed := np.flatnonzero(between.any(axis=1))):
            return block
        rows, rounded = self.rows[changed], block.copy()
        rows[:, self.columns] = block[changed]
        rounded[changed] = self.domain.snapped(rows)[:, self.columns]
        return np.where(between, np.clip(rounded, self.low, self.high), block)


@dataclasses.dataclass(frozen=True)
class FeatureAttack(NodeAttack):
    """Changes the features of real nodes."""

    edits = "features"

    @abc.abstractmethod
    def edit(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, allowed: Editable
    ) -> tuple[np.ndarray, Info]:
        """Returns `allowed.start` after the edits, and diagnostics."""

    def extended(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger, threat: Threat
    ) -> tuple[Perturbation, Info]:
        base, domain = knowledge.base, knowledge.domain
        assert base is not None and domain is not None
        allowed = _editable(graph, domain, threat, ledger.rules.room_for_edits())
        if (allowed.low == allowed.high).all():
            if len(base):
                return base, {}
            raise CannotAttackError(
                "The threat lets no feature change, so no attack can act. A column of whole numbers moves by "
                "1 at least. Loosen `mutable`, `feature_radius`, `protected`, `controlled` or `own_budget`."
            )
        block, info = self.edit(key, graph, knowledge, allowed)
        block = allowed.snapped(block)
        places, entries = np.nonzero(block != allowed.start)
        nodes, columns = allowed.nodes[places], allowed.columns[entries]
        cells = domain.count_cells(nodes, columns)
        after = allowed.rows.copy()
        after[:, allowed.columns] = block
        _insist(
            threat,
            range=((allowed.low <= block) & (block <= allowed.high)).all(),
            budget=cells.sum() <= allowed.budget,
            owners=(np.bincount(places, cells, len(allowed.room)) <= allowed.room).all(),
            categories=np.isin(
                _ones_by_group(domain, after) * 2 - _ones_by_group(domain, allowed.rows), (0, 1, 2)
            ).all(),
        )
        edits = FeatureEdits.create(graph, nodes, columns, block[places, entries], int(cells.sum()))
        return base.with_node_edits(edits if len(nodes) else None), info


def _editable(graph: Graph, domain: FeatureDomain, threat: Threat, room: np.ndarray) -> Editable:
    if threat.mutable and threat.mutable[-1] >= graph.num_features:
        raise InputError(f"`mutable` names column {threat.mutable[-1]}, but there are {graph.num_features}.")
    columns = np.array(threat.mutable, int) if threat.mutable else np.arange(graph.num_features)
    columns = columns[~domain.is_mark[columns]]
    columns = np.union1d(columns, np.intersect1d(columns + 1, np.flatnonzero(domain.is_mark)))
    nodes = np.flatnonzero(room > 0)
    rows = np.array(dense_rows(graph.features, as_indices(nodes)))
    low, high = domain.within(rows, threat.feature_radius) if len(nodes) else (rows, rows)
    # A node whose category lies in a column that it may not change cannot take another.
    for field in np.unique(domain.field[columns][domain.one_hot[columns]]):
        group = np.flatnonzero(domain.field == field)
        stuck = np.ix_(rows[:, np.setdiff1d(group, columns)].any(axis=1), group)
        low[stuck] = high[stuck] = rows[stuck]
    start, low, high = (matrix[:, columns] for matrix in (rows, low, high))
    own = np.minimum(room[nodes], threat.feature_edits).astype(int)
    return Editable(nodes, columns, start, low, high, threat.feature_edits, own, domain, rows)


def _ones_by_group(domain: FeatureDomain, rows: np.ndarray) -> np.ndarray:
    starts = np.unique(domain.field[domain.one_hot], return_index=True)[1]
    return np.add.reduceat(rows[:, domain.one_hot], starts, axis=1)


def _insist(threat: Threat, **kept: bool | np.bool_) -> None:
    if broken := [limit for limit, holds in kept.items() if not holds]:
        raise RuntimeError(f"An attack broke the limit on {broken[0]} of its threat ({threat.describe()}).")


def check_takes_new_nodes(victim: Victim, graph: Graph, domain: FeatureDomain) -> None:
    """Raises if the victim is tied to the graph's nodes, as one with an embedding for each is."""
    grown = InjectedNodes.create(graph, domain.stored_range()[:1], [(graph.num_nodes, 0)]).apply(graph)
    key, why = jax.random.key(0), f"{victim.name} cannot take new nodes, so it cannot be attacked by them"
    try:
        scores = (
            victim.scores(grown, key)
            if victim.abilities.on_host
            else jax.eval_shape(victim.scores, grown, key)
        )
    except Exception as error:  # A user's model may fail in any way.
        raise CannotAttackError(
            f"{why}: given one more node, it raised {type(error).__name__}: {str(error)[:200]!r}."
        ) from error
    if scores.shape[0] != grown.num_nodes:
        raise CannotAttackError(f"{why}: given {grown.num_nodes:,} nodes, it scored {scores.shape[0]:,}.")
