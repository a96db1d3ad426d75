"""Every command as one call, for notebooks and scripts. Nothing is written unless `out` is given."""

from launch.jobs.attack import attack
from launch.jobs.audit import audit
from launch.jobs.certify import certify
from launch.jobs.predict import predict
from launch.jobs.reproduce import reproduce
from launch.jobs.scenario import Scenario
from launch.jobs.train import train
from launch.jobs.tune import tune
from launch.results import Results, load_results

__all__ = [
    "Results",
    "Scenario",
    "attack",
    "audit",
    "certify",
    "load_results",
    "predict",
    "reproduce",
    "train",
    "tune",
]
