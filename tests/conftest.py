import gc
import os
from importlib import metadata

import pytest

# The tests spend their time compiling small programs, which the older code generator does faster. A flag that
# XLA does not know would end the process.
if metadata.version("jaxlib").startswith("0.10."):
    flags = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ.setdefault("XLA_FLAGS", flags)
# The workers share a GPU, and the oracles expect float32 where it would multiply in TensorFloat-32.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
# PyTorch's threads wait for each other at every small step, which takes very long beside other tests.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Tracing makes millions of small objects that live on, and the default has them scanned again and again.
gc.set_threshold(100_000, 20, 100)
STRICT_RANKS = (
    "method_contract",
    "attack_contract",
    "metrics",
    "local_updates",
    "pure_functions",
    "graphs_tuples",
)

EVERY_NAME = ("test_method_contract", "test_attack_contract", "test_portability")
# RES is tested around grace and graphcl, and these encoders by themselves. EvenNet is a GPR-GNN,
# sfr-plus is a setting of sfr-auto, and the rest are forms of methods and attacks that are tested.
REPEATS = {
    "nodes:res-bgrl",
    "nodes:res-dgi",
    "nodes:sfr-plus",
    "nodes:adversarial-gprgnn",
    "graphs:res-bgrl",
    "graphs:res-gine",
    "res-gine for graphs",
    "res-bgrl",
    "res-dgi",
    "res-bgrl for graphs",
    "evennet",
    "sfr-plus",
    "nodes:flip-grace",
    "nodes:gcl-jaccard",
    "graphs:bgrl",
    "graphs:mlp",
    "nodes:soft-medoid-gdc",
    "graphs:graphcl",
    "meta-train",
    "grad",
    "mettack-fast",
    "clga-fast",
    "inject-disguised",
}


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the slow and the repetitive cases")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        name = getattr(item, "callspec", None) and item.callspec.params.get("name")
        repeats = item.path.stem in EVERY_NAME and name in REPEATS
        if (repeats or item.get_closest_marker("exhaustive")) and not config.option.exhaustive:
            item.add_marker(pytest.mark.skip(reason="--exhaustive runs it"))
        if item.get_closest_marker("real_data") and not os.environ.get("ROBUSTGRAPH_DATA"):
            item.add_marker(pytest.mark.skip(reason="ROBUSTGRAPH_DATA is not set"))
        # The tests of one file, or of one method's contract, share compiled programs and so a worker.
        by_method = item.path.stem == "test_method_contract"
        item.add_marker(
            pytest.mark.xdist_group(item.callspec.params["name"] if by_method else item.path.stem)
        )


@pytest.fixture(autouse=True, scope="module")
def unoptimised(request):
    """Halves the time of compiling. A file that runs long programs sets OPTIMISE instead."""
    import jax

    jax.config.update("jax_disable_most_optimizations", not getattr(request.module, "OPTIMISE", False))


@pytest.fixture(autouse=True, scope="module")
def strict_ranks(request):
    """Users may forbid implicit broadcasting, so the files that cover every method, attack and metric do."""
    import jax

    strict = request.path.stem.removeprefix("test_") in STRICT_RANKS
    jax.config.update("jax_numpy_rank_promotion", "raise" if strict else "allow")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keeps downloads and compiled programs out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROBUSTGRAPH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
