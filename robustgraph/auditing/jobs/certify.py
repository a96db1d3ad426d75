"""The `certify` job."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from robustgraph import registry, report
from robustgraph.auditing import (
    certification,
    choices,
    fitting,
    given,
    inputs,
    limits,
    named,
    proving,
    saved,
    scoring,
    subjects,
    timing,
)
from robustgraph.auditing.jobs import predictions
from robustgraph.auditing.jobs.job import Job
from robustgraph.auditing.named import Named
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Destination, Runner
from robustgraph.auditing.subjects import Subject
from robustgraph.certifier import Certifier, Edits, Proof, Tradeoff
from robustgraph.data.dataset import Dataset
from robustgraph.data.storage import SavedModel, save_model
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.metrics import certified
from robustgraph.models.method import Method
from robustgraph.settings import Settings
from robustgraph.threats.victim import Victim


class _Setup(NamedTuple):
    """What is to be certified, and on which graph. `model` is None if it has yet to be trained."""

    method: Named[Any]
    model: SavedModel | None
    anchors: int | None
    dataset: Dataset
    graph: Graph
    num_flips: int
    own: given.Given | None = None

    @property
    def model_files(self) -> list[str]:
        """A model from outside is the user's to keep."""
        if self.own and self.own.method is None:
            return []
        return ["anchors.safetensors" if self.anchors else "model.safetensors"]


@dataclasses.dataclass(frozen=True, eq=False)
class _Trained:
    """The `proving.ModelOnGraph` of this job."""

    method: Named[Any]
    model: SavedModel
    dataset: Dataset
    graph: Graph
    seed: int

    @property
    def victim(self) -> Victim:
        return subjects.with_params(self.method.value, self.model.params)

    def fingerprinted(self) -> Any:
        """The graph may be spread over several hosts, so the data set stands for it."""
        return (
            self.method,
            jax.tree.leaves(self.model.params),
            self.dataset.content_key,
            self.dataset.metric,
            self.seed,
        )


@dataclasses.dataclass(frozen=True)
class _Noise(Settings):
    """As a part of the run, it makes the store drop the cells of an earlier fresh seed."""

    seed: int


