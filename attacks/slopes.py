"""Takes a victim's gradients for an attack, and refuses to go on where there is none to follow."""

from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from attacks.relaxation import Block, slope
from robustgraph.errors import CannotAttackError
from robustgraph.graphs.graph import Graph
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.objectives import Objective
from robustgraph.threats.trimming import harm

_PATIENCE = 5
"""Steps without any gradient before giving up, as another block or seed may yet have one."""
_FAINT = 1e-6


class Slopes:
    """The gradients of one run, on the host, with a record of what was wrong with them."""

    def __init__(self, name: str, objective: Objective, graph: Graph, ledger: Ledger, steps: int) -> None:
        self.name, self.objective, self.ledger = name, objective, ledger
        self._prepared = objective.replace(victim=objective.victim.prepared(graph))
        self.patience = min(steps, _PATIENCE)
        self.losses: list[float] = []
        self.non_finite_steps = 0
        self.moved = self.could_insert = self.saw_insertions = self.faint = False

    def __call__(self, key: PRNGKeyArray, block: Block, extent: np.ndarray) -> np.ndarray:
        """Returns the gradient in the extents, with 0 in place of what is not finite."""
        loss, gradient = self._at(key, block, extent)
        if not self.saw_insertions and (inserts := block.insertions()).any():
            self.could_insert = True
            if not self.faint and not _finite(gradient[inserts]).any():
                # A mask, a ReLU or a root of the weights has no slope at exactly 0, but has one just above.
                self.faint = True
                loss, gradient = self._at(key, block, extent)
            self.saw_insertions = bool(_finite(gradient[inserts]).any())
        if not np.isfinite(gradient).all():
            gradient, self.non_finite_steps = _finite(gradient), self.non_finite_steps + 1
        self.losses.append(loss)
        self.moved = self.moved or bool(gradient.any())
        # A saturating loss is rightly flat once every target is wrong.
        if not self.moved and len(self.losses) == self.patience and not self._has_won(key):
            raise self._refusal()
        return gradient

    def info(self) -> dict[str, Any]:
        return {
            "loss": np.array(self.losses),
            "non_finite_steps": self.non_finite_steps,
            "blind_to_insertions": int(self.moved and self.could_insert and not self.saw_insertions),
        }

    def _at(self, key: PRNGKeyArray, block: Block, extent: np.ndarray) -> tuple[float, np.ndarray]:
        if self.faint:
            extent = np.maximum(extent, np.float32(_FAINT) * block.insertions())
        loss, gradient = slope(self._prepared, key, block, extent)
        return float(loss), np.asarray(gradient)

    def _has_won(self, key: PRNGKeyArray) -> bool:
        return harm(self.objective, key, self.ledger)[0] == 1

    def _refusal(self) -> CannotAttackError:
        if self.non_finite_steps:
            found = "is not finite. Look for a root, a norm or a division at 0, or training that diverges."
        else:
            found = (
                "is 0 for every allowed flip. If it tests weights > 0, multiply each message by its weight "
                "instead. If it is only very confident, use `loss='margin'`."
            )
        others = f"`attack='dice'` and `attack='mettack'`, with `mode='{self.ledger.threat.mode}'`,"
        blind = "`attack='random'`" if self.ledger.rules.groups else others
        return CannotAttackError(
            f"{self.name} cannot attack this victim, whose gradient in the edge weights {found} That does "
            f"not make it robust. {blind} can act without its gradient, but may find far less harm."
        )


def _finite(gradient: np.ndarray) -> np.ndarray:
    return np.nan_to_num(gradient, posinf=0, neginf=0)
