"""Every public name has a docstring, and the reference can be made from them.

The committed page is not compared with a fresh one, since it is remade only before a release.
"""

import re
import runpy
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "make_api_reference.py"))


def test_every_export_has_a_docstring_of_its_own(script):
    assert [export.title for export in script["exports"]() if not export.docstring] == []


def test_the_contents_lead_to_one_entry_for_every_export(script):
    page = script["page"]()
    anchors = [title.replace(".", "").lower() for title in re.findall(r"^### (.*)", page, re.MULTILINE)]
    links = dict(re.findall(r"\[`(\w+)`\]\(#([\w-]+)\)", page))
    assert {export.name for export in script["exports"]()} == links.keys()
    assert set(links.values()) <= set(anchors)


def test_an_entry_shows_arguments_fields_and_what_is_inherited(script):
    entries = dict(part.split("\n", 1) for part in script["page"]().split("\n### ")[1:])
    assert "register(name, part=None" in entries["robustgraph.register"]
    assert "- `summary`: one line" in entries["robustgraph.register"]
    assert "- `stores_graph`: " in entries["robustgraph.Traits"]
    assert (
        "- `dataset`: " in entries["robustgraph.Audit"] and "- `run(out=None" in entries["robustgraph.Audit"]
    )
    assert "[`Supervised`](#robustgraphsupervised)" in entries["robustgraph.GCN"]
