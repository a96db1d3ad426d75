"""The `certify` job."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import res_jax
from res_jax import Smoothed
from res_jax.anchors import check_anchors
from res_jax.certificates import check_certifiable
from res_jax.tradeoff import usable_betas
from robustgraph import registry
from robustgraph.auditing import certification, choices, fitting, inputs, limits, named, saved, timing
from robustgraph.auditing.jobs import predictions
from robustgraph.auditing.jobs.job import Job
from robustgraph.auditing.named import Named
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Destination, Runner
from robustgraph.data.dataset import Dataset
from robustgraph.data.storage import SavedModel, save_model
from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.models.method import Method
from robustgraph.notes import Note
from robustgraph.settings import check_number


class _Subject(NamedTuple):
    """What is to be certified, and on which graph. `model` is None until it is trained."""

    method: Named[Smoothed]
    model: SavedModel | None
    anchors: int | None
    dataset: Dataset
    graph: Graph
    num_flips: int


@dataclasses.dataclass(frozen=True, eq=False)
class Certification(Job):
    """Trains `method`, by default res-grace or res-graphcl, or takes a saved `model`, and certifies it.

    A method that is not smoothed yet is wrapped in `Smoothed`. The results hold the `certificates`, and the
    smoothed `model` that they are about.

    Attributes:
      rule: with `simultaneous` and `early_stop`, as in `res_jax.certify`.
      radius: the edits of any kind to withstand, beside `deletions` that only delete. Given either and no
        `beta`, β is chosen for them on the validation labels.
      anchors: certifies an encoder without labels, by the nearest of this many k-means centres. The resulting
        `model` keeps them, for use on a changed graph.
      seed: of the training and the noise. By default it is 0 for a `method`, and fresh for a saved `model`.
    """

    method: str | Method | None = None
    _: dataclasses.KW_ONLY
    model: SavedModel | PathLike | None = None
    beta: float | None = None
    samples: int = 200
    alpha: float = 0.001
    rule: str = "tight"
    simultaneous: bool = False
    early_stop: float | None = None
    radius: int | None = None
    deletions: int | None = None
    anchors: int | None = None
    batch_size: int | None = None
    seed: int | None = None
    settings: Mapping[str, Any] | None = None

    def _run(self, destination: Destination) -> Results:
        seed = inputs.seeds(self.seed or 0)[0] if self.model is None else inputs.noise_seed(self.seed)
        if self.batch_size is not None:
            check_number("batch_size", self.batch_size, whole=True, at_least=1, at_most=4096)
        check_certifiable(None, self.samples, self.alpha, **self._options)
        subject = self._untrained() if self.model is None else self._saved(saved.opened(self.model))
        method, given, anchors, dataset, graph, _ = subject
        if anchors is not None:
            check_anchors(method.value, anchors)
        choosing = self._chooses_beta(subject)
        options: dict[str, Any] = self._options | {"simultaneous": self.simultaneous}
        settings = {"methods": named.described([method]), "model": given and saved.identity(given)}
        settings |= {"samples": self.samples, "alpha": self.alpha, **options, "anchors": anchors}
        settings |= {"choosing_beta": choosing, "seed": seed if given is None else self.seed}
        model_file = "anchors.safetensors" if anchors else "model.safetensors"
        runner = Runner("certify", destination, dataset, settings, ["certificates.csv", model_file], [method])

        seed = runner.agreed(seed)
        model, smoothed = _trained(subject, seed), method.value
        notes = [] if anchors or given else fitting.training_notes(dataset, [method])
        sections: dict[str, Any] = {"certificates": [], "noise_seed": seed}
        if (edits := self._edits) is not None and choosing:
            validation = saved.labelled(model, dataset, dataset.split.val).labelled
            key, level = fitting.choice_key(seed), self._level(dataset)
            tradeoff = res_jax.choose_beta(
                key, smoothed, model.params, graph, validation, edits, self.samples, level
            )
            smoothed = tradeoff.applied_to(smoothed)
            model = model._replace(
                seen=model.seen and model.seen.including(dataset.item_ids[dataset.split.val])
            )
            sections["tables"] = [certification.tradeoff_table(tradeoff, edits)._asdict()]
            notes.append(certification.tradeoff_note(tradeoff, edits))
        model = saved.as_smoothed(model, smoothed)
        found = res_jax.certify(
            fitting.certificate_key(seed),
            smoothed,
            model.params,
            graph,
            self.samples,
            self.alpha,
            batch_size=self.batch_size,
            **options,
        )
        listing = certification.listing(model.class_names, found, edits)
        runner.write(model_file, functools.partial(save_model, model=model))
        runner.write(
            "certificates.csv", functools.partial(certification.write, dataset=dataset, listing=listing)
        )

        scored = saved.scored(model, dataset)
        row = predictions.row(
            model, smoothed, dataset, graph, scored, found.prediction, seed, subject.num_flips
        )
        row["method"], notes = method.name, notes + scored.notes
        judged = (
            Labelled.select(found.prediction, np.arange(dataset.num_items)) if anchors else scored.labelled
        )
        if len(judged):
            summary = certification.summary([found], judged, edits) | {"anchors": anchors}
            where = {key: row[key] for key in ("method", "rate", "budget", "targeted")}
            sections["certificates"].append(where | summary)
            row |= certification.columns(summary)
            notes += [] if choosing or anchors else certification.notes(method.name, summary)
        if len(scored.items):
            unsmoothed = fitting.classes(smoothed.base, model.params, graph, seed)[scored.items]
            row["unsmoothed_accuracy"] = float(np.mean(unsmoothed == scored.classes))
        if found.samples and found.samples < self.samples:
            notes.append(
                Note(
                    "sampling-stopped",
                    f"Sampling stopped early, after {found.samples:,} of {self.samples:,} samples.",
                )
            )
        names = predictions.class_names(model, found.prediction)
        return runner.finish([row], notes, sections, model=model, predictions=names, certificates=found)

    @property
    def _edits(self) -> res_jax.Edits | None:
        asked = self.radius is not None or self.deletions is not None
        return res_jax.Edits(self.radius or 0, self.deletions or 0) if asked else None

    @property
    def _options(self) -> dict[str, Any]:
        return {"rule": self.rule, "early_stop": self.early_stop, "edits": self._edits}

    def _level(self, dataset: Dataset) -> float:
        return self.alpha / dataset.num_items if self.simultaneous else self.alpha

    def _smoothed(self, name: str, method: Method) -> Named[Smoothed]:
        smoothed = choices.with_beta(method if isinstance(method, Smoothed) else Smoothed(method), self.beta)
        assert isinstance(smoothed, Smoothed)
        check_certifiable(smoothed, self.samples, self.alpha, **self._options)
        return Named(name, smoothed)

    def _untrained(self) -> _Subject:
        def chosen(dataset: Dataset | None) -> Named[Smoothed]:
            defaults = registry.DEFAULTS[self._task].certified
            found = choices.one_method(self.method, defaults, self._task, self.settings, dataset)
            return self._smoothed(found.name, found.value)

        chosen(None)
        dataset, num_flips = self._load()
        if self.anchors is None:
            dataset.labels()  # refuses a graph that cannot be trained on, before the folder is claimed
        method = chosen(dataset)
        if not (sharded := limits.shards(dataset, method.value)):
            limits.check_memory(dataset, [method])
        return _Subject(method, None, self.anchors, dataset, dataset.graph(sharded=sharded), num_flips)

    def _saved(self, model: SavedModel) -> _Subject:
        if self.settings or isinstance(self.method, str):
            raise InputError("A saved model brings its own method and hyperparameters.")
        dataset, num_flips = self._load()
        restored, dataset, graph = saved.restored(model, dataset, self.method)
        method = self._smoothed(model.method, restored)
        limits.check_saved(dataset, method.name, method.value)
        anchors = model.trained_on.get("anchors") if self.anchors is None else self.anchors
        return _Subject(method, model, anchors, dataset, graph, num_flips)

    def _chooses_beta(self, subject: _Subject) -> bool:
        # A β that came through `settings` is as much the user's as one in `beta`.
        if (
            self._edits is None
            or self.beta is not None
            or f"{subject.method.name}.beta" in (self.settings or {})
        ):
            return False
        if subject.anchors or self.rule != "tight" or not len(subject.dataset.split.val):
            raise InputError("Choosing β takes validation labels and the tight rule. Give `beta`.")
        usable_betas(self._edits, self.samples, self._level(subject.dataset))
        return True


def _trained(subject: _Subject, seed: int) -> SavedModel:
    """Returns the subject's model, after fitting whatever it lacks."""
    method, model, anchors, dataset, graph, _ = subject
    if model is None:
        timing.announce([[timing.of_fits(method, dataset, 1)]])
    if anchors and (model is None or model.trained_on.get("anchors") != anchors):
        params = res_jax.fit_anchors(
            fitting.choice_key(seed), method.value, graph, anchors, model and model.params
        )
        return saved.anchored(
            saved.of(method, params, dataset, seed) if model is None else model._replace(params=params)
        )
    if model is None:
        (params,) = fitting.fit(method.value, [seed], graph, dataset.labels(), alone=True)
        return saved.of(method, params, dataset, seed)
    return model
