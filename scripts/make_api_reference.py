"""Writes docs/api.md from the docstrings of the public names.

python scripts/make_api_reference.py
"""

import ast
import dataclasses
import functools
import importlib
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MODULES = ("launch.api", "robustgraph", "robustgraph.testing", "attacks", "sfr_jax", "res_jax")
INTRODUCTION = """# API reference

These are all the public names, with their docstrings. [In Python](python.md) shows how they fit together,
and the [glossary](glossary.md) defines the terms. `python scripts/make_api_reference.py` writes this page,
so edit a docstring and not the page."""
_SECTION = re.compile(r"(Args|Attributes|Returns|Raises|Yields):\n(.*)", re.DOTALL)


class Export(NamedTuple):
    module: str
    name: str
    value: Any

    @property
    def title(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def link(self) -> str:
        return f"[`{self.name}`](#{self.title.replace('.', '').lower()})"

    @property
    def is_constant(self) -> bool:
        return not (inspect.isclass(self.value) or inspect.isroutine(inspect.unwrap(self.value)))

    @property
    def docstring(self) -> str:
        """Its own. One that it inherits, or that a dataclass makes up, says nothing about it."""
        if self.is_constant:
            return _constant_docstring(self.module, self.name)
        if inspect.isclass(self.value):
            return ast.get_docstring(_definition(self.value)) or ""
        return inspect.cleandoc(self.value.__doc__ or "")


def exports() -> list[Export]:
    found = []
    for module in map(importlib.import_module, MODULES):
        named = ((name, getattr(module, name)) for name in sorted(module.__all__, key=str.lower))
        found += [Export(module.__name__, *pair) for pair in named if not inspect.ismodule(pair[1])]
    return found


@functools.cache
def _statements(module: str) -> list[ast.stmt]:
    """Parses a module, or the stub that lists the names of a lazy package."""
    file = Path(inspect.getfile(importlib.import_module(module)))
    stub = file.with_suffix(".pyi")
    return ast.parse((stub if stub.exists() else file).read_bytes()).body


def _definition(cls: type) -> ast.ClassDef:
    classes = (node for node in _statements(cls.__module__) if isinstance(node, ast.ClassDef))
    return next(node for node in classes if node.name == cls.__name__)


def _described(body: list[ast.stmt]) -> dict[str, str]:
    """Returns the strings that stand under assignments, which Python itself does not keep."""
    found = {}
    for assignment, after in itertools.pairwise(body):
        match assignment, after:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = inspect.cleandoc(text)
    return found


def _constant_docstring(module: str, name: str) -> str:
    for node in _statements(module):
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return _constant_docstring(f"{module}.{node.module}" if node.level else str(node.module), name)
    return _described(_statements(module)).get(name, "")


def _signature(name: str, function: Any) -> str:
    """Leaves out the annotations, and any default that is code or too long to read."""

    class Shown(str):
        __repr__ = str.__str__

    def bare(parameter: inspect.Parameter) -> inspect.Parameter:
        default = parameter.default
        if default is not parameter.empty and (len(repr(default)) > 40 or "<" in repr(default)):
            default = Shown(f"{type(default).__name__}(...)" if dataclasses.is_dataclass(default) else "...")
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return name + str(inspect.Signature([bare(part) for part in parameters if part.name != "self"]))


def _markdown(docstring: str) -> Iterator[str]:
    """Yields a docstring's paragraphs, with lists for its sections and fences for what it indents."""
    for paragraph in filter(None, docstring.split("\n\n")):
        if section := _SECTION.match(paragraph):
            entries = [
                " ".join(entry.split()) for entry in re.split(r"\n(?=\S)", textwrap.dedent(section[2]))
            ]
            if section[1] in ("Returns", "Yields"):
                yield f"{section[1]} {' '.join(entries)}"
            else:
                start = "- Raises" if section[1] == "Raises" else "-"
                yield "\n".join(re.sub(r"^([\w*, ]+):", rf"{start} `\1`:", entry) for entry in entries)
        elif paragraph.startswith(" "):
            yield f"```text\n{textwrap.dedent(paragraph)}\n```"
        else:
            yield paragraph


def _members(cls: type) -> Iterator[str]:
    """Yields a line for each described field, and each function but an override with nothing new to say."""
    definition = _definition(cls)
    described = _described(definition.body)
    for node in definition.body:
        if not isinstance(node, ast.FunctionDef):
            continue
        text, member = ast.get_docstring(node) or "", getattr(cls, node.name)
        if text or not any(hasattr(base, node.name) for base in cls.__bases__):
            described[_signature(node.name, member) if callable(member) else node.name] = text
    for name, text in described.items():
        if name.startswith("__call__") or not name.startswith("_"):
            paragraphs = list(_markdown(text))
            yield ": ".join([f"- `{name}`", *(" ".join(first.split()) for first in paragraphs[:1])])
            yield from ("\n" + textwrap.indent(paragraph, "  ") for paragraph in paragraphs[1:])


def _hidden_bases(cls: type, public: dict[int, Export]) -> list[type]:
    """Returns our bases that have no entry, up to the first one that has."""
    bases = itertools.takewhile(lambda base: id(base) not in public, cls.__mro__[1:])
    return [base for base in bases if base.__module__.partition(".")[0] in (*MODULES, "launch")]


def _entry(export: Export, public: dict[int, Export]) -> Iterator[str]:
    yield f"### {export.title}"
    if not export.is_constant and {Exception, Protocol}.isdisjoint(getattr(export.value, "__mro__", ())):
        call = textwrap.fill(_signature(export.name, export.value), 110, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    yield from _markdown(export.docstring)
    if inspect.isclass(export.value):
        hidden = _hidden_bases(export.value, public)
        for base in hidden:
            paragraphs = (ast.get_docstring(_definition(base)) or "").split("\n\n")
            yield from _markdown("\n\n".join(filter(_SECTION.match, paragraphs)))
        yield "\n".join(line for cls in (export.value, *hidden) for line in _members(cls))
        if base := next((public[id(base)] for base in export.value.__mro__[1:] if id(base) in public), None):
            yield f"It inherits the rest from {base.link}."


def page() -> str:
    found = exports()
    # A name that several modules export is described under the one whose package defines it.
    at_home = sorted(
        found, key=lambda export: getattr(export.value, "__module__", "").startswith(export.module)
    )
    public = {id(export.value): export for export in at_home}
    contents, sections = ["| module | names |", "|---|---|"], []
    for module, group in itertools.groupby(found, lambda export: export.module):
        listed = list(group)
        links = (public[id(export.value)].link for export in listed)
        contents.append(f"| `{module}` | {', '.join(links)} |")
        sections += [f"## {module}", *_markdown(inspect.getdoc(importlib.import_module(module)) or "")]
        sections += [part for one in listed if public[id(one.value)] is one for part in _entry(one, public)]
    return "\n\n".join(filter(None, [INTRODUCTION, "\n".join(contents), *sections])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
