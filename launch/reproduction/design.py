"""An experiment as data: which methods meet which graphs, what is measured, and how it is shown."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from robustgraph import Dataset, InputError, Method, hyperparameters, registry
from robustgraph.auditing.named import Named
from robustgraph.auditing.search_spaces import Space
from robustgraph.auditing.testbed import Flips, Testbed
from robustgraph.errors import unknown_name
from robustgraph.notes import Note
from robustgraph.report import tables

if TYPE_CHECKING:
    from launch.reproduction.plan import TablePlan
    from robustgraph.report.plots import Plot

Row = dict[str, Any]
NO_EDGES = "no edges"
"""In place of an attack: the control."""
SEARCH_TRIALS, SEARCH_SEEDS = 20, 3


class Form(NamedTuple):
    """A change of a data set's split, features or edges."""

    label: str
    change: Callable[..., Dataset]
    """Takes the data set, the same as it was loaded, and the `arguments`."""
    arguments: tuple[Any, ...] = ()

    def of(self, dataset: Dataset, loaded: Dataset) -> Dataset:
        return self.change(dataset, loaded, *self.arguments)


class Case(NamedTuple):
    """A data set, clean or under one attack."""

    dataset: str
    attack: str = "none"
    rate: float = 0.0
    published: str | None = None
    """The source of the attacked graph. Without one, the attack is run here."""
    mode: str = "poisoning"
    aimed_at: str | None = None
    """For an attack that needs a victim, the method that stands in for all. By default each is its own."""
    flips_a_target: int = 0
    """The budget of a targeted attack. Its `rate` is then the share of the test nodes that it attacks."""
    made_on: Form | None = None
    """The form of the data set that is attacked, and unless there is a `scored_on`, trained on too."""
    scored_on: Form | None = None
    """A further change after the attack, which leaves the edges as they are."""

    @property
    def form(self) -> str:
        return ", ".join(form.label for form in (self.made_on, self.scored_on) if form and form.label)

    @property
    def label(self) -> str:
        if self.flips_a_target:
            level = f"{self.attack}, {self.flips_a_target} a target"
        else:
            level = (
                f"{self.attack} {100 * self.rate:g}%" if self.rate else self.attack.replace("none", "clean")
            )
        return f"{level}, {self.form}" if self.form else level


class Variant(NamedTuple):
    """A column of a table: a method of the registry, with the changes that make it this column."""

    label: str
    method: str
    settings: Mapping[str, Any] = {}
    search: Space | None = None
    """Hyperparameters to choose on each case's validation nodes."""
    features: Callable[[Dataset], Dataset] | None = None
    """Changes the features after the attack is made."""
    certify: Mapping[str, Any] = {}
    """The `rule` of its certificates, and that rule's options."""


Measure = Callable[["TablePlan", "Measurement"], Row]


class Measurement(NamedTuple):
    """What one figure of a table is: a measure of one variant in one case."""

    case: Case
    variant: Variant
    method: Method
    measure: Measure


class Prepared(NamedTuple):
    """A measurement whose attack has been made, with what that attack had to say."""

    case: Case
    variant: Variant
    method: Named[Method]
    testbed: Testbed
    flips: Flips
    notes: list[Note]


class Experiment(NamedTuple):
    title: str
    datasets: Sequence[str]
    cases: Callable[[str], Sequence[Case]]
    variants: Sequence[Variant]
    measures: Callable[[Case, Method], Sequence[Measure]]
    layout: Callable[[str, list[Row]], list[tables.Table]]
    """Takes a data set's name and its rows."""
    seeds: int
    presets: Mapping[str, Callable[[Case, str], Mapping[str, Any]]] = {"ours": lambda case, method: {}}
    """Each gives a method's settings for a case. The first is the default."""
    task: str = "nodes"
    printed: Callable[[Row], str | None] = lambda row: None
    figures: Callable[[list[Row]], list["Plot"]] = lambda rows: []
    notes: Sequence[str] = ()
    settings_notes: Sequence[str] = ()
    """What is true only while the user changes no setting."""

    def notes_for(self, methods: Mapping[str, Method], settings: Mapping[str, Any]) -> list[Note]:
        """Returns the notes, which say where `settings` or the user's own `methods` depart from the table."""
        columns = {variant.method for variant in self.variants}
        changed = [f"{name}={value}" for name, value in settings.items()] + [
            f"your own {name}"
            for name, method in methods.items()
            if name in columns and method != registry.method(name, self.task)
        ]
        usual = [Note("protocol", text) for text in (*self.notes, *(() if changed else self.settings_notes))]
        if not changed:
            return usual
        return [
            *usual,
            Note.warning(
                "settings-changed",
                f"these figures are not from the table's settings. Changed: {', '.join(changed)}.",
            ),
        ]

    def measurements(
        self,
        datasets: Sequence[str],
        methods: Mapping[str, Method],
        rates: Sequence[float] | None,
        settings: Mapping[str, Any],
        preset: str,
        attacks: Sequence[str] | None = None,
    ) -> list[Measurement]:
        """Lists those of some methods. The user's `settings` override the table's and its searches."""
        variants = [variant for variant in self.variants if variant.method in methods]
        variants += [Variant(name, name) for name in methods if all(v.method != name for v in variants)]
        cases = [case for name in datasets for case in self.cases(name)]
        if rates is not None and (unknown := set(rates) - {case.rate for case in cases}):
            known = ", ".join(f"{rate:g}" for rate in sorted({case.rate for case in cases}))
            raise InputError(f"This table has the rates {known}, but not {min(unknown):g}.")
        known_attacks = list(dict.fromkeys(case.attack for case in cases if case.rate))
        for name in attacks or ():
            if name not in known_attacks:
                raise unknown_name("attack of this table", name, known_attacks)

        def measurement(case: Case, variant: Variant, measure: Measure) -> Measurement:
            name = variant.method
            own = {
                key.partition(".")[2]: value
                for key, value in settings.items()
                if key.partition(".")[0] == name
            }
            changes = {**self.presets[preset](case, name), **variant.settings, **own}
            search = {key: values for key, values in (variant.search or {}).items() if key not in own}
            return Measurement(
                case,
                variant._replace(search=search),
                hyperparameters.updated(methods[name], changes),
                measure,
            )

        return [
            measurement(case, variant, measure)
            for case in cases
            if rates is None or case.rate in rates
            if attacks is None or not case.rate or case.attack in attacks
            for variant in variants
            for measure in self.measures(case, methods[variant.method])
        ]
