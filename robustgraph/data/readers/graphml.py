"""GraphML files. Nested graphs are flattened, and what an editor stores to draw the graph is left out."""

import io
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.handler import ContentHandler

import defusedxml.sax

from robustgraph.data.readers import guards
from robustgraph.data.readers.attributes import WholeGraph, whole_graph
from robustgraph.data.readers.cells import name_key
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.problems import Problems
from robustgraph.data.readers.wording import listed, quoted
from robustgraph.errors import counted
from robustgraph.notes import Note

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_TYPES = {
    **dict.fromkeys(("int", "integer", "long"), int),
    **dict.fromkeys(("float", "double"), float),
    "boolean": lambda text: _TRUTHS[text.strip().lower()],
}
# Gephi stores a node's colour, position and size under keys whose ids are these names.
_GEPHI = ({"r", "g", "b"}, {"x", "y", "size"})


class _Key(NamedTuple):
    name: str | None
    """None for yEd's graphics."""
    kind: str
    domain: str

    def value(self, text: str) -> Any:
        """A value that is not of its stated type stays text, for the rules on columns to judge."""
        try:
            return _TYPES.get(self.kind, str)(text)
        except (ValueError, KeyError):
            return text


class _Reader(ContentHandler):
    """Collects the nodes and edges at every depth."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.problems = path, []
        self.keys: dict[str, _Key] = {}
        self.nodes: dict[str, dict[str, Any]] = {}
        self.edges: list[tuple[str, str, dict[str, Any]]] = []
        self.defaults: dict[str, dict[str, Any]] = {"node": {}, "edge": {}}
        self.captions: dict[str, str] = {}
        self.groups: set[str] = set()
        self.awaited: dict[str, int] = {}
        self.graphs, self.directed = 0, False
        self.open: list[tuple[str, Any]] = []
        self.text: list[str] = []
        self.depth_in_data, self.is_markup = 0, False

    def setDocumentLocator(self, locator: Any) -> None:
        self.locator = locator

    def report(self, problem: str, line: int | None = None) -> None:
        self.problems.append(f"{self.path} line {line or self.locator.getLineNumber()} {problem}")

    def startElement(self, name: str, attrs: Any) -> None:
        tag = name.rpartition(":")[2]
        if tag == "NodeLabel" or not self.depth_in_data:
            self.text = []
        if self.depth_in_data:
            self.depth_in_data, self.is_markup = self.depth_in_data + 1, True
            return
        if not self.open and tag != "graphml":
            raise ValueError(f"its root is <{tag}>")
        if tag == "key":
            title = None if "yfiles.type" in attrs else attrs.get("attr.name", attrs["id"])
            self.keys[attrs["id"]] = _Key(title, attrs.get("attr.type", "string"), attrs.get("for", "all"))
        elif tag == "graph":
            self.directed |= attrs.get("edgedefault") == "directed"
            if self.open[-1][0] == "node":
                self.groups.add(self.open[-1][1]["id"])
            self.graphs += len(self.open) == 1
            if len(self.open) == 1 and self.graphs == 2:
                self.report("begins a second graph. Save one graph a file.")
        elif tag == "node":
            if attrs["id"] in self.nodes:
                self.report(f"repeats the id {quoted(attrs['id'])}. Ids must differ.")
            self.nodes[attrs["id"]] = {}
        elif tag == "edge":
            self.directed |= attrs.get("directed") == "true"
            self.edges.append((attrs["source"], attrs["target"], {}))
            for node in (attrs["source"], attrs["target"]):
                self.awaited.setdefault(node, self.locator.getLineNumber())
        elif tag == "hyperedge":
            self.report("has a hyperedge. An edge must join two nodes.")
        elif tag in ("data", "default"):
            self.depth_in_data, self.is_markup = 1, False
            if tag == "data" and attrs["key"] not in self.keys:
                raise ValueError(f"no <key> declares {attrs['key']!r}")
        self.open.append((tag, self.edges[-1][2] if tag == "edge" else attrs))

    def characters(self, content: str) -> None:
        self.text.append(content)

    def endElement(self, name: str) -> None:
        text, self.depth_in_data = "".join(self.text), max(self.depth_in_data - 1, 0)
        if self.depth_in_data:
            if name.endswith(":NodeLabel") and self.open[-2][0] == "node":
                self.captions.setdefault(self.open[-2][1]["id"], text.strip())
            return
        tag, attrs = self.open.pop()
        if tag not in ("data", "default") or self.is_markup:
            return
        parent, owner = self.open[-1]
        key = self.keys[attrs["key"] if tag == "data" else owner["id"]]
        if key.name is None:
            return
        if tag == "default":
            for domain in (
                self.defaults.keys() if key.domain == "all" else self.defaults.keys() & {key.domain}
            ):
                self.defaults[domain][key.name] = key.value(text)
        elif parent in ("node", "edge"):
            (self.nodes[owner["id"]] if parent == "node" else owner)[key.name] = key.value(text)


def _drop_drawing(graph: _Reader, choices: Choices) -> list[Note]:
    """Leaves out Gephi's layout and the boxes around nested graphs, and lets captions stand in for labels."""
    notes = []
    own = {id for id, key in graph.keys.items() if key.name == id and key.domain == "node"}
    if any(names <= own for names in _GEPHI) and not choices.ignored.vouches:
        layout = sorted(own & {"z"}.union(*_GEPHI) - {choices.label_column, *choices.ignored.names})
        for attributes in (*graph.nodes.values(), graph.defaults["node"]):
            for name in layout:
                attributes.pop(name, None)
        notes.append(Note("columns-ignored", f"Ignored as Gephi's layout and colours: {listed(layout, 7)}."))
    boxes = [
        node
        for node in graph.groups
        if node not in graph.awaited and all(value == "" for value in graph.nodes[node].values())
    ]
    for node in boxes:
        del graph.nodes[node]
    if boxes:
        notes.append(
            Note(
                "groups-dropped",
                f"Left out {counted(len(boxes), 'group')} with no edge or attribute, but kept the members.",
            )
        )
    named = any(name_key(key.name or "") == "label" and key.domain != "edge" for key in graph.keys.values())
    if graph.captions and not named and choices.label_column is None:
        for node in graph.captions.keys() - graph.groups:
            graph.nodes[node]["label"] = graph.captions[node]
        notes.append(
            Note("columns-taken", "The nodes have no attribute 'label', so their yEd captions stand for it.")
        )
    return notes


def read_graphml(path: Path, choices: Choices) -> WholeGraph:
    """XML states its own encoding."""
    graph = _Reader(path)
    with guards.reading(path, "GraphML"):
        # Entities are refused. A DOCTYPE may name a DTD, which is never fetched.
        defusedxml.sax.parse(
            io.BytesIO(guards.content(path, guards.MAX_XML_BYTES)), graph, forbid_external=False
        )
    for node, line in graph.awaited.items():
        if node not in graph.nodes:
            graph.report(f"names node {quoted(node)}, which the file does not declare.", line)
    if graph.problems:
        raise Problems(*graph.problems)
    notes = _drop_drawing(graph, choices)
    defaults = graph.defaults["node"], graph.defaults["edge"]
    whole = whole_graph(str(path), graph.nodes, graph.edges, defaults, graph.directed)
    return whole._replace(nodes=whole.nodes.noting(*notes))
