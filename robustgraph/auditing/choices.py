"""Turns the methods and attacks that a job was given, as names or objects, into named and configured ones."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from robustgraph import hyperparameters, registry
from robustgraph.auditing.named import Named
from robustgraph.auditing.subjects import Subject
from robustgraph.certifier import Certifier
from robustgraph.data.dataset import FEATURELESS, Dataset
from robustgraph.errors import InputError, unknown_name
from robustgraph.models.degree_features import WithDegrees
from robustgraph.models.method import Method, Wrapper, check_task, edge_refusal
from robustgraph.settings import Settings, check_number, is_plain
from robustgraph.threats.attack import Attack
from robustgraph.threats.suite import Suite

S = TypeVar("S", bound=Subject)
Methods = str | Method | Sequence[str | Method] | Mapping[str, str | Method]
AttackChoice = str | Attack | Suite | Sequence[str | Attack | Suite] | Mapping[str, str | Attack | Suite]


def _named(
    part: Any, kind: type[Settings], entries: Mapping[str, registry.Entry], build: Any
) -> tuple[str, Any]:
    if isinstance(part, str):
        return (name := part.strip().lower()), build(name)
    if not isinstance(part, kind):
        hint = " Wrap your own model with from_flax or from_functions." if kind is Method else ""
        raise InputError(f"Expected a name or an instance of {kind.__name__}; got {part!r:.60}.{hint}")
    same = (name for name, entry in entries.items() if _classes(entry.build()) == _classes(part))
    own = type(part).__name__.lower()
    # A saved model is rebuilt from its name, so a user's class called GCN must not pass for ours.
    return next(same, f"own-{own}" if own in entries else own), part


def _classes(settings: Settings) -> list[Any]:
    """Returns all that hyperparameters cannot change: the classes, and any code or weights that they hold."""
    values = (getattr(settings, field.name) for field in dataclasses.fields(settings))
    return [
        type(settings),
        *(
            _classes(value) if isinstance(value, Settings) else value
            for value in values
            if not is_plain(value)
        ),
    ]


def method(chosen: str | Method, task: str, dataset: Dataset | None = None) -> tuple[str, Method]:
    """A method that is given by name is adapted to the features of `dataset`. An object is left as it is."""
    if isinstance(chosen, WithDegrees):
        return method(chosen.base, task, dataset)[0], chosen
    if isinstance(chosen, Wrapper) and (prefix := _prefix(chosen)):
        return prefix + method(chosen.base, task, dataset)[0], chosen
    name, found = _named(
        chosen, Method, registry.entries(task), functools.partial(registry.method, task=task)
    )
    check_task(found, task)
    if dataset and (reason := edge_refusal(found, dataset.directed, dataset.weighted)):
        raise InputError(f"{name} {reason}")
    return name, _adapted(found, dataset) if dataset and isinstance(chosen, str) else found


def _prefix(wrapper: Wrapper) -> str | None:
    """Returns the prefix that makes such a wrapper, if one does."""
    named = (prefix for prefix, entry in registry.entries("prefix").items() if entry.build() is type(wrapper))
    return registry.SMOOTHED if type(wrapper) is type(registry.smoothed(wrapper.base)) else next(named, None)


def _adapted(method: Method, dataset: Dataset) -> Method:
    """A method that ignores the edges is there as a control, and one that came trained has its inputs."""
    beside, traits = FEATURELESS[dataset.featureless], method.traits
    if (
        beside
        and dataset.task == "nodes"
        and not dataset.has_features
        and traits.uses_edges
        and traits.retrains
    ):
        method = method.with_degrees(beside)
    return method.adapted_to(dataset.features)


def attack(chosen: str | Attack) -> tuple[str, Attack]:
    return _named(chosen, Attack, registry.entries("attack"), registry.attack)


def certifier(chosen: str | Certifier) -> tuple[str, Certifier]:
    entries = registry.entries("certifier")
    equal = (name for name, entry in entries.items() if entry.build() == chosen)
    name = chosen if isinstance(chosen, str) else next(equal, chosen)
    return _named(name, Certifier, entries, functools.partial(registry.build, "certifier"))


class Attacks(NamedTuple):
    """An audit's attacks. With a suite, they are its members, and one worst case is taken over all."""

    named: dict[str, Attack]
    suite: Suite | None = None
    suite_name: str = ""


def attacks(chosen: AttackChoice) -> Attacks:
    """Beside a suite, any other attack joins it."""
    if isinstance(chosen, Mapping):
        pairs = [(name, _attack_or_suite(part)[1]) for name, part in chosen.items()]
    else:
        listed = chosen.split(",") if isinstance(chosen, str) else chosen
        pairs = list(map(_attack_or_suite, listed if isinstance(listed, Iterable) else [listed]))
    if not pairs or any(dict(pairs)[name] != part for name, part in pairs):
        raise InputError("Give at least one attack, and no two of one name. A dictionary can name each.")
    named = {name: part for name, part in pairs if isinstance(part, Attack)}
    suites = {name: part for name, part in pairs if isinstance(part, Suite)}
    if len(suites) > 1:
        raise InputError(f"An audit takes one suite; got {' and '.join(suites)}.")
    for suite_name, suite in suites.items():
        members = {name: registry.attack(name) for name in suite.attacks}
        for name, joining in named.items():
            if members.get(name, joining) != joining:
                raise InputError(
                    f"{suite_name} has its own {name}. Pass a dictionary that names yours otherwise."
                )
            suite = suite.joined_by(name, joining.modes, joining.edits)
        return Attacks(members | named, suite, suite_name)
    return Attacks(named)


