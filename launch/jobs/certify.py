"""The `certify` job."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import res_jax
from launch import hyperparameters, limits, registry, terminal
from launch.jobs import certification, inputs, models
from launch.output import Out, Output
from launch.results import Results
from res_jax.anchors import check_anchors
from res_jax.certificates import check_certifiable
from res_jax.tradeoff import usable_betas
from robustgraph import Dataset, Graph, InputError, Labelled, Method, SavedModel, save_model
from robustgraph.files import PathLike
from robustgraph.settings import check_number
from robustgraph.sparse import as_indices


def _smoothed(method: Method, beta: float | None) -> res_jax.Smoothed:
    smoothed = inputs.with_beta(
        method if isinstance(method, res_jax.Smoothed) else res_jax.Smoothed(method), beta
    )
    assert isinstance(smoothed, res_jax.Smoothed)
    return smoothed


def _labelled(model: SavedModel, dataset: Dataset, items: np.ndarray) -> Labelled:
    return Labelled(as_indices(items), as_indices(models.true_classes(model, dataset, items)))


class _Subject(NamedTuple):
    """What is to be certified, and on which graph. `model` is None until it is trained."""

    name: str
    smoothed: res_jax.Smoothed
    model: SavedModel | None
    anchors: int | None
    dataset: Dataset
    graph: Graph


def _untrained(name: str, smoothed: res_jax.Smoothed, anchors: int | None, dataset: Dataset) -> _Subject:
    if anchors is None:
        dataset.labels()  # refuses a graph that cannot be trained on, before the folder is claimed
    if not (sharded := limits.shards(dataset, smoothed)):
        limits.check_memory(dataset, {name: smoothed})
    return _Subject(name, smoothed, None, anchors, dataset, dataset.graph(sharded=sharded))


def _saved(
    model: SavedModel, method: Method | None, beta: float | None, anchors: int | None, dataset: Dataset
) -> _Subject:
    dataset = models.encoded_for(model, dataset)
    graph = models.graph_for_saved(dataset)
    smoothed = _smoothed(models.restored(model, dataset, graph, method), beta)
    anchors = model.trained_on.get("anchors") if anchors is None else anchors
    return _Subject(model.method, smoothed, model, anchors, dataset, graph)


def _notes(subject: _Subject) -> list[str]:
    if subject.anchors:
        return []
    if subject.model is None:
        return models.training_notes(subject.dataset, {subject.name: subject.smoothed})
    return models.split_notes(subject.model, subject.dataset)


def _trained(subject: _Subject, seed: int) -> SavedModel:
    """Returns the subject's model, after fitting whatever it lacks."""
    name, smoothed, model, anchors, dataset, graph = subject
    if anchors and (model is None or model.trained_on.get("anchors") != anchors):
        key = models.choice_key(seed)
        params = res_jax.fit_anchors(key, smoothed, graph, anchors, model and model.params)
        return models.anchored(name, smoothed, params, dataset, seed)
    if model is None:
        (params,) = models.fit(smoothed, [seed], graph, dataset.labels(), alone=True)
        return models.saved(name, smoothed, params, dataset, seed)
    return model


def _scores(
    subject: _Subject, model: SavedModel, found: res_jax.Certificates, edits: res_jax.Edits | None, seed: int
) -> tuple[dict[str, Any] | None, dict[str, float]]:
    """Returns the certificates' summary, or None without test labels, and the columns that it adds."""
    dataset, test = subject.dataset, subject.dataset.split.test
    if subject.anchors:
        scored = Labelled.select(found.prediction, np.arange(dataset.num_items))
    else:
        scored = _labelled(model, dataset, test)
    if not len(scored):
        return None, {}
    summary = certification.summary([found], scored, edits) | {"anchors": subject.anchors}
    columns = certification.columns(summary)
    if not subject.anchors:
        unsmoothed = models.classes(subject.smoothed.base, model.params, subject.graph, seed)[test]
        columns["unsmoothed_accuracy"] = float(np.mean(unsmoothed == np.asarray(scored.classes)))
    return summary, columns


