import os

import pytest


def pytest_collection_modifyitems(items):
    if not os.environ.get("ROBUSTGRAPH_DATA"):
        for item in items:
            if item.get_closest_marker("real_data"):
                item.add_marker(pytest.mark.skip(reason="ROBUSTGRAPH_DATA is not set"))


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keeps downloads and compiled programs out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROBUSTGRAPH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