def _attack_or_suite(chosen: str | Attack | Suite) -> tuple[str, Attack | Suite]:
    if isinstance(chosen, Suite):
        return chosen.version, chosen
    if isinstance(chosen, str) and (name := chosen.strip().lower()) not in registry.entries("attack"):
        if name not in registry.entries("suite"):
            raise unknown_name("attack", chosen, [*registry.entries("attack"), *registry.entries("suite")])
        return name, registry.build("suite", name)
    return attack(chosen)


def methods(chosen: Methods, task: str, dataset: Dataset | None = None) -> dict[str, Method]:
    if isinstance(chosen, Mapping):
        pairs = [(name, method(part, task, dataset)[1]) for name, part in chosen.items()]
    else:
        listed = chosen.split(",") if isinstance(chosen, str) else chosen
        pairs = [method(part, task, dataset) for part in ([listed] if isinstance(listed, Method) else listed)]
    if not pairs:
        raise InputError(f"Name at least one method: {', '.join(registry.entries(task))}.")
    if len(dict(pairs)) < len(set(pairs)):
        raise InputError("Two of the methods have one name. Pass a dictionary that names each.")
    return dict(pairs)


def configured(
    methods: Mapping[str, Method], attacks: Mapping[str, Attack], settings: Mapping[str, Any] | None
) -> tuple[list[Named[Method]], list[Named[Attack]]]:
    """Applies `settings`. Where a method and an attack share a name, the hyperparameter tells them apart."""
    groups: list[dict[str, Any]] = [dict(methods), dict(attacks)]
    for setting, value in (settings or {}).items():
        owner, _, path = setting.partition(".")
        owners = [group for group in groups if owner in group]
        if not owners or not path:
            raise InputError(
                f"Cannot set {setting!r}. Write NAME.HYPERPARAMETER, with a name that this run uses: "
                f"{', '.join(dict.fromkeys([*methods, *attacks]))}."
            )
        owners = [group for group in owners if hyperparameters.has(group[owner], path)] or owners[:1]
        if len(owners) > 1:
            raise InputError(f"Both the method and the attack {owner} have {path}. Rename the method.")
        try:
            owners[0][owner] = hyperparameters.updated(owners[0][owner], {path: value})
        except InputError as error:
            raise InputError(f"{owner}: {error}") from None
    return [Named(*pair) for pair in groups[0].items()], [Named(*pair) for pair in groups[1].items()]


def default(
    names: Sequence[str], task: str, settings: Mapping[str, Any] | None, dataset: Dataset | None
) -> str:
    """Returns the first of `names` that will do. Where edges have features, one that reads them comes first.

    One that `settings` name is preferred to all others.
    """
    able = usable(names, task, dataset)
    if dataset and dataset.edge_columns:
        able.sort(key=lambda name: not registry.method(name, task).traits.reads_edge_features)
    owners = {setting.partition(".")[0] for setting in settings or ()}
    return next((name for name in able if name in owners), able[0])


def one_method(
    chosen: str | Method | None,
    defaults: Sequence[str],
    task: str,
    settings: Mapping[str, Any] | None,
    dataset: Dataset | None,
) -> Named[Method]:
    """Returns the method of a job that trains one: `chosen`, or else the `default`."""
    chosen = default(defaults, task, settings, dataset) if chosen is None else chosen
    ((found,), _) = configured(dict([method(chosen, task, dataset)]), {}, settings)
    if dataset and not _can_use(found.value, dataset):
        raise InputError(
            f"{found.name} needs node features, and {dataset.name} has none. "
            f"Use `method='{usable(defaults, task, dataset)[0]}'`, or add features."
        )
    return found


def _can_use(method: Method, dataset: Dataset) -> bool:
    has_inputs = dataset.has_features or not method.traits.needs_features
    return has_inputs and not edge_refusal(method, dataset.directed, dataset.weighted)


def usable(names: Sequence[str], task: str, dataset: Dataset | None) -> list[str]:
    """Keeps the methods that can use the graph. One that reads edge features is there for those alone."""

    def suits(method: Method) -> bool:
        return dataset is None or (
            _can_use(method, dataset) and bool(dataset.edge_columns or not method.traits.reads_edge_features)
        )

    return [name for name in names if dataset is None or suits(registry.method(name, task))]


def check_unseen(method: Named[Method], dataset: Dataset) -> None:
    """Raises if the test nodes may be ones that a model was trained on before it came here."""
    if dataset.split_drawn and not method.value.traits.retrains:
        raise InputError(
            f"{method.name} is already trained, and {dataset.name} has no split, so its test {dataset.task} "
            "may be ones that it learnt from. Give the data set the split of that training."
        )


def with_beta(chosen: S, beta: float | None) -> S:
    """Sets the noise of a smoothed method. Any other is returned as it is."""
    if beta is None:
        return chosen
    check_number("beta", beta, at_least=0, at_most=1)
    return cast(S, chosen.with_beta(beta))
