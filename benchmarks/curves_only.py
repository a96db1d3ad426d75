"""A plug-in for `--attack=curves`: the standard suite, without the slow attacks on single nodes."""

import dataclasses

import robustgraph as rg
from attacks.suites import STANDARD

rg.register("curves", dataclasses.replace(STANDARD, exposure=None))
