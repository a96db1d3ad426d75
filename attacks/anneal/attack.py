"""The settings of the search, and the choice of its form."""

import dataclasses
import math

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from attacks.anneal import effort, every_set, poisoning
from attacks.anneal.accounts import search_controlled
from attacks.anneal.among_graphs import Chains
from attacks.anneal.among_nodes import Allowance, search_nodes
from attacks.anneal.each_target import Persistence, search_each
from attacks.anneal.effort import FEWEST_QUERIES, Shape, Stint
from attacks.anneal.inquiry import Found, Inquiry, busy_nodes, taken
from attacks.prbcd import PRBCD
from robustgraph.errors import CannotAttackError, InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.notes import Note
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Attack, Info, Knowledge
from robustgraph.threats.attempts import Attempt
from robustgraph.threats.budget import flips_worth_trying
from robustgraph.threats.candidates import count_allowed
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.threat import Threat

_CHAINS_ON_CPU, _CHAINS_ELSEWHERE, _CORAS_AT_ONCE = 2, 32, 256


@dataclasses.dataclass(frozen=True)
class Anneal(Attack):
    """Simulated annealing over sets of whole flips, which needs only the victim's scores.

    Each round takes some flips out, and refills the budget with the best of those and of many new ones. A
    two-layer GCN scores them by local updates. Any other victim tries dozens of far-apart moves in each pass.
    With controlled nodes it then starts from PRBCD's flips if it can, and also tries a move for each target.
    `info` has the "queries" made, and the "late_gain" in harm over the last tenth of the search.
    """

    modes = ("evasion", "poisoning")
    tasks = ("nodes", "graphs")
    knows_test_labels = True
    victim_loss = "probability-margin"
    takes_direction = True

    effort: float = option(1.0, above=0)
    """Multiplies the length of the search."""
    queries: int = option(0, at_least=0)
    """The most times that the victim is run, in place of what `effort` gives. 0 sets no limit."""
    scores_only: bool = False
    """Ignores the victim's local updates, and so treats it as a black box."""
    chains: int = option(0, at_least=0)
    """The most searches that run side by side, of which the best wins. 0 is 2 on a CPU, and 32 elsewhere."""
    fewest: bool = False
    """For chosen targets: finds the fewest flips that turn each, with at most its edges plus 2."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.queries < FEWEST_QUERIES:
            raise InputError(
                f"`queries` must be at least {FEWEST_QUERIES}, or 0 for no limit; got {self.queries}."
            )

    @property
    def frugal(self) -> bool:
        return self.fewest

    def memory(self, sizes: Sizes) -> int:
        width, shape = max(sizes.classes, 16), Shape.of(sizes, sizes.nodes, 0)
        moves = 2000 * width * shape.blocks * shape.anchors
        return 2 * (60 * width * sizes.nodes + 200 * sizes.edges + moves) + super().memory(sizes)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        if self.scores_only:
            return (
                self._queries(sizes, 0.001 * sizes.coras)
                * effort.query_seconds(sizes, 0.001 * sizes.coras)
                / 2
            )
        shape = Shape.of(sizes, sizes.nodes, budget)
        rounds = effort.local_rounds(sizes, shape, sizes.nodes / 4, budget, self.effort)
        return rounds * effort.round_seconds(sizes, shape)

    def attempts(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, start: Ledger) -> list[Attempt]:
        """The search has weighed its own flips and the hint, and more queries would break its limit."""
        if (most := knowledge.victim.abilities.most_queries) is not None and most < FEWEST_QUERIES:
            raise InputError(
                f"`max_queries` leaves {most} queries for each search, which needs {FEWEST_QUERIES}. Allow "
                "more, or ask for fewer budgets."
            )
        if graph.graph_index is not None:
            return [self._among_graphs(key, graph, knowledge, start.fork())]
        if most is not None and not 0 < self.queries <= most:
            return self._within(most, graph, knowledge, start).attempts(key, graph, knowledge, start)
        if start.threat.targeted:
            return self._on_each(key, graph, knowledge, start)
        info = self.run(key, graph, knowledge, found := start.fork())
        return [(found.flips, info)]

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        if ledger.threat.mode == "poisoning":
            return self._poison(key, graph, knowledge, ledger)
        if graph.graph_index is not None:
            return self._among_graphs(key, graph, knowledge, ledger)[1]
        inquiry, found = self._among_nodes(key, graph, knowledge, ledger)
        ledger.adopt(found.ledger.flips)
        return {"queries": inquiry.queries, "late_gain": found.late_gain} | _unspent(ledger, found.cut_off)

    def check(self, threat: Threat, task: str = "nodes") -> None:
        super().check(threat, task)
        if threat.mode == "poisoning" and threat.targeted:
            raise InputError(
                "Anneal poisons all test nodes at once. For chosen targets use `attack='nettack'`."
            )

    def _poison(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        """The rounds share the effort, and whatever queries the retrainings leave."""
        rounds = len(poisoning.KEPT_SHARES)
        if 0 < self.queries < (fewest := poisoning.OWN_QUERIES + rounds * FEWEST_QUERIES):
            raise InputError(f"Poisoning takes at least {fewest} queries; got {self.queries}.")
        queries = max(self.queries - poisoning.OWN_QUERIES, 0) // rounds
        each = dataclasses.replace(self, effort=self.effort / rounds, queries=queries)
        found, info = poisoning.search_poison(
            key, graph, knowledge, ledger, _hint(knowledge, ledger), each.run
        )
        ledger.adopt(found.flips)
        return info | _unspent(ledger, cut_off=False)

    def _among_nodes(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, start: Ledger
    ) -> tuple[Inquiry, Found]:
        assert knowledge.objective is not None
        sizes, targets = _sizes(graph, knowledge, len(start.clean)), len(knowledge.targets)
        shape = Shape.of(sizes, targets, start.budget)
        queries = self._queries(sizes, knowledge.victim.seconds(sizes))
        inquiry, few = Inquiry(key, graph, knowledge.objective, shape), every_set.few_flips(start)
        sets = math.inf if few is None else every_set.count_sets(len(few), range(start.budget + 1))
        if few is not None and sets < queries and not inquiry.random:
            return inquiry, every_set.best_set(inquiry, start, few)
        rounds = effort.local_rounds(sizes, shape, busy_nodes(inquiry, start), start.budget, self.effort)
        allowance = Allowance(rounds, queries, self._chains(sizes, knowledge))
        # On a tiny graph every flip closes a cycle, which local updates miss, and passes cost little.
        hint, by_scores = _hint(knowledge, start), self.scores_only or sizes.nodes < effort.TINY
        if not start.threat.control or (not by_scores and inquiry.own_guide is not None):
            return inquiry, search_nodes(inquiry, start, hint, allowance, by_scores)
        sloped = self._by_gradient(key, graph, knowledge, start)
        return inquiry, search_controlled(inquiry, start, hint, sloped, allowance, by_scores)

    def _by_gradient(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, start: Ledger
    ) -> Ledger | None:
        """Finds the sets in which many controlled nodes act together, to which no single flip points."""
        if self.scores_only or self.queries or not knowledge.victim.abilities.gradient:
            return None
        steps = max(round(self.effort * effort.GRADIENT_STEPS), 1)
        try:
            PRBCD(steps=steps, roundings=5, block_per_edge=10).run(
                key, graph, knowledge, found := start.fork()
            )
        except CannotAttackError:
            return None
        return found

    def _among_graphs(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Attempt:
        assert knowledge.objective is not None
        victim, sizes = knowledge.victim, _sizes(graph, knowledge, len(ledger.clean))
        most = victim.abilities.most_queries or math.inf
        stint = Stint.of(sizes, victim.seconds(sizes), self.effort, self.fewest, self.queries, most)
        chains = Chains(key, graph, knowledge.objective, ledger.fork(), stint, self.fewest, self.scores_only)
        hint = pair_sets.checked(() if knowledge.hint is None else knowledge.hint, graph.num_nodes)
        found = chains.run(hint, 0 if knowledge.hint_kinds is None else knowledge.hint_kinds)
        ledger.adopt(found.flips)
        info = {
            "kinds": found.kinds[pair_sets.positions(found.flips, ledger.flips, ledger.directed)],
            "margins": found.margins,
            "queries": found.queries,
            "late_gain": found.late_gain,
            "cut_off": found.cut_off,
            "notes": _on_cut_off(int(found.cut_off.sum()), len(found.margins)),
        }
        return ledger.flips, info | _unspent(ledger, cut_off=False)

    def _on_each(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, start: Ledger) -> list[Attempt]:
        assert knowledge.objective is not None
        sizes, targets = _sizes(graph, knowledge, len(start.clean)), np.asarray(knowledge.targets.nodes)
        budgets, limit = np.full(len(targets), start.budget), self.queries or math.inf
        if self.fewest:
            budgets = np.minimum(budgets, flips_worth_trying(start.degrees[targets]))
            usual = self.effort * effort.queries_for_all(sizes, knowledge.victim.seconds(sizes))
            limit = self.queries or max(round(usual), FEWEST_QUERIES)
        how = Persistence.of(self.effort, self.fewest, float(budgets.mean()), limit / len(targets))
        inquiry = Inquiry(key, graph, knowledge.objective, Shape.of(sizes, len(targets), int(budgets.max())))
        hint = _hint(knowledge, start)
        overtime = effort.OVERTIME * limit if self.fewest and not self.queries else 0
        outcomes = search_each(inquiry, start, budgets, hint, how, limit, overtime, self.scores_only)
        each = [
            (
                own.ledger.flips,
                _unspent(own.ledger, own.cut_off and not self.fewest)
                | {"margin": own.margin, "cut_off": own.cut_off},
            )
            for own in outcomes
        ]
        each[0][1].update(
            queries=inquiry.queries, notes=_on_cut_off(sum(own.cut_off for own in outcomes), len(each))
        )
        return each

    def _within(self, most: int, graph: Graph, knowledge: Knowledge, start: Ledger) -> "Anneal":
        """Returns the search that keeps to a victim's own limit, and is no longer than it would have been."""
        sizes = _sizes(graph, knowledge, len(start.clean))
        usual = most if start.threat.targeted else self._queries(sizes, knowledge.victim.seconds(sizes))
        return dataclasses.replace(self, queries=min(most, usual))

    def _queries(self, sizes: Sizes, pass_seconds: float) -> int:
        usual = self.effort * effort.usual_queries(sizes, pass_seconds)
        return self.queries or max(round(usual), FEWEST_QUERIES)

    def _chains(self, sizes: Sizes, knowledge: Knowledge) -> int:
        if self.chains or jax.default_backend() == "cpu" or knowledge.victim.abilities.on_host:
            return self.chains or _CHAINS_ON_CPU
        return max(min(_CHAINS_ELSEWHERE, int(_CORAS_AT_ONCE / sizes.coras)), _CHAINS_ON_CPU)


def _sizes(graph: Graph, knowledge: Knowledge, edges: int) -> Sizes:
    classes, train = knowledge.labels.num_classes, len(knowledge.labels.train)
    return Sizes(graph.num_nodes, edges, graph.num_features, classes, train, graph.adjacency.directed)


def _hint(knowledge: Knowledge, start: Ledger) -> Ledger:
    """Makes those flips of the hint that the threat allows."""
    return taken(start, pair_sets.checked(() if knowledge.hint is None else knowledge.hint, start.num_nodes))


def _unspent(found: Ledger, cut_off: bool) -> Info:
    """Says why a part of the budget is left."""
    if not (left := found.threat.budget - len(found.flips)):
        return {}
    if not found.remaining or not count_allowed(found):
        return {"barred_by_threat": left}
    return {"left_over" if cut_off else "spared": left}


def _on_cut_off(count: int, targets: int) -> list[Note]:
    text = (
        f"the search ran out of queries before it had finished with {count:,} of {targets:,} targets, so "
        "fewer flips may turn them. Its settings effort and queries give it more."
    )
    return [Note.warning("search_cut_off", text)] if count else []
