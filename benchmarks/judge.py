"""Prepares each job's problem and scores its answers, since a fast wrong answer is no result."""

import graphs
import jax
import numpy as np
import scipy.sparse
import scipy.stats
from problem import BETA, Problem
from sides.ours import as_dataset
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import res_jax
import robustgraph as rg

Answers = list[np.ndarray]
Scores = dict[str, float]
_FALSE_ALARM = 1e-6
_QUICK_EPOCHS = 30


def _from_dataset(dataset: rg.Dataset) -> Problem:
    adjacency, features, *_ = rg.to_scipy(dataset)
    features, adjacency = (
        scipy.sparse.csr_matrix(x, dtype=np.float32).sorted_indices() if scipy.sparse.issparse(x) else x
        for x in (features, adjacency)
    )
    return Problem(features, adjacency, dataset.classes.astype(np.int64), *dataset.split)


def plain(graph: str) -> Problem:
    return _from_dataset(rg.load_dataset(graph))


def for_encoders(graph: str) -> Problem:
    """Takes the public split. Past Cora's size a full training would take minutes a call."""
    problem = plain(f"{graph}-planetoid")
    return problem if graph == "cora" else problem._replace(epochs=_QUICK_EPOCHS)


def _trained(problem: Problem, method: rg.Method) -> Problem:
    dataset = as_dataset(problem)
    params, _ = method.fit(jax.random.key(0), dataset.graph(), dataset.labels())
    return problem._replace(params=jax.device_get(params))


def with_encoder(graph: str) -> Problem:
    """The weights do not affect the speed, so a short training is enough."""
    return _trained(for_encoders(graph), res_jax.RES(res_jax.Grace(epochs=_QUICK_EPOCHS), BETA))


def with_victim(graph: str) -> Problem:
    return _trained(plain(graph), rg.GCN())


def arxiv_size(graph: str) -> Problem:
    return _from_dataset(graphs.generated(graphs.ARXIV))._replace(epochs=10, hidden=128)


def score_fits(problem: Problem, predictions: Answers, ours: Answers) -> Scores:
    return {"accuracy": float(np.mean([problem.accuracy(classes) for classes in predictions]))}


def score_embeddings(problem: Problem, embeddings: Answers, ours: Answers) -> Scores:
    def probed(rows: np.ndarray) -> np.ndarray:
        probe = LogisticRegression(C=10, max_iter=1000)
        return probe.fit(rows[problem.train], problem.classes[problem.train]).predict(rows)

    return score_fits(problem, [probed(normalize(rows)) for rows in embeddings], ours)


def score_structures(problem: Problem, rows: Answers, ours: Answers) -> Scores:
    """How far a side's learned adjacency is from ours, as a share of how far ours has moved."""
    moved = np.linalg.norm(ours[0] - problem.adjacency[: len(ours[0])].toarray())
    return {"distance_from_ours": float(np.linalg.norm(rows[0] - ours[0]) / moved)}


def score_audits(problem: Problem, accuracies: Answers, ours: Answers) -> Scores:
    return {"accuracy": float(np.mean(accuracies))}


def score_flips(problem: Problem, flips: Answers, ours: Answers) -> Scores:
    """A few flips barely move accuracy, so this asks whether a side's flips are ones we make too."""
    chosen = {tuple(pair) for pairs in ours for pair in pairs}
    first = np.array([pairs[0] for pairs in flips])
    same = [
        (theirs == own[:, None]).all(axis=2).any(axis=0) for theirs, own in zip(flips, ours, strict=False)
    ]
    return {
        "flips_as_ours_with_that_seed": float(np.mean(same)),
        "first_flips_across_classes": float(np.mean(np.diff(problem.classes[first]) != 0)),
        "first_flips_among_ours": float(np.mean([tuple(pair) in chosen for pair in first])),
    }


def _victims_classes(problem: Problem, flips: np.ndarray) -> np.ndarray:
    dataset = as_dataset(problem)
    attacked = dataset.perturbed(dataset.perturbation(flips))
    return np.asarray(rg.GCN().apply(problem.params, attacked.graph())).argmax(axis=1)


def score_evasion(problem: Problem, flips: Answers, ours: Answers) -> Scores:
    """The victim's accuracy after the attack, so lower is better."""
    return score_fits(problem, [_victims_classes(problem, pairs) for pairs in flips], ours)


def score_targets(problem: Problem, flips: Answers, ours: Answers) -> Scores:
    """The victim's accuracy on the targets, each after its own flips."""
    right = [
        _victims_classes(problem, own)[target] == problem.classes[target]
        for each in flips
        for target, own in zip(problem.targets, each, strict=True)
    ]
    return {"accuracy": float(np.mean(right))}


def score_votes(problem: Problem, votes: Answers, ours: Answers) -> Scores:
    """Raises unless every node's vote shares match ours within sampling error."""
    calls = min(len(votes), len(ours))
    counts, our_counts = np.sum(votes[:calls], axis=0), np.sum(ours[:calls], axis=0)
    samples = counts[0].sum()
    # Fisher's exact test for each node and class, with Bonferroni's correction.
    fewer = np.minimum(counts, our_counts)
    chances = 2 * scipy.stats.hypergeom.cdf(fewer, 2 * samples, counts + our_counts, samples)
    gap = float(np.abs(counts - our_counts).max() / samples)
    if not chances.min() > _FALSE_ALARM / chances.size:
        raise SystemExit(f"The sides' vote shares differ by up to {gap:.3f}, which sampling cannot explain.")
    return {"accuracy": problem.accuracy(counts.argmax(axis=1)), "largest_share_gap": gap}


def score_products(problem: Problem, rows: Answers, ours: Answers) -> Scores:
    """Compares the first rows of Â X with SciPy's, in float64."""
    looped = problem.adjacency.astype(np.float64) + scipy.sparse.identity(len(problem.classes))
    scale = scipy.sparse.diags(np.ravel(looped.sum(axis=1)) ** -0.5)
    exact = (scale @ looped @ scale).tocsr()[: len(rows[0])] @ problem.features[:, : rows[0].shape[1]]
    return {"largest_error": float(np.abs(rows[0] - exact).max())}


def product_bytes(problem: Problem, width: int) -> int:
    """Each entry reads its value, its column and a row of X, and each node writes a row."""
    nodes = len(problem.classes)
    return 4 * ((problem.adjacency.nnz + nodes) * (2 + width) + nodes * width)
