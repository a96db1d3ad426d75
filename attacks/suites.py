"""The suites of attacks, each of which an audit turns into one worst case."""

from robustgraph.threats.suite import Member, Suite

_GRADIENT = Member("prbcd", "tanh-margin", 0.5)
_SEARCH = Member("anneal", start="below")
_BEYOND_FLIPS = ("feature", "inject", "inject-disguised")

STANDARD = Suite(
    "standard-v1",
    {
        "evasion": (_GRADIENT, _SEARCH),
        "poisoning": (
            Member("meta-ridge"),
            Member("mettack", most_nodes=5000),
            Member("meta-pgd", start="best", most_nodes=5000),
        ),
    },
    at_teacher=_SEARCH,
    search="anneal",
    shares_poison=False,
    beyond_flips=_BEYOND_FLIPS,
    exposure={"fewest": True},
    settings={
        "prbcd.steps": 50,
        "prbcd.block_size": 50_000,
        "prbcd.block_per_edge": 10,
        "meta-pgd.steps": 20,
        "meta-pgd.block_per_edge": 1,
        "meta-pgd.roundings": 2,
    },
    rates=(0, 0.05, 0.1, 0.2),
    # Beyond that it would take longer than all the rest, and the search tries each move on the victim itself.
    plain_gcn_up_to={"graphs": 200_000},
)
"""A gradient attack, the search and transfers. For poisoning, each method is retrained on the flips that
evade it, on those that evade its teacher, and on those of two meta-gradient attacks on a linear GCN.
Meta-PGD then refines the worst of these through the method's own training. A released version never
changes."""

ADAPTIVE = Suite(
    "adaptive-v1",
    {
        "evasion": (
            Member("random"),
            Member("dice"),
            Member("pgd", "probability-margin", on_large="prbcd"),
            Member("prbcd", "masked-cross-entropy"),
            _GRADIENT,
            Member("grbcd", "masked-cross-entropy"),
            _SEARCH,
        ),
        "poisoning": (
            Member("random"),
            Member("dice"),
            Member("mettack"),
            Member("mettack", "tanh-margin"),
            Member("meta-ridge"),
            # A meta-gradient is dear, so it starts from the best poison that was found without one.
            Member("meta-pgd", "tanh-margin", start="best"),
        ),
    },
    at_teacher=_SEARCH,
    search="anneal",
    beyond_flips=_BEYOND_FLIPS,
)
"""After Mujkanovic et al., "Are Defenses for Graph Neural Networks Robust?" (NeurIPS 2022)."""