@terminal.showing_progress()
def certify(
    dataset: inputs.Source = None,
    method: str | Method | None = None,
    *,
    model: SavedModel | PathLike | None = None,
    beta: float | None = None,
    samples: int = 200,
    alpha: float = 0.001,
    rule: str = "tight",
    simultaneous: bool = False,
    early_stop: float | None = None,
    radius: int | None = None,
    deletions: int | None = None,
    anchors: int | None = None,
    batch_size: int | None = None,
    flips: inputs.Flips = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    out: Out = None,
    overwrite: bool = False,
) -> Results:
    """Trains `method`, by default res-grace or res-graphcl, or takes a saved `model`, and certifies it.

    A method that is not smoothed yet is wrapped in `Smoothed`. The results hold the `certificates`.

    Args:
      rule: with `simultaneous` and `early_stop`, as in `res_jax.certify`.
      radius: the edits of any kind to withstand, beside `deletions` that only delete. Given either and no
        `beta`, β is chosen for them on the validation labels.
      anchors: certifies an encoder without labels, by the nearest of this many k-means centres. The resulting
        `model` keeps them, for use on a changed graph.
    """
    (seed,), task = inputs.seeds(seed), inputs.task(dataset)
    if batch_size is not None:
        check_number("batch_size", batch_size, whole=True, at_least=1, at_most=4096)
    edits = None if radius is None and deletions is None else res_jax.Edits(radius or 0, deletions or 0)
    options: dict[str, Any] = {"rule": rule, "early_stop": early_stop, "edits": edits}
    check_certifiable(None, samples, alpha, **options)
    if model is None:
        name, method = inputs.method(method or registry.DEFAULTS[task].certified, task)
        smoothed = _smoothed(hyperparameters.configure({name: method}, settings)[name], beta)
        check_certifiable(smoothed, samples, alpha, **options)
        dataset, num_flips = inputs.dataset(dataset, flips)
        subject = _untrained(name, smoothed, anchors, dataset)
    else:
        if settings or isinstance(method, str):
            raise InputError("A saved model brings its own method and hyperparameters.")
        model = models.opened(model)
        dataset, num_flips = inputs.dataset(dataset, flips)
        subject = _saved(model, method, beta, anchors, dataset)
        check_certifiable(subject.smoothed, samples, alpha, **options)
    name, smoothed, _, anchors, _, graph = subject
    if anchors is not None:
        check_anchors(smoothed, anchors)
    # A β that came through `settings` is as much the user's as one in `beta`.
    choosing = edits is not None and beta is None and f"{name}.beta" not in (settings or {})
    level = alpha / dataset.num_items if simultaneous else alpha
    if edits is not None and choosing:
        if anchors or rule != "tight" or not len(dataset.split.val):
            raise InputError("Choosing β takes validation labels and the tight rule. Give --beta.")
        usable_betas(edits, samples, level)
    options |= {"simultaneous": simultaneous}
    run = {"methods": inputs.identity({name: smoothed}), "model": model and models.identity(model)}
    run |= {"samples": samples, "alpha": alpha, **options}
    run |= {"anchors": anchors, "choosing_beta": choosing, "seed": seed}
    files = ["certificates.csv", *["anchors.safetensors"] * bool(anchors)]
    output, notes = Output(out, overwrite, "certify", dataset, run, files), _notes(subject)

    model = _trained(subject, seed)
    if anchors:
        output.write("anchors.safetensors", functools.partial(save_model, model=model))
    sections: dict[str, Any] = {"certificates": []}
    if edits is not None and choosing:
        validation = _labelled(model, dataset, dataset.split.val)
        tradeoff = res_jax.choose_beta(
            models.choice_key(seed), smoothed, model.params, graph, validation, edits, samples, level
        )
        smoothed = tradeoff.applied_to(smoothed)
        sections["tables"] = [certification.tradeoff_table(tradeoff, edits)._asdict()]
        notes.append(certification.tradeoff_note(tradeoff, edits))
    key, class_names = models.certificate_key(seed), model.class_names
    found = res_jax.certify(
        key, smoothed, model.params, graph, samples, alpha, batch_size=batch_size, **options
    )
    output.write(
        "certificates.csv", lambda path: certification.write(path, dataset, class_names, found, edits)
    )

    summary, columns = _scores(subject._replace(smoothed=smoothed), model, found, edits, seed)
    row = models.plain_row(model, smoothed, dataset, graph, found.prediction, num_flips) | columns
    if summary:
        where = {key: row[key] for key in ("method", "rate", "budget", "targeted")}
        sections["certificates"].append(where | summary)
        notes += [] if choosing or anchors else certification.notes(name, summary)
    if found.samples and found.samples < samples:
        notes.append(f"Sampling stopped early, after {found.samples:,} of {samples:,} samples.")
    predictions = models.class_names(model, found.prediction)
    return output.finish([row], notes, sections, model=model, predictions=predictions, certificates=found)
