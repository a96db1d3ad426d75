"""The `audit` job."""

import dataclasses
import functools
from collections.abc import Sequence

from robustgraph import registry, report
from robustgraph.auditing import certification, choices, fitting, given, inputs, limits, named, proving
from robustgraph.auditing.beyond_flips import BeyondFlipsPlan
from robustgraph.auditing.findings import Findings
from robustgraph.auditing.gate import Gate
from robustgraph.auditing.jobs.job import TrainingJob
from robustgraph.auditing.named import Named
from robustgraph.auditing.plans import USUAL_FLIPS_A_TARGET, AttackPlan, AuditPlan, PublishedPlan, Setup
from robustgraph.auditing.results import Results, content_of, describe_dataset, results_file
from robustgraph.auditing.runner import Destination, Runner
from robustgraph.auditing.store import file_name
from robustgraph.auditing.trials import Trials
from robustgraph.auditing.worst_case import WorstCasePlan
from robustgraph.certifier import Certifier
from robustgraph.data.csv_files import write_csv
from robustgraph.data.dataset import Dataset
from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.metrics.decisions import Accuracy
from robustgraph.models.method import Method
from robustgraph.scenario import Scenario
from robustgraph.settings import is_built_in
from robustgraph.threats.attack import Attack

_USUAL_SEEDS = 3

_REPORT_FILES = ("report.html", "nodes.html", "summary.md", "table.md", "table.tex", "lost_at.csv")


