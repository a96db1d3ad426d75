"""GraphML files."""

import warnings
from pathlib import Path
from typing import Any

from robustgraph.data.readers import guards
from robustgraph.data.readers.wording import quoted
from robustgraph.data.readers.xml_checks import parser_without_entities
from robustgraph.errors import InputError


def _check(path: Path) -> None:
    """Refuses what networkx would accept in silence: repeated nodes, and edges to undeclared ones."""
    parser = parser_without_entities(path)
    declared: set[str] = set()
    awaited: dict[str, int] = {}

    def visit(tag: str, attributes: dict[str, str]) -> None:
        tag, line = tag.rpartition(":")[2], parser.CurrentLineNumber
        if tag == "node":
            if (node := attributes["id"]) in declared:
                raise InputError(f"{path} line {line} repeats the id {quoted(node)}. Ids must differ.")
            declared.add(node)
        elif tag == "edge":
            for node in {attributes["source"], attributes["target"]} - declared:
                awaited.setdefault(node, line)

    # Sizes come first, as checking them is far quicker than parsing.
    for _ in guards.blocks(path, guards.MAX_XML_BYTES):
        pass
    parser.StartElementHandler = visit
    with guards.open_bytes(path) as file:
        parser.ParseFile(file)
    if unknown := [(line, node) for node, line in awaited.items() if node not in declared]:
        line, node = min(unknown)
        raise InputError(f"{path} line {line} names node {quoted(node)}, which the file does not declare.")


def read_graphml(path: Path) -> Any:
    """Returns the file's first graph as a networkx graph. XML states its own encoding."""
    import networkx

    with guards.reading(path, "GraphML"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="networkx")  # They concern ports and untyped keys.
        _check(path)
        with guards.open_bytes(path) as file:
            return networkx.read_graphml(file, force_multigraph=True)