@dataclasses.dataclass(frozen=True, eq=False)
class Certification(Job):
    """Trains `method`, by default res-grace or res-graphcl, or takes a trained `model`, and certifies it.

    The rules of smoothing wrap a method in `Smoothed` unless it is smoothed already. The results hold the
    `certificates`, and the `model` that they are about.

    Attributes:
      model: it and `max_queries` are those of `Audit`.
      rule: a `Certifier` or the name of one. Smoothing has "tight", "paper" and "exact", whose options from
        `samples` to `batch_size` are those of `res_jax.certify`. "bound" draws no sample. It takes the
        provable form of a method, by default of sfr-auto.
      radius: the edits of any kind to withstand, beside `deletions` that only delete. Given either and no
        `beta`, β is chosen for them on the validation labels.
      rate: a share of the edges, or else `budget` a number of flips, under which to prove an accuracy.
      anchors: certifies an encoder without labels, by the nearest of this many k-means centres. The resulting
        `model` keeps them, for use on a changed graph.
      seed: of the training and the noise. By default it is 0 for a `method`, and fresh for a `model`.
      seeds: how many times the `method` is trained and certified. The figures are means over them all. The
        `model`, its `certificates` and the choice of β are the first one's.
    """

    method: str | Method | None = None
    _: dataclasses.KW_ONLY
    model: given.Model | None = None
    max_queries: int | None = None
    beta: float | None = None
    rule: str | Certifier = proving.USUAL_RULE
    samples: int = 200
    alpha: float = 0.001
    simultaneous: bool = False
    early_stop: float | None = None
    batch_size: int | None = None
    radius: int | None = None
    deletions: int | None = None
    rate: float | None = None
    budget: int | None = None
    anchors: int | None = None
    seed: int | None = None
    seeds: int = 1
    settings: Mapping[str, Any] | None = None

    def _run(self, destination: Destination) -> Results:
        seed = inputs.seeds(self.seed or 0)[0] if self.model is None else inputs.noise_seed(self.seed)
        self._check_request()
        setup = self._untrained() if self.model is None else self._trained_already(self.model)
        if setup.anchors is not None:
            self._certifier.value.check_anchors(setup.method.value, setup.anchors)
        choosing = self._chooses_beta(setup)
        runner = self._claim(destination, setup, seed, choosing)

        subject, tradeoff = self._trained(setup, runner.agreed(seed)), None
        if choosing:
            subject, tradeoff = self._with_best_beta(runner, subject)
        subject = dataclasses.replace(subject, model=saved.as_certified(subject.model, subject.method.value))
        proof = runner.run(proving.CertifyCell(self._certifier, subject, self._edits))
        self._write(runner, setup, subject.model, proof)
        others = (self._trained(setup._replace(method=subject.method), more) for more in self._more_seeds)
        runs = [
            (other, runner.run(proving.CertifyCell(self._certifier, other, self._edits))) for other in others
        ]
        return self._finish(runner, setup, [(subject, proof), *runs], tradeoff)

    @property
    def _more_seeds(self) -> list[int]:
        return [] if self.seeds == 1 else inputs.seeds(self.seed or 0, self.seeds)[1:]

    @functools.cached_property
    def _certifier(self) -> Named[Certifier]:
        names = ("samples", "alpha", "simultaneous", "early_stop", "batch_size")
        return proving.chosen(self.rule, **{name: getattr(self, name) for name in names})

    @property
    def _edits(self) -> Edits | None:
        asked = self.radius is not None or self.deletions is not None
        return Edits(self.radius or 0, self.deletions or 0) if asked else None

    def _level(self, num_edges: int) -> inputs.Level | None:
        """Returns the budget under which an accuracy is to be proved, if any."""
        if self.rate is None and self.budget is None:
            return None
        rates, budgets = (None if given is None else [given] for given in (self.rate, self.budget))
        return inputs.levels(rates, budgets, num_edges, None)[0]  # pyright: ignore[reportArgumentType]

    def _check_request(self) -> None:
        """Makes the checks that need neither the graph nor the method."""
        if self._more_seeds and not (self.model is None and self.anchors is None):
            raise InputError(
                "Several `seeds` train a `method` anew, so they go with no `model` or `anchors`."
            )
        if self._edits is not None:
            self._edits.check()
        self._certifier.value.check(None, self._edits)
        if self._level(1) is not None and not self._certifier.value.bounds_accuracy:
            raise InputError(
                f"The rule {self._certifier.name} proves no accuracy under a `rate` or `budget`. "
                "Give `radius`, or `rule='bound'`."
            )

    def _classifier(self, name: str, method: Subject) -> Named[Any]:
        rule, certifier = self._certifier.name, self._certifier.value
        method = choices.with_beta(subjects.classifier(method, certifier), self.beta)
        if not subjects.is_covered(method, certifier):
            raise InputError(f"The rule {rule} cannot certify {name}. {subjects.refusal(method, certifier)}")
        if self.beta is not None and not method.traits.smoothed:
            raise InputError(f"The rule {rule} does not smooth {name}, and so has no use for `beta`.")
        certifier.check(method if isinstance(method, Method) else None, self._edits)
        return Named(name, method)

    def _untrained(self) -> _Setup:
        def chosen(dataset: Dataset | None) -> Named[Method]:
            usual, rule = registry.DEFAULTS[self._task].certified, self._certifier.value
            covered = (
                name for name in usual if rule.covers(rule.classifier(registry.method(name, self._task)))
            )
            defaults = list(covered) or usual[:1]
            found = choices.one_method(self.method, defaults, self._task, self.settings, dataset)
            return self._classifier(found.name, found.value)

        chosen(None)
        dataset, num_flips = self._load()
        if self.anchors is None:
            dataset.labels()  # refuses a graph that cannot be trained on, before the folder is claimed
        method = chosen(dataset)
        if not (sharded := limits.shards(dataset, method.value)):
            limits.check_memory(dataset, [method])
        return _Setup(method, None, self.anchors, dataset, dataset.graph(sharded=sharded), num_flips)

    def _trained_already(self, chosen: given.Model) -> _Setup:
        if self.settings or isinstance(self.method, str):
            raise InputError("A trained model brings its own method and hyperparameters.")
        own, num_flips = self._given(chosen, self.max_queries, self.method)
        model, _, dataset, graph, _ = own
        if own.method is None and self.anchors is not None:
            raise InputError(f"`anchors` are for an encoder, and {model.method} is not one of ours.")
        method = self._classifier(model.method, own.method or own.subject.value)
        limits.check_saved(dataset, method.name, method.value)
        anchors = model.trained_on.get("anchors") if self.anchors is None else self.anchors
        return _Setup(method, model, anchors, dataset, graph, num_flips, own)

    def _chooses_beta(self, setup: _Setup) -> bool:
        # A β that came through `settings` is as much the user's as one in `beta`.
        is_set = self.beta is not None or f"{setup.method.name}.beta" in (self.settings or {})
        if self._edits is None or is_set or not setup.method.value.traits.smoothed:
            return False
        if setup.anchors or not len(setup.dataset.split.val):
            raise InputError("Choosing β takes validation labels and the tight rule. Give `beta`.")
        self._certifier.value.check_choice(self._edits, setup.dataset.num_items)
        return True

    def _claim(self, destination: Destination, setup: _Setup, seed: int, choosing: bool) -> Runner:
        level = self._level(setup.dataset.edges_at_stake)
        settings = {
            "methods": named.described([setup.method]),
            "model": setup.model and saved.identity(setup.model),
            "samples": self.samples,
            "alpha": self.alpha,
            "rule": self._certifier.name,
            "early_stop": self.early_stop,
            "edits": self._edits,
            "simultaneous": self.simultaneous,
            "anchors": setup.anchors,
            "choosing_beta": choosing,
            "seed": seed if setup.model is None else self.seed,
            "more_seeds": self._more_seeds,
        } | ({} if level is None else {"levels": [level]})
        settings |= {} if setup.model_files else {"beta": self.beta}
        settings |= proving.settings(self._certifier, settings)
        parts = [setup.method, self._certifier, Named("noise", _Noise(seed))]
        return Runner(
            "certify", destination, setup.dataset, settings, ["certificates.csv", *setup.model_files], parts
        )

    def _trained(self, setup: _Setup, seed: int) -> _Trained:
        """Fits whatever the model lacks."""
        method, model, anchors, dataset, graph, *_ = setup
        if model is None:
            timing.announce([[timing.of_fits(method, dataset, 1)]])
        if anchors and (model is None or model.trained_on.get("anchors") != anchors):
            key, fit = fitting.choice_key(seed), self._certifier.value.fit_anchors
            params = fit(key, method.value, graph, anchors, model and model.params)
            model = saved.anchored(
                saved.of(method, params, dataset, seed) if model is None else model._replace(params=params)
            )
        if model is None:
            (params,) = fitting.fit(method.value, [seed], graph, dataset.labels(), alone=True)
            model = saved.of(method, params, dataset, seed)
        return _Trained(method, model, dataset, graph, seed)

    def _with_best_beta(self, runner: Runner, subject: _Trained) -> tuple[_Trained, Tradeoff]:
        """The model then counts as having seen the validation nodes."""
        assert self._edits is not None
        model, dataset = subject.model, subject.dataset
        validation = saved.labelled(model, dataset, dataset.split.val).labelled.replace(metric=dataset.metric)
        tradeoff = runner.run(proving.TradeoffCell(self._certifier, subject, validation, self._edits))
        method = Named(subject.method.name, tradeoff.applied_to(subject.method.value))
        model = model._replace(seen=model.seen and model.seen.including(dataset.item_ids[dataset.split.val]))
        return dataclasses.replace(subject, method=method, model=model), tradeoff

    def _write(self, runner: Runner, setup: _Setup, model: SavedModel, proof: Proof) -> None:
        listing = certification.listing(self._certifier.value, model.class_names, proof, self._edits)
        for name in setup.model_files:
            runner.write(name, functools.partial(save_model, model=model))
        runner.write("certificates.csv", lambda path: certification.write(path, setup.dataset, listing))

    def _summary(
        self, setup: _Setup, model: SavedModel, scored: saved.Scored, proofs: Sequence[Proof]
    ) -> dict[str, Any] | None:
        """Anchors have no true class, so every item is judged by whether it keeps its own."""
        everyone = np.arange(setup.dataset.num_items)
        judged, names = scored.labelled.replace(metric=setup.dataset.metric), model.class_names
        if setup.anchors:
            judged, names = Labelled.select(proofs[0].prediction, everyone), ()
        if not len(judged):
            return None
        if not setup.anchors:
            scoring.check_defined(certified.certified_metric(judged), scored.classes, len(names))
        summary = certification.summary(self._certifier, proofs, judged, self._edits, names)
        if level := self._level(setup.dataset.edges_at_stake):

            def proved(nodes: Labelled) -> float:
                rule = self._certifier.value
                return float(np.mean([rule.proved_accuracy(proof, nodes, level.budget) for proof in proofs]))

            floors = certification.floors(judged, proved)
            summary["proved"] = level._asdict() | floors | {"accuracy": certified.floor(judged, proved)}
        return summary | {"anchors": setup.anchors}

    def _finish(
        self, runner: Runner, setup: _Setup, runs: Sequence[tuple[_Trained, Proof]], tradeoff: Tradeoff | None
    ) -> Results:
        subject, proof = runs[0]
        model, scored = subject.model, saved.scored(subject.model, setup.dataset)
        summary = self._summary(setup, model, scored, [one for _, one in runs])
        row = scoring.pooled([_row(setup, trained, scored, one, summary) for trained, one in runs])
        where = {key: row[key] for key in ("method", "rate", "budget", "targeted")}
        sections = {"certificates": [where | summary] if summary else [], "noise_seed": subject.seed}
        notes = [] if setup.anchors or setup.model else fitting.training_notes(setup.dataset, [setup.method])
        if tradeoff and self._edits:
            sections["tables"] = [certification.tradeoff_table(tradeoff, self._edits)._asdict()]
            notes.append(certification.tradeoff_note(tradeoff, self._edits))
        notes += scored.notes
        if summary and not tradeoff and not setup.anchors:
            notes += certification.notes(setup.method.name, summary)
        notes = [*notes, *self._certifier.value.remarks(proof)]
        names = predictions.class_names(model, proof.prediction)
        sections |= setup.own.usage if setup.own else {}
        return runner.finish(
            [row],
            notes,
            sections,
            report.certificate_files,
            model=model if setup.model_files else None,
            predictions=names,
            certificates=proof,
        )


def _row(
    setup: _Setup, subject: _Trained, scored: saved.Scored, proof: Proof, summary: dict[str, Any] | None
) -> dict[str, Any]:
    victim, graph, seed = subject.victim, subject.graph, subject.seed
    row = predictions.row(
        subject.model, victim, setup.dataset, graph, scored, proof.prediction, seed, setup.num_flips
    )
    row |= {"method": setup.method.name} | (certification.columns(summary) if summary else {})
    if len(scored.items) and victim.abilities.smoothed:
        plain = fitting.classes(victim.unsmoothed(), graph, seed)
        row["unsmoothed_accuracy"] = float(np.mean(plain[scored.items] == scored.classes))
    return row
