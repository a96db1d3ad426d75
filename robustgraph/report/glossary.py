"""The terms that a page may use, for a reader from outside the field."""

import re

_TERMS = {
    "flip": "One edge that the attacker inserts or deletes.",
    "budget": "The most edits that the attacker may make, given as a count or as a share of the graph's "
    "edges.",
    "new node": "A node that the attacker adds, with features and edges of its own choosing.",
    "feature edit": "One feature of one existing node that the attacker changes.",
    "clean": "The graph as it was given, before any attack.",
    "evasion": "An attack after training. The model stays as it is, and is shown the edited graph.",
    "poisoning": "An attack before training. The model learns from the edited graph.",
    "global": "One set of edits, within one budget, is meant to harm all the test cases at once.",
    "targeted": "Each target is attacked on its own, with the whole budget.",
    "test labels": "The true classes of the test cases. An attacker who knows them is the worst case.",
    "inductive": "The model was trained without the test nodes, which join the graph later.",
    "seed": "One training run from its own random start. A figure such as 83.4 ± 0.6 is the mean and the "
    "standard deviation over the seeds.",
    "seed noise": "A difference that a t-test over the seeds does not confirm at the 5% level. It may still "
    "be real. The test takes at least three seeds.",
    "balanced accuracy": "The share of each class that is classified correctly, averaged over the classes. "
    "With two classes, always giving the same answer scores 50%.",
    "macro-F1": "The harmonic mean of precision and recall, averaged over the classes.",
    "AUC": "The ROC-AUC is the chance that the model ranks a positive case above a negative one. Guessing "
    "scores 50%.",
    "average precision": "The area under the curve of precision against recall. Guessing scores the share "
    "of the cases that are positive.",
    "recall": "The share of the positive cases that the model finds.",
    "controlled node": "A node that belongs to the attacker. Every edit is made by one of them.",
    "get through": "The share of the cases that the model catches on the clean graph and misses after the "
    "attack.",
    "get in": "The share of the cases that the model keeps out of a class on the clean graph and puts into "
    "it after the attack.",
    "degree": "The number of edges at a node.",
    "MLP": "A model that reads only each node's own features, so that no edited edge can reach it. A graph "
    "model is worth its risk only while it does better.",
    "suite": "A fixed set of attacks, of which the worst counts. Figures compare only within one version.",
    "RAUC": "The area between a method's curve and the floor, as a share of the most that it could be: 0 is "
    "no gain over the floor, and 1 is perfect. Compare it only with one over the same budgets.",
    "certificate": "A proof that no attack within some number of flips changes one prediction.",
    "radius": "The number of flips that a certificate covers, written r.",
    "β": "A smoothed model votes over many copies of the graph, and drops each edge from each copy with "
    "chance β. A higher β certifies more flips, and uses less of the graph.",
    "α": "The chance that a certificate which rests on sampled votes is wrong.",
    "no edges": "The same trained model, run on a graph without any edges. No flip after training can change "
    "it, so a certificate gains something only where it is higher.",
}


def used_in(text: str) -> dict[str, str]:
    """Returns the terms that `text` uses, with their meanings."""
    return {
        term: meaning
        for term, meaning in _TERMS.items()
        if re.search(rf"\b{re.escape(term)}s?\b", text, re.I)
    }
