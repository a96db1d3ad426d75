"""Every command as one call, for notebooks and scripts. Nothing is written unless `out` is given.

The arguments that the functions share, such as `dataset`, `flips`, `metric`, `seed` and `settings`, are
described under `robustgraph.Audit`, and `out` and `overwrite` under its `run`.
"""

import inspect
from collections.abc import Callable
from typing import Any

from launch import terminal
from launch.reproduction.job import Reproduction
from robustgraph.auditing.jobs.attack import Attacking
from robustgraph.auditing.jobs.audit import Audit
from robustgraph.auditing.jobs.certify import Certification
from robustgraph.auditing.jobs.expose import Exposing
from robustgraph.auditing.jobs.job import Spec
from robustgraph.auditing.jobs.predict import Prediction
from robustgraph.auditing.jobs.train import Training
from robustgraph.auditing.jobs.tune import Tuning
from robustgraph.auditing.results import Results, load_results
from robustgraph.auditing.runner import Out
from robustgraph.scenario import Scenario

__all__ = [
    "Results",
    "Scenario",
    "attack",
    "audit",
    "certify",
    "expose",
    "load_results",
    "predict",
    "reproduce",
    "train",
    "tune",
]


def _as_function(name: str, job: type[Spec]) -> Callable[..., Results]:
    def function(*arguments: Any, out: Out = None, overwrite: bool = False, **keywords: Any) -> Results:
        with terminal.showing_progress():
            return job(*arguments, **keywords).run(out, overwrite)

    own = inspect.signature(job).parameters.values()
    added = [
        part for part in inspect.signature(function).parameters.values() if part.kind == part.KEYWORD_ONLY
    ]
    function.__dict__["__signature__"] = inspect.Signature([*own, *added], return_annotation=Results)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = job.__doc__
    return function


audit = _as_function("audit", Audit)
attack = _as_function("attack", Attacking)
train = _as_function("train", Training)
predict = _as_function("predict", Prediction)
certify = _as_function("certify", Certification)
expose = _as_function("expose", Exposing)
tune = _as_function("tune", Tuning)
reproduce = _as_function("reproduce", Reproduction)
