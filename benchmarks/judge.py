"""Prepares each job's problem and scores its answers, since a fast wrong answer is no result."""

import jax
import numpy as np
import scipy.sparse
import scipy.stats
from problem import BETA, Problem

import res_jax
import robustgraph as rg

Answers = list[np.ndarray]
Scores = dict[str, float]
_FALSE_ALARM = 1e-6


def cora(name: str = "cora") -> Problem:
    dataset = rg.load_dataset(name)
    adjacency, features, *_ = rg.to_scipy(dataset)
    matrices = (scipy.sparse.csr_matrix(x, dtype=np.float32).sorted_indices() for x in (features, adjacency))
    return Problem(name, *matrices, dataset.classes.astype(np.int64), *dataset.split)


def cora_with_encoder() -> Problem:
    dataset = rg.load_dataset("cora-planetoid")
    # The weights do not affect the speed, so a short training is enough.
    method = res_jax.RES(res_jax.Grace(epochs=100, learning_rate=1e-3), BETA)
    params, _ = method.fit(jax.random.key(0), dataset.graph(), dataset.labels())
    return cora("cora-planetoid")._replace(params=jax.device_get(params))


def score_fits(problem: Problem, predictions: Answers, ours: Answers) -> Scores:
    return {"accuracy": float(np.mean([problem.accuracy(classes) for classes in predictions]))}


def score_flips(problem: Problem, flips: Answers, ours: Answers) -> Scores:
    """A few flips barely move accuracy, so this asks whether a side's first flips are ones we make too."""
    chosen = {tuple(pair) for pairs in ours for pair in pairs}
    first = np.array([pairs[0] for pairs in flips])
    return {
        "first_flips_across_classes": float(np.mean(np.diff(problem.classes[first]) != 0)),
        "first_flips_among_ours": float(np.mean([tuple(pair) in chosen for pair in first])),
    }


def score_votes(problem: Problem, votes: Answers, ours: Answers) -> Scores:
    """Raises unless every node's vote shares match ours within sampling error."""
    counts, our_counts = np.sum(votes, axis=0), np.sum(ours, axis=0)
    samples = counts[0].sum()
    # Fisher's exact test for each node and class, with Bonferroni's correction.
    fewer = np.minimum(counts, our_counts)
    chances = 2 * scipy.stats.hypergeom.cdf(fewer, 2 * samples, counts + our_counts, samples)
    gap = float(np.abs(counts - our_counts).max() / samples)
    if not chances.min() > _FALSE_ALARM / chances.size:
        raise SystemExit(f"The sides' vote shares differ by up to {gap:.3f}, which sampling cannot explain.")
    return {"accuracy": problem.accuracy(counts.argmax(axis=1)), "largest_share_gap": gap}
