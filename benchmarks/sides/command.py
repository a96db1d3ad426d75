"""The `robustgraph` command as a whole process. The first call fills an empty compilation cache."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import Work
from problem import Problem

AUDIT = (
    "audit --dataset=cora --published=pro-gnn --attack=mettack"
    " --methods=gcn,mlp,sfr --rates=0,0.05,0.1,0.2 --seeds=10"
)


def audit(problem: Problem) -> Work:
    folder = tempfile.TemporaryDirectory()

    def call(seed: int) -> np.ndarray:
        out = Path(folder.name, str(seed))  # a new one, or the audit would resume
        cache = {"JAX_COMPILATION_CACHE_DIR": f"{folder.name}/cache", "JAX_ENABLE_COMPILATION_CACHE": "true"}
        command = [sys.executable, "-m", "launch", *AUDIT.split(), f"--out={out}"]
        subprocess.run(command, env=os.environ | cache, check=True, capture_output=True)
        rows = json.loads((out / "results.json").read_text())["rows"]
        return np.array([row["accuracy_mean"] for row in rows if (row["method"], row["rate"]) == ("gcn", 0)])

    return Work(call)
