import dataclasses
import json

import numpy as np
import pytest

import res_jax
from robustgraph import GCN, InputError, hyperparameters, registry
from robustgraph.auditing import settings_history
from robustgraph.auditing.saved_settings import rebuilt, recorded
from robustgraph.settings import is_built_in


def exists(name, task):
    try:
        return bool(registry.method(name, task))
    except InputError:
        return False


NAMES = [
    (prefix + name, task)
    for task in registry.TASKS
    for name in registry.entries(task)
    for prefix in (
        "",
        "degrees-",
        "smoothed-degrees-",
        "smoothed-adversarial-degrees-",
        *settings_history.WRAPPERS,
    )
    if ("adversarial-" not in prefix and name != "res-gine") or exists(prefix + name, task)
]


def flat(method):
    return hyperparameters.flattened(hyperparameters.as_dict(method))


def test_every_setting_of_every_method_is_recorded():
    unrecorded, lost = {}, {}
    for name, task in NAMES:
        method, known = registry.method(name, task), recorded(name, task, registry.method)
        assert is_built_in(method), f"{name} has a setting that a saved model would not store"
        unrecorded |= {f"{task}: {name}": paths} if (paths := flat(method).keys() - known.keys()) else {}
        lost |= {f"{task}: {name}": paths} if (paths := known.keys() - flat(method).keys()) else {}
    assert not unrecorded, (
        "In settings_history.py, put a new setting in ADDED, with the value that gives the behaviour "
        f"from before it existed, and a new method in FIRST_DEFAULTS: {unrecorded}"
    )
    assert not lost, f"Saved models hold these settings, so they cannot be renamed or removed: {lost}"


def test_every_method_comes_back_from_its_stored_settings():
    for name, task in NAMES:
        method = registry.method(name, task)
        stored = json.loads(json.dumps(hyperparameters.as_dict(method)))
        assert rebuilt(name, task, stored, registry.method) == method


def test_a_changed_default_does_not_change_what_a_file_means():
    def later(name, task):
        changed = GCN(hidden=64, relu=False, epochs=5)
        return changed if name == "gcn" else res_jax.Smoothed(changed, beta=0.5)

    found = flat(rebuilt("gcn", "nodes", {"epochs": 50}, later))
    assert (found["hidden"], found["relu"], found["epochs"]) == (16, True, 50)
    found = flat(rebuilt("smoothed-gcn", "nodes", {"hidden": 8}, later))
    assert (found["beta"], found["base.relu"], found["base.hidden"]) == (0.9, True, 8)


@dataclasses.dataclass(frozen=True)
class Skipping(GCN):
    skips: bool = True


def skipping(name, task):
    return Skipping() if name == "gcn" else res_jax.Smoothed(Skipping())


def test_an_added_setting_takes_the_value_of_the_old_behaviour(monkeypatch):
    with pytest.raises(InputError, match="which value it had for these settings of gcn: skips"):
        rebuilt("gcn", "nodes", {}, skipping)
    monkeypatch.setitem(settings_history.ADDED, "Skipping", {"skips": False})
    assert not rebuilt("smoothed-gcn", "nodes", {}, skipping).base.skips
    assert rebuilt("smoothed-gcn", "nodes", {"base": {"skips": True}}, skipping).base.skips


def test_an_unknown_or_bad_setting_is_refused():
    with pytest.raises(InputError, match=r"'skips', which gcn lacks.*upgrade"):
        rebuilt("gcn", "nodes", {"skips": True}, registry.method)
    with pytest.raises(InputError, match="hidden must be"):
        rebuilt("gcn", "nodes", {"hidden": -1}, registry.method)


def test_numpy_scalars_are_stored_like_any_setting():
    method = GCN(hidden=np.int64(8), dropout=np.float32(0.25), relu=np.False_)
    stored = json.loads(json.dumps(hyperparameters.as_dict(method)))
    assert rebuilt("gcn", "nodes", stored, registry.method) == GCN(hidden=8, dropout=0.25, relu=False)
