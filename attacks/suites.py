"""The suites of attacks, each of which an audit turns into one worst case."""

from robustgraph.threats.suite import Member, Suite

ADAPTIVE = Suite(
    "adaptive-v1",
    {
        "evasion": (
            Member("random"),
            Member("dice"),
            Member("pgd", "probability-margin", on_large="prbcd"),
            Member("prbcd", "masked-cross-entropy"),
            Member("prbcd", "tanh-margin", 0.5),
            Member("grbcd", "masked-cross-entropy"),
        ),
        "poisoning": (
            Member("random"),
            Member("dice"),
            Member("mettack"),
            Member("mettack", "tanh-margin"),
            # A meta-gradient is dear, so it starts from the best poison that was found without one.
            Member("meta-pgd", "tanh-margin", start="best"),
        ),
    },
    at_teacher=Member("prbcd", "tanh-margin", 0.5),
)
"""After Mujkanovic et al., "Are Defenses for Graph Neural Networks Robust?" (NeurIPS 2022)."""
