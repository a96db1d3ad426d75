"""Attacks certified test nodes of Cora, one at a time, with as many flips as each one's certificate allows.

GRBCD follows the smoothed model's own gradient. A node has changed if a fresh vote on its attacked graph
prefers another class. The same attack with more flips than any certificate allows is the control.
"""

import jax
import numpy as np

import attacks
import res_jax
import robustgraph as rg
from res_jax.voting import count_votes
from robustgraph import registry

CLOSEST, RANDOM, CONTROLS, BEYOND = 50, 60, 15, 15


def main() -> None:
    dataset, method = rg.load_dataset("cora-planetoid"), registry.method("res-grace")
    graph, labels = dataset.graph(dataset.num_edges + BEYOND), dataset.labels()
    fit_key, certify_key, attack_key, vote_key = jax.random.split(jax.random.key(0), 4)
    params, _ = method.fit(fit_key, graph, labels)
    found = res_jax.certify(certify_key, method, params, graph)
    attack = attacks.GRBCD(block_size=4000)

    def changed(node: int, budget: int) -> bool:
        target = rg.Labelled.select(found.prediction, np.array([node]))
        knowledge = attacks.Knowledge(labels, target, rg.evasion(method, params, target, "margin"))
        flips, _ = attack(attack_key, graph, knowledge, attack.threat(budget, targeted=True))
        attacked = flips.for_target(node).apply(graph)
        for samples in (200, 4000):  # the second vote settles a close one
            votes = count_votes(method.base, params, attacked, vote_key, method.beta, samples)[node]
            if np.ptp(np.sort(votes)[-2:]) > samples / 4:
                break
        return votes.argmax() != found.prediction[node]

    certified = dataset.split.test[found.insertion_radius[dataset.split.test] > 0]
    closest, rest = np.split(certified[np.argsort(found.margin[certified], kind="stable")], [CLOSEST])
    others = np.random.default_rng(0).permutation(rest)[:RANDOM]
    radii = found.insertion_radius[nodes := np.concatenate([closest, others])]
    inside = sum(changed(node, int(radius)) for node, radius in zip(nodes, radii, strict=True))
    print(f"Inside their radii of {radii.min()} to {radii.max()}: {inside} of {len(nodes)} nodes changed.")
    beyond = sum(changed(node, BEYOND) for node in others[:CONTROLS])
    print(f"With {BEYOND} flips each: {beyond} of {CONTROLS} changed.")


if __name__ == "__main__":
    main()