@dataclasses.dataclass(frozen=True, eq=False)
class Audit(TrainingJob):
    """Attacks a graph at several budgets, scores each method, and certifies the smoothed ones.

    Attributes:
      methods: names or `Method`s, or a dictionary that names them. By default those of gcn, mlp, sfr,
        sfr-auto and res-grace that can use the graph.
      model: a model that is trained already, which is attacked as it is, on the test nodes that it has not
        seen: a `SavedModel` or its file, a `torch.nn.Module`, a function, any `Victim`, a `Method` with its
        parameters, or "FILE.py:NAME", where NAME(dataset) returns one of these. `methods` are then baselines.
      max_queries: the most calls that a model outside JAX may get in all.
      attack: a name or an `Attack`, or several, each of which gets its own rows. A suite, such as the
        default "standard", gives the worst case over many, which any other attack beside it joins.
      rates: the budgets, as shares of the edges. `budgets` gives them as numbers of flips instead.
      seeds: how many times each method is trained, from `seed` upwards. By default 3, or 1 with a `model`.
      published: "pro-gnn" or "sfr-gnn", to load that source's attacked graphs instead of attacking.
      beta: the smoothed methods' chance of dropping an edge. `samples` and `alpha` set their certificates.
        It also smooths a `model`, but for a saved one, which keeps its own.
      rule: a `Certifier` or its name. It certifies each method that it covers, and may add `proved_accuracy`.
        By default smoothed methods get "tight", and those that add up bounded votes get "bound".
      floor: the accuracy above which a suite's RAUC counts. By default an MLP's.
      require: limits such as "accuracy>=0.7@0.05", which every method must meet in every mode.
      baseline: an earlier audit's results or their file. No row may be worse by more than `tolerance`, which
        is 0.02 by default. A miss of either makes the results' `exit_status` 3.
    """

    methods: choices.Methods | None = None
    attack: choices.AttackChoice | None = None
    _: dataclasses.KW_ONLY
    model: given.Model | None = None
    max_queries: int | None = None
    rates: Sequence[float] | None = None
    budgets: Sequence[int] | None = None
    seeds: int | None = None
    published: str | None = None
    scenario: Scenario = Scenario()
    beta: float | None = None
    samples: int = 200
    alpha: float = 0.001
    rule: str | Certifier = proving.USUAL_RULE
    floor: float | None = None
    require: str | Sequence[str] = ()
    baseline: Results | PathLike | None = None
    tolerance: float | None = None

    def _run(self, destination: Destination) -> Results:
        gate = Gate.of(self.require, content_of(self.baseline), self.tolerance)
        setup, own = self._setup()
        dataset, methods, attacks = setup.dataset, setup.methods, setup.attacks
        trained = [Named(part.name, part.value) for part in methods if isinstance(part.value, Method)]
        unproved = proving.uncovered(setup.certifier, methods)
        plans = self._plans(setup)
        levels = sorted({level for plan in plans for level in plan.levels})
        limits.check_memory(dataset, methods, max(level.budget for level in levels))
        settings = {
            "methods": named.described(trained),
            "attacks": {attacks[0].name: self.published} if self.published else named.described(attacks),
            "suite": self._attacks.suite and self._attacks.suite.version,
            "levels": levels,
            "scenario": self.scenario.recorded(dataset),
            "seeds": setup.seeds,
            "samples": self.samples,
            "alpha": self.alpha,
            "floor": self.floor,
        }
        settings |= {"model": own.identity} if own else {}
        settings |= proving.settings(setup.certifier, settings)
        described = describe_dataset(dataset)
        metric = self.scenario.aim(dataset).metric(dataset.metric or Accuracy())
        gate.check_plan(described, settings, metric.name, [row for plan in plans for row in plan.planned()])
        if not isinstance(self.baseline, Results | None):  # or a regression would become its own baseline
            destination = Destination.of(destination, False, results_file(self.baseline))
        certified = [part.name for part in methods if setup.certifying(part, listed=True)]
        files = {name: f"certificates-{file_name(name)}.csv" for name in certified}
        files |= dict.fromkeys(certified[:1], "certificates.csv")
        runner = Runner(
            "audit",
            destination,
            dataset,
            settings,
            [*_REPORT_FILES, *files.values()],
            [*methods, *attacks, setup.certifier],
        )

        notes = fitting.training_notes(dataset, trained) + inputs.rate_notes(setup.rates, levels)
        findings = Findings(self.scenario, notes + unproved)
        sections = {name: section for plan in plans for name, section in plan.run(runner, findings).items()}
        findings.add_successes(runner)
        proving.add_proved_accuracy(runner, setup.certifier, findings)
        for name, listing in findings.listings.items():
            runner.write(
                files[name], functools.partial(certification.write, dataset=dataset, listing=listing)
            )
        if singles := findings.singles():
            runner.write("lost_at.csv", lambda path: write_csv(path, singles.columns()))
        own_methods = [part.name for part in methods if not is_built_in(part.value)]
        sections |= findings.sections() | {"own_methods": own_methods} | (own.usage if own else {})
        so_far = {"rows": findings.rows, "dataset": described, "settings": runner.settings}
        sections["gate"] = gate.checks(so_far | sections)
        return runner.finish(
            findings.rows, findings.notes, sections, lambda content: report.files(content, singles)
        )

    @functools.cached_property
    def _attacks(self) -> choices.Attacks:
        usual = "mettack" if self.published else registry.DEFAULTS[self._task].audit_attack
        return choices.attacks(usual if self.attack is None else self.attack)

    @functools.cached_property
    def _certifier(self) -> Named[Certifier]:
        return proving.chosen(self.rule, samples=self.samples, alpha=self.alpha)

    def _setup(self) -> tuple[Setup, given.Given | None]:
        usual_seeds = _USUAL_SEEDS if self.model is None else 1
        seeds = inputs.seeds(self.seed, usual_seeds if self.seeds is None else self.seeds)
        rates = None if self.rates is None else list(self.rates)
        budgets = None if self.budgets is None else list(self.budgets)
        if self.published is None:  # the published Nettack graphs have rates above 1
            inputs.check_budgets(rates, budgets)
        elif len(self._attacks.named) > 1 or self.flips is not None or self.model is not None:
            raise InputError("`published` goes with one attack, and not with a suite, `flips` or a `model`.")
        if self.floor is not None and self._attacks.suite is None:
            raise InputError("Only an audit with a suite, such as `attack='standard'`, has a floor.")
        self._parts(None)
        dataset, scenario, own = self._stage(self.model, self.max_queries, self.scenario)
        methods, attacks = self._parts(dataset)
        for method in methods:
            choices.check_unseen(method, dataset)
        if own and not (own.is_saved and any(part.value.traits.smoothed for part in methods)):
            own = own.smoothed(self.beta)
        subjects = given.beside(own and own.rationed(self._searches(rates or budgets) * len(seeds)), methods)
        return Setup(dataset, subjects, attacks, scenario, rates, budgets, seeds, self._certifier, {}), own

    def _searches(self, asked: Sequence[float] | None) -> int:
        """Bounds the runs of attacks on one seed's model, which share its `max_queries`."""
        attacks, suite, _ = self._attacks
        asked = self.scenario.own_budgets if self.scenario.sweeps else asked
        levels = sum(map(bool, asked or (suite.rates if suite else USUAL_FLIPS_A_TARGET)))
        others = sum(attack.edits in self.scenario.edits for attack in attacks.values())
        if suite is None:
            return levels * len(attacks)
        return levels * Trials.most_searches(suite) + (suite.exposure is not None) + others * (levels + 2)

    def _parts(self, dataset: Dataset | None) -> tuple[list[Named[Method]], list[Named[Attack]]]:
        usual, (attacks, suite, _) = registry.DEFAULTS[self._task], self._attacks
        settings = {**(suite.settings if suite else {}), **(self.settings or {})}
        chosen = choices.usable(usual.audited, self._task, dataset) if self.methods is None else self.methods
        alone = self.methods is None and self.model is not None
        methods, tuned = choices.configured(
            {} if alone else choices.methods(chosen, self._task, dataset),
            {} if self.published else attacks,
            settings,
        )
        methods = [Named(part.name, choices.with_beta(part.value, self.beta)) for part in methods]
        for part in methods:
            certifier = self._certifier.value
            certifier.check(part.value if certifier.covers(part.value) else None, None)
        return methods, tuned or [Named(*pair) for pair in attacks.items()]

    def _plans(self, setup: Setup) -> list[AuditPlan]:
        if self.published is not None:
            return [PublishedPlan(setup, self.published, self.data_dir)]
        usual, suite, name = self._attacks
        if suite is None:
            return [AttackPlan(setup, attack) for attack in setup.attacks]
        if choices.configured({}, usual, suite.settings)[1] != setup.attacks:
            suite = dataclasses.replace(suite, version=f"{suite.version}+changed")
        flips = WorstCasePlan(setup._replace(scenario=setup.scenario.only(())), name, suite, self.floor)
        others = [BeyondFlipsPlan(setup, name, suite, flips.testbed)] if setup.scenario.edits else []
        return [flips, *others]
