"""The `audit` job."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from robustgraph import registry
from robustgraph.auditing import certification, choices, fitting, inputs, limits, named, proving
from robustgraph.auditing.findings import Findings
from robustgraph.auditing.jobs.job import TrainingJob
from robustgraph.auditing.named import Named
from robustgraph.auditing.plans import AttackPlan, Plan, PublishedPlan, Setup
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Destination, Runner
from robustgraph.auditing.store import file_name
from robustgraph.auditing.worst_case import AdaptivePlan
from robustgraph.certifier import Certifier
from robustgraph.data.dataset import Dataset
from robustgraph.errors import InputError, unknown_name
from robustgraph.models.method import Method
from robustgraph.scenario import Scenario
from robustgraph.threats.attack import Attack


@dataclasses.dataclass(frozen=True, eq=False)
class Audit(TrainingJob):
    """Attacks a graph at several budgets, scores each method, and certifies the smoothed ones.

    Attributes:
      methods: names or `Method`s, or a dictionary that names them. By default those of gcn, mlp, sfr,
        sfr-plus and res-grace that can use the graph.
      attack: a name, an `Attack`, or "adaptive" for the worst case over many. By default Mettack.
      rates: the budgets, as shares of the edges. `budgets` gives them as numbers of flips instead.
      seeds: how many times each method is trained, from `seed` upwards.
      published: "pro-gnn" or "sfr-gnn", to load that source's attacked graphs instead of attacking.
      beta: the smoothed methods' chance of dropping an edge. `samples` and `alpha` set their certificates.
      rule: a `Certifier` or its name. It certifies each method that it covers, and may add `proved_accuracy`.
      floor: the accuracy above which an adaptive audit's RAUC counts. By default an MLP's.
    """

    methods: choices.Methods | None = None
    attack: str | Attack | None = None
    _: dataclasses.KW_ONLY
    rates: Sequence[float] | None = None
    budgets: Sequence[int] | None = None
    seeds: int = 3
    published: str | None = None
    scenario: Scenario = Scenario()
    beta: float | None = None
    samples: int = 200
    alpha: float = 0.001
    rule: str | Certifier = proving.USUAL_RULE
    floor: float | None = None

    def _run(self, destination: Destination) -> Results:
        setup = self._setup()
        dataset, methods, attacks = setup.dataset, setup.methods, setup.attacks
        plan = self._plan(setup)
        limits.check_memory(dataset, methods, plan.levels[-1].budget)
        settings = {
            "methods": named.described(methods),
            "attacks": {attacks[0].name: self.published} if self.published else named.described(attacks),
            "levels": plan.levels,
            "scenario": dataclasses.asdict(self.scenario),
            "seeds": setup.seeds,
            "samples": self.samples,
            "alpha": self.alpha,
            "floor": self.floor,
        }
        settings |= proving.settings(setup.certifier, settings)
        certified = [part.name for part in methods if setup.certifying(part, listed=True)]
        files = {name: f"certificates-{file_name(name)}.csv" for name in certified}
        files |= dict.fromkeys(certified[:1], "certificates.csv")
        runner = Runner(
            "audit",
            destination,
            dataset,
            settings,
            ["report.html", "nodes.html", *files.values()],
            [*methods, *attacks, setup.certifier],
        )

        notes = fitting.training_notes(dataset, methods) + inputs.rate_notes(setup.rates, plan.levels)
        findings = Findings(self.scenario, notes)
        sections = plan.run(runner, findings)
        proving.add_proved_accuracy(runner, setup.certifier, findings)
        for name, listing in findings.listings.items():
            runner.write(
                files[name], functools.partial(certification.write, dataset=dataset, listing=listing)
            )
        sections |= {"attacks": findings.attacks, "certificates": findings.certificates}
        return runner.finish(findings.rows, findings.notes, sections, pages=_report)

    @property
    def _adaptive(self) -> bool:
        return isinstance(self.attack, str) and self.attack.strip().lower() == "adaptive"

    @functools.cached_property
    def _certifier(self) -> Named[Certifier]:
        return proving.chosen(self.rule, samples=self.samples, alpha=self.alpha)

    def _setup(self) -> Setup:
        seeds = inputs.seeds(self.seed, self.seeds)
        rates = None if self.rates is None else list(self.rates)
        budgets = None if self.budgets is None else list(self.budgets)
        if self.published is None:  # the published Nettack graphs have rates above 1
            inputs.check_budgets(rates, budgets)
        elif self._adaptive or self.flips is not None:
            raise InputError("Published attacks go with neither `attack='adaptive'` nor `flips`.")
        if self.floor is not None and not self._adaptive:
            raise InputError("Only an adaptive audit has a floor.")
        self._parts(None)
        dataset = self.scenario.encoded(self._load()[0])
        dataset.labels()  # refuses a graph that cannot be trained on, before the folder is claimed
        methods, attacks = self._parts(dataset)
        for method in methods:
            choices.check_unseen(method, dataset)
        return Setup(dataset, methods, attacks, self.scenario, rates, budgets, seeds, self._certifier)

    def _parts(self, dataset: Dataset | None) -> tuple[list[Named[Method]], list[Named[Attack]]]:
        usual = registry.DEFAULTS[self._task]
        attack = usual.attack if self.attack is None else self.attack
        if isinstance(attack, str) and attack.strip().lower() not in (
            *registry.entries("attack"),
            "adaptive",
        ):
            raise unknown_name("attack", attack, [*registry.entries("attack"), "adaptive"])
        attacks = AdaptivePlan.attacks() if self._adaptive else dict([choices.attack(attack)])
        chosen = choices.usable(usual.audited, self._task, dataset) if self.methods is None else self.methods
        methods, tuned = choices.configured(
            choices.methods(chosen, self._task, dataset), {} if self.published else attacks, self.settings
        )
        methods = [Named(part.name, choices.with_beta(part.value, self.beta)) for part in methods]
        for part in methods:
            certifier = self._certifier.value
            certifier.check(part.value if certifier.covers(part.value) else None, None)
        return methods, tuned or [Named(*pair) for pair in attacks.items()]

    def _plan(self, setup: Setup) -> Plan:
        if self.published is not None:
            return PublishedPlan(setup, self.published, self.data_dir)
        return AdaptivePlan(setup, self.floor) if self._adaptive else AttackPlan(setup)


def _report(content: dict[str, Any]) -> Mapping[str, bytes]:
    from robustgraph import report

    return report.files(content)
